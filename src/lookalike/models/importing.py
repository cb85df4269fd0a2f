"""Another ONNX embedder as a model directory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from lookalike.core.exceptions import ModelError, SettingError
from lookalike.core.files import StrPath, write_atomically
from lookalike.images import Preprocess
from lookalike.models.building import write_manifest
from lookalike.models.manifest import FLOAT_GRAPH_FILE, validate_model_destination
from lookalike.models.model import Model
from lookalike.models.onnx_graphs import list_runtime_inputs, read_onnx, wrap_embedder
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def import_onnx(
    file: StrPath,
    out: StrPath,
    *,
    subject: str | None = None,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    size: int | None = None,
    overwrite: bool = False,
) -> Model:
    """Make an uncalibrated model from a network that maps RGB or grey images to vectors.

    Args:
        file: The ONNX file.
        out: The model directory to write.
        subject: What to crop to: "photo", "face" or "ink".
        mean: One value, or one for each channel, for pixels in 0..1. Unused for uint8 inputs.
        std: The standard deviation, likewise.
        size: The side of the input in pixels, if the network takes any size.
        overwrite: Replace a model at `out`.
    """
    path = Path(file)
    validate_model_destination(Path(out), overwrite)
    if path.resolve().is_relative_to(Path(out).resolve()):
        raise SettingError(f"{file} is inside {out}, and would be lost. Choose another `out`.")
    if not ({len(mean), len(std)} <= {1, 3} and np.isfinite([*mean, *std]).all() and min(std) > 0):
        raise SettingError("`mean` and `std` each take one number or three, with `std` above 0.")
    network = read_onnx(path)
    metadata = {entry.key: entry.value for entry in network.metadata_props}
    preprocess = _infer_preprocess(network, path, size)
    preprocess = preprocess.with_subject(subject or metadata.get("subject", "photo"))
    wrap_embedder(network, preprocess, mean, std)
    with write_atomically(out) as directory:
        directory.mkdir()
        onnx.save(network, directory / FLOAT_GRAPH_FILE)
        try:
            runtime = OpenVinoRuntime(read_graph(directory / FLOAT_GRAPH_FILE, preprocess.shape))
            vectors = runtime.run(np.zeros((1, *preprocess.shape), np.uint8))["vectors"]
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise ModelError(f"{file} cannot be run ({cause}). Export it again.") from error
        write_manifest(directory, preprocess, backbone=path.name, dimensions=vectors.shape[1])
    return Model(Path(out))


def _infer_preprocess(network: onnx.ModelProto, path: Path, size: int | None) -> Preprocess:
    inputs = list_runtime_inputs(network.graph)
    shape = [axis.dim_value for value in inputs for axis in value.type.tensor_type.shape.dim]
    if len(inputs) != 1 or len(shape) != 4 or not {1, 3} & {shape[1], shape[3]}:
        raise ModelError(f"{path} does not take one batch of images. Give an image embedder.")
    channels, height, width = shape[1:] if shape[1] in (1, 3) else [shape[3], *shape[1:3]]
    if min(height, width) < 1:
        if not size or size < 1:
            raise SettingError(f"{path} takes any size of image. Choose one with `size`.")
        height = width = size
    elif size and (height, width) != (size, size):
        raise SettingError(f"{path} takes only {width} x {height} pixels. Leave out `size`.")
    return Preprocess(width=width, height=height, grey=channels == 1)
