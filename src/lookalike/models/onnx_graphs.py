"""Editing ONNX graphs. A model's graph takes uint8 `pixels`, channels last."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from lookalike.core.arrays import Floats
from lookalike.core.exceptions import ModelError
from lookalike.images import Preprocess


def read_onnx(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise ModelError(f"{path} is not a file. Check the path.")
    try:
        return onnx.load(path, format="protobuf")
    except Exception as error:  # Protobuf's and ONNX's errors share no base class.
        raise ModelError(f"{path} is not a whole ONNX file. Export or copy it again.") from error


def bind_weights(graph_path: Path, weights_path: Path) -> onnx.ModelProto:
    """Replace each input after the first by the safetensors entry of the same name."""
    model = onnx.load(graph_path)
    with safe_open(weights_path, "numpy") as weights:
        for placeholder in model.graph.input[1:]:
            tensor = weights.get_tensor(placeholder.name)
            model.graph.initializer.append(numpy_helper.from_array(tensor, placeholder.name))
    del model.graph.input[1:]
    return model


def list_runtime_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs."""
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def wrap_embedder(
    model: onnx.ModelProto, preprocess: Preprocess, mean: Sequence[float], std: Sequence[float]
) -> None:
    """Give another network a model's interface. `mean` and `std` are for pixels in 0..1."""
    onnx.compose.add_prefix(model, "inner/", inplace=True)  # This frees our own names.
    graph = model.graph
    (inner_input,) = list_runtime_inputs(graph)
    tensor_type = inner_input.type.tensor_type
    if tensor_type.elem_type == TensorProto.UINT8:
        mean, std = [0], [1 / 255]
    offset, scale = (255 * (np.mean(v) if preprocess.grey else np.array(v)) for v in (mean, std))
    order = [0, 3, 1, 2] if tensor_type.shape.dim[1].dim_value in (1, 3) else [0, 1, 2, 3]
    nodes = [
        _make_constant("lookalike.mean", offset),
        _make_constant("lookalike.std", scale),
        helper.make_node("Cast", ["pixels"], ["lookalike.a"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["lookalike.a", "lookalike.mean"], ["lookalike.b"]),
        helper.make_node("Div", ["lookalike.b", "lookalike.std"], ["lookalike.c"]),
        helper.make_node("Transpose", ["lookalike.c"], ["lookalike.d"], perm=order),
        helper.make_node("Cast", ["lookalike.d"], [inner_input.name], to=tensor_type.elem_type),
        *graph.node,
        helper.make_node("Cast", [graph.output[0].name], ["lookalike.e"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["lookalike.e"], ["lookalike.f"]),
        helper.make_node("LpNormalization", ["lookalike.f"], ["vectors"], axis=1),
    ]
    shape: list[str | int] = ["batch", *preprocess.shape]
    graph.input.remove(inner_input)
    graph.input.append(helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))
    for field in ("node", "output", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.output.append(
        helper.make_tensor_value_info("vectors", TensorProto.FLOAT, ["batch", None])
    )


def read_weights(path: Path, prefix: str) -> dict[str, Floats]:
    """Return the weights whose names start with `prefix`, without it."""
    tensors = [t for t in onnx.load(path).graph.initializer if t.name.startswith(prefix)]
    return {t.name.removeprefix(prefix): numpy_helper.to_array(t).copy() for t in tensors}


def replace_weights(graph: onnx.GraphProto, weights: Mapping[str, Floats]) -> bool:
    """Return whether the graph has any of these names."""
    tensors = [tensor for tensor in graph.initializer if tensor.name in weights]
    for tensor in tensors:
        tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
    return bool(tensors)


def append_projection(graph: onnx.GraphProto, name: str, mean: Floats, matrix: Floats) -> None:
    """Rename `vectors` to `name`, and make `vectors` the normalised (that - mean) @ matrix."""
    producer = next(node for node in graph.node if "vectors" in node.output)
    producer.output[0] = name
    graph.node.extend(
        [
            _make_constant("projection.mean", mean),
            _make_constant("projection.matrix", matrix),
            helper.make_node("Sub", [name, "projection.mean"], ["projection.a"]),
            helper.make_node("MatMul", ["projection.a", "projection.matrix"], ["projection.b"]),
            helper.make_node("LpNormalization", ["projection.b"], ["vectors"], axis=1),
        ]
    )


def concatenate_models(models: list[onnx.ModelProto], scales: Floats) -> onnx.ModelProto:
    """Return the first model, changed to give `pixels` to all and join their scaled `vectors`."""
    graph, pixels, parts = models[0].graph, copy.deepcopy(models[0].graph.input[0]), []
    for index, (model, scale) in enumerate(zip(models, scales, strict=True)):
        onnx.compose.add_prefix(model, prefix := f"member{index}/", inplace=True)
        model.graph.node.insert(0, helper.make_node("Identity", ["pixels"], [f"{prefix}pixels"]))
        if index:
            graph.node.extend(model.graph.node)
            graph.initializer.extend(model.graph.initializer)
        parts.append(f"{prefix}scaled")
        graph.node.append(_make_constant(f"{prefix}scale", scale))
        graph.node.append(
            helper.make_node("Mul", [f"{prefix}vectors", f"{prefix}scale"], parts[-1:])
        )
    graph.node.append(helper.make_node("Concat", parts, ["vectors"], axis=1))
    graph.input[0].CopyFrom(pixels)
    graph.output[0].CopyFrom(
        helper.make_tensor_value_info("vectors", TensorProto.FLOAT, ["batch", None])
    )
    return models[0]


def _make_constant(name: str, values: ArrayLike) -> onnx.NodeProto:
    tensor = numpy_helper.from_array(np.asarray(values, np.float32))
    return helper.make_node("Constant", [], [name], value=tensor)
