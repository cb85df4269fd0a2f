"""Rewriting a float graph in int8, with integer sums that cannot overflow on any x86 CPU.

Without VNNI, a CPU adds the products of two adjacent channels in 16 bits, and saturates.
"""

import contextlib
import io
import logging
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookalike.core.arrays import Vectors
from lookalike.runtimes.openvino import Graph, OpenVinoRuntime, import_without_telemetry, ov

ops, passes = ov.opset15, import_without_telemetry("openvino.passes")

INT8_MAX = 127
ZERO_POINT = 128
SMOOTHING_EXPONENT = 0.4
MLP_RATIO = 4
MIN_OFFSET_ENERGY = 0.25
MIN_RELATIVE_MAGNITUDE = 0.5


def quantize_graph(
    graph: Graph, samples: NDArray[np.generic], float_first_mlp: bool = True
) -> Graph:
    """Return an int8 copy of `graph`. `samples` is a batch of typical inputs.

    `float_first_mlp` leaves two layers of a transformer's first block in float.
    """
    graph, manager = graph.clone(), passes.Manager()
    manager.register_pass(passes.ConstantFolding())  # A weight may lie behind a transposition.
    manager.run_passes(graph)
    layers = _find_token_layers(graph)
    convolutions = [node for node in graph.get_ops() if node.get_type_name() == "Convolution"]
    if _count_weights(layers) > _count_weights(convolutions):
        layers = _exclude_first_mlp(layers) if float_first_mlp else layers
        for layer, moments in zip(layers, _measure_inputs(graph, layers, samples), strict=True):
            _quantize_token_layer(layer, *moments)
        graph.validate_nodes_and_infer_types()
        return graph
    return _quantize_statically(graph, samples)


def _find_token_layers(graph: Graph) -> list[Any]:
    """Return a transformer's dense layers. Those that see a single token cost little in float."""
    return [
        node
        for node in graph.get_ordered_ops()
        if node.get_type_name() == "MatMul"
        and node.input_value(1).get_node().get_type_name() == "Constant"
        and len(node.get_input_shape(1)) == 2
        and not node.get_attributes()["transpose_a"]
        and math.prod((shape := list(node.get_input_shape(0)))[:-1]) > 1
        and shape[-1] % 2 == 0
    ]


def _exclude_first_mlp(layers: list[Any]) -> list[Any]:
    """Drop the first MLP's expansion and the layer before it.

    Rounding there moves DINOv2's vector of a smooth or mostly blank image by a distance of 0.1.
    """
    for index, layer in enumerate(layers[1:], 1):
        if list(layer.get_output_shape(0))[-1] >= MLP_RATIO * list(layer.get_input_shape(0))[-1]:
            return layers[: index - 1] + layers[index + 1 :]
    return layers


def _count_weights(layers: list[Any]) -> int:
    return sum(math.prod(layer.get_input_shape(1)) for layer in layers)


def _flatten_input(layer: Any) -> Any:
    """Return the layer's input as (1, tokens, channels)."""
    return ops.reshape(layer.input_value(0), [1, -1, list(layer.get_input_shape(0))[-1]], False)


def _measure_inputs(graph: Graph, layers: list[Any], samples: NDArray[np.generic]) -> list[Vectors]:
    """Return, for each layer, (2, channels): the mean and the mean square of its input."""
    moments = []
    for index, layer in enumerate(layers):
        tokens = _flatten_input(layer)
        powers = ops.concat([tokens, ops.multiply(tokens, tokens)], 0)
        moments.append(ops.unsqueeze(ops.reduce_mean(powers, [1]), 0).output(0))
        moments[-1].get_tensor().set_names({f"moments/{index}"})
    outputs = OpenVinoRuntime(ov.Model(moments, graph.get_parameters())).run(samples)
    return [outputs[f"moments/{index}"].mean(axis=0) for index in range(len(layers))]


