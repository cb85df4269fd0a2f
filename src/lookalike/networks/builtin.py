"""The networks of the built-in models: the source of their shipped graphs, and their GPU form."""

import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch

from lookalike.images import Preprocess
from lookalike.networks.dinov2 import load_dinov2
from lookalike.networks.exporting import write_onnx
from lookalike.networks.resnet import load_resnet
from lookalike.networks.siglip import load_image_tower


def build_builtin_network(
    backbone: str, weights_path: Path, preprocess: Preprocess, output: str
) -> torch.nn.Module:
    """Return a module from (count, height, width, 3) uint8 pixels to `output`.

    Its parameters are the checkpoint's tensors unchanged, so a graph can bind them by name.
    """
    if backbone.startswith("siglip"):
        return load_image_tower(weights_path)
    if backbone.startswith("resnet"):
        return load_resnet(backbone, weights_path)
    return load_dinov2(backbone, weights_path, preprocess, output)


def write_unbound_graph(network: Any, example: torch.Tensor, output: str, path: Path) -> None:
    """Write an ONNX graph in which each weight is an input, named as in the checkpoint."""
    with tempfile.TemporaryDirectory() as directory:
        write_onnx(
            network, example, traced := Path(directory, path.name), output, fold_constants=False
        )
        model = onnx.load(traced)
    graph = model.graph
    statistics = [name for name, _ in network.named_buffers() if ".running_" in name]
    names = [*dict(network.named_parameters()), *statistics]
    keys = {name: network.get_checkpoint_key(name) for name in names}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in keys]:
        graph.initializer.remove(tensor)
        graph.input.append(
            onnx.helper.make_tensor_value_info(keys[tensor.name], tensor.data_type, tensor.dims)
        )
    for node in graph.node:
        node.input[:] = [keys.get(name, name) for name in node.input]
    onnx.checker.check_model(model)
    onnx.save(model, path)
