"""A PyTorch network to an ONNX file."""

import warnings
from pathlib import Path

import torch


def write_onnx(
    network: torch.nn.Module,
    example: torch.Tensor,
    path: Path,
    output: str = "vectors",
    fold_constants: bool = True,
) -> None:
    """Trace the network on an `example` batch, and leave the batch dimension free."""
    input_name = "pixels" if example.dtype == torch.uint8 else "tokens"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (example,),
            str(path),
            input_names=[input_name],
            output_names=[output],
            dynamic_axes={input_name: {0: "batch"}, output: {0: "batch"}},
            opset_version=20,
            do_constant_folding=fold_constants,
            dynamo=False,  # Tracing takes a second; the newer exporter, ten times that.
        )