def _quantize_token_layer(layer: Any, mean: Vectors, mean_square: Vectors) -> None:
    """Replace a dense layer by one whose input is scaled per token, at run time.

    A few tokens of a vision transformer are far larger than the rest, so no fixed range suits all.
    """
    weights = layer.input_value(1).get_node().data
    weights = weights if layer.get_attributes()["transpose_b"] else weights.T  # (outputs, inputs)
    output_count, input_count = weights.shape
    # Only channels with a steady offset are centred. After a GELU most values are zero, and would
    # otherwise all gain a rounding error.
    offset = np.where(mean**2 > MIN_OFFSET_ENERGY * mean_square, mean, 0)
    magnitudes = np.sqrt((mean_square - offset**2).clip(0))
    # Part of each channel's range moves into the weights (SmoothQuant).
    balance = _clip_small(magnitudes) ** SMOOTHING_EXPONENT
    balance /= _clip_small(np.linalg.norm(weights, axis=0)) ** (1 - SMOOTHING_EXPONENT)
    tokens = ops.subtract(_flatten_input(layer), _make_constant(offset))
    tokens = ops.multiply(tokens, _make_constant(1 / balance))
    token_scale = ops.maximum(ops.reduce_max(ops.abs(tokens), [2], True), _make_constant(1e-9))
    limits = map(_make_constant, (-ZERO_POINT / INT8_MAX, 1, 0, 255))
    codes = ops.fake_quantize(ops.divide(tokens, token_scale), *limits, 256)

    integers, row_scale = _round_weights(weights * balance / INT8_MAX)
    kernel = ops.convert(ops.constant(integers[:, :, None, None]), "f32")
    kernel = ops.multiply(kernel, _make_constant(row_scale[:, None, None, None]))
    # Without VNNI, OpenVINO has a fast int8 kernel for convolutions but none for MatMul.
    image = ops.transpose(ops.reshape(codes, [1, 1, -1, input_count], False), [0, 3, 1, 2])
    sums = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    sums = ops.reshape(ops.transpose(sums, [0, 2, 3, 1]), [1, -1, output_count], False)
    centred = ops.add(sums, _make_constant(-ZERO_POINT * row_scale * integers.sum(axis=1)))
    result = ops.add(ops.multiply(centred, token_scale), _make_constant(weights @ offset))
    layer.output(0).replace(ops.reshape(result, list(layer.get_output_shape(0)), False).output(0))


def _round_weights(weights: Vectors) -> tuple[NDArray[np.int8], Vectors]:
    """Return integers and a scale for each row. Two adjacent integers sum to at most 128."""
    pair_sums = weights[:, ::2] + weights[:, 1::2]
    largest = np.maximum(np.abs(weights).max(axis=1), np.abs(pair_sums).max(axis=1))
    row_scale = largest.clip(1e-20) / INT8_MAX
    return np.round(weights / row_scale[:, None]).astype(np.int8), row_scale


def _clip_small(values: Vectors) -> Vectors:
    """A channel that the samples leave silent may be loud for another image: do not amplify it."""
    return values.clip(MIN_RELATIVE_MAGNITUDE * values.mean() + 1e-12)


def _make_constant(values: ArrayLike) -> Any:
    array = np.asarray(values, np.float32)
    return ops.constant(array[None, None] if array.ndim == 1 else array)


def _quantize_statically(graph: Graph, samples: NDArray[np.generic]) -> Graph:
    """Quantize a convolutional network with NNCF, which the `train` extra installs."""
    # NNCF draws its own progress bars on standard output.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
        nncf = import_without_telemetry("nncf")
        nncf.disable_logging()
        # What follows the backbone must be exact, or vectors would not have length 1.
        names = (node.get_friendly_name() for node in graph.get_ordered_ops())
        float_names = [name for name in names if not name.startswith("/backbone/")]
        return nncf.quantize(
            graph,
            nncf.Dataset(list(samples[:, None])),
            subset_size=len(samples),
            ignored_scope=nncf.Scope(names=float_names, validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                disable_bias_correction=True,  # It costs seconds.
                overflow_fix=nncf.OverflowFix.ENABLE,
            ),
        )
