"""The GPU runtime, and the choice of PyTorch's device and precision."""

import os

import numpy as np
import torch
from numpy.typing import NDArray

from lookalike.core.exceptions import SettingError
from lookalike.runtimes.protocol import Outputs


def select_device(name: str = "auto") -> torch.device:
    """With "auto", prefer CUDA, then Apple's MPS, then the CPU."""
    device_counts = {
        "cuda": torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    available = [device_type for device_type, count in device_counts.items() if count]
    if name == "auto":
        name = available[0]
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"  # torchrun gives each process its own.
    device_type, _, index = name.partition(":")
    if device_type not in available or index not in (
        "",
        *map(str, range(device_counts[device_type])),
    ):
        raise SettingError(
            f"`device` '{name}' is not on this machine. Choose from: {', '.join(available)}."
        )
    return torch.device(name)


def enable_autocast(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware has it. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


class PyTorchRuntime:
    batch_size = 64

    def __init__(
        self,
        network: torch.nn.Module,
        output_name: str,
        device: torch.device,
        is_half: bool = False,
    ) -> None:
        """Without `is_half`, NVIDIA's convolutions still use TF32, as PyTorch does by default."""
        self.precision = f"{'float16' if is_half else 'float'} on {device}"
        self._network, self._output_name = network.to(device).eval(), output_name
        self._device, self._is_half = device, is_half

    def run(self, batch: NDArray[np.generic]) -> Outputs:
        chunks = torch.tensor(batch, device=self._device).split(self.batch_size)
        outputs = torch.cat([self._run_chunk(chunk, self._is_half) for chunk in chunks])
        return {self._output_name: outputs.cpu().numpy()}

    def _run_chunk(self, chunk: torch.Tensor, is_half: bool) -> torch.Tensor:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, is_half):
            outputs = self._network(chunk).float()
        # An unusual image may overflow float16 where the samples did not.
        has_overflowed = is_half and not outputs.isfinite().all()
        return self._run_chunk(chunk, False) if has_overflowed else outputs
