"""YuNet on OpenVINO, which runs it several times faster than OpenCV does."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Pixels
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph

MIN_CONFIDENCE = 0.5  # for a proposal, which a turned face often just reaches
STRIDES = (8, 16, 32)


class YuNet:
    """It takes square images of one size. Threads may share one."""

    def __init__(self, weights_path: Path, side: int) -> None:
        self._side, self._runtime = side, OpenVinoRuntime(read_graph(weights_path, (3, side, side)))

    def detect(self, canvas: Pixels) -> NDArray[np.float32]:
        """Return (count, 15): left, top, width, height, five landmarks and confidence.

        `canvas` is (side, side, 3) RGB. Overlapping detections are not suppressed.
        """
        outputs, rows = self._runtime.run(canvas[None, ..., ::-1].transpose(0, 3, 1, 2)), []
        for stride in STRIDES:
            class_score, objectness, boxes, landmarks = (
                outputs[f"{name}_{stride}"][0] for name in ("cls", "obj", "bbox", "kps")
            )
            confidence = np.sqrt(class_score.clip(0, 1) * objectness.clip(0, 1))
            if not len(cells := np.flatnonzero(confidence >= MIN_CONFIDENCE)):
                continue
            # Positions are relative to their cell, in strides; sizes are logarithms.
            origins = np.column_stack(np.divmod(cells, self._side // stride)[::-1])
            sizes = np.exp(boxes[cells, 2:])
            corners = origins + boxes[cells, :2] - sizes / 2
            coordinates = np.hstack([corners, sizes, landmarks[cells] + np.tile(origins, 5)])
            rows.append(np.hstack([stride * coordinates, confidence[cells]]))
        return np.vstack([np.zeros((0, 15)), *rows], dtype=np.float32)
