"""The GPU runtime of graphs that have no PyTorch form, such as imported ones."""

import functools
import os
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from lookalike.core.exceptions import SettingError
from lookalike.core.extras import has_extra
from lookalike.runtimes.protocol import Outputs

PROVIDERS = {"cuda": "CUDAExecutionProvider", "mps": "CoreMLExecutionProvider"}


@functools.cache
def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read during the import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime


class OnnxRuntime:
    batch_size = 64

    def __init__(self, path: Path, device: str, input_shape: tuple[int, ...]) -> None:
        """`device` is "cuda", "cuda:N" or "mps"."""
        device_type, _, index = device.partition(":")
        provider, options = PROVIDERS.get(device_type), {"device_id": index} if index else {}
        self._session = None
        if has_extra("export") and provider in import_onnxruntime().get_available_providers():
            self._session = import_onnxruntime().InferenceSession(
                path, providers=[(provider, options)]
            )
        # A provider whose libraries are missing is dropped in silence.
        if not self._session or provider not in self._session.get_providers():
            raise SettingError(
                f"This model has no PyTorch form, so `device` '{device}' needs ONNX Runtime for "
                "that GPU. Run 'pip install onnxruntime-gpu', or set `device` cpu."
            )
        self.precision = f"float on {device}"
        try:
            is_batched = len(self.run(np.zeros((2, *input_shape), np.uint8))["vectors"]) == 2
        except Exception:  # Its errors derive from Exception alone.
            is_batched = False
        self.batch_size = self.batch_size if is_batched else 1

    def run(self, batch: NDArray[np.generic]) -> Outputs:
        assert self._session
        chunks = np.split(batch, range(self.batch_size, len(batch), self.batch_size))
        rows = [self._session.run(["vectors"], {"pixels": chunk})[0] for chunk in chunks]
        return {"vectors": np.concatenate(rows)}
