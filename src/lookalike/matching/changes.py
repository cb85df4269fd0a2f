"""The change detector: a small Siamese network that `scripts/change_detector` trains."""

import functools
import hashlib
import threading
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Floats, Mask, Pixels
from lookalike.runtimes import Runtime

GRAPH_PATH = Path(__file__).with_name("changes.onnx")
STRIDE = 4  # the canvas pixels a side of each output cell

_compile_lock = threading.Lock()


def detect_changes(reference: Pixels, query: Pixels, is_inside: Mask) -> tuple[Floats, Floats]:
    """Return each cell's log odds of a change, and of being hidden.

    A cell is hidden if either image shows a finger, glare or the scene there.

    Args:
        reference: (height, width, 3) RGB. Both sides are multiples of 16.
        query: Likewise, aligned with it.
        is_inside: (height, width): where the query has pixels.
    """
    pair = np.concatenate([reference, query], axis=2)
    pair[~is_inside] = 128
    with _compile_lock:
        runtime = _compile_detector()
    changed, hidden = runtime.run(pair.transpose(2, 0, 1)[None])["logits"][0]
    return changed, np.where(reduce_mask(is_inside), hidden, np.inf)


def reduce_mask(mask: Mask) -> Mask:
    """From the canvas's pixels to cells."""
    return mask[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]


def compute_detector_fingerprint() -> str:
    return hashlib.sha256(GRAPH_PATH.read_bytes()).hexdigest()


@functools.cache
def _compile_detector() -> Runtime:
    from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph

    return OpenVinoRuntime(read_graph(GRAPH_PATH, (6, -1, -1)))
