"""Models that adapt a built-in one, by a projection or by new weights for its pooling head."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from lookalike.core.arrays import Floats, Vectors
from lookalike.models.building import save_int8_graph
from lookalike.models.encoder import Encoder
from lookalike.models.manifest import FLOAT_GRAPH_FILE, INT8_GRAPH_FILE, WEIGHTS_FILE
from lookalike.models.token_encoder import POOLING_INPUT
from lookalike.runtimes.openvino import read_graph, replace_graph_start

MEAN_KEY, MATRIX_KEY = "projection.mean", "projection.matrix"
PROJECTION_INPUT = "projection.input"

type Tensors = Mapping[str, Floats]  # by their keys in the base's checkpoint, or the two above


def write_derived_graphs(base: Encoder, directory: Path, tensors: Tensors) -> None:
    """Write the weights and both graphs. In the int8 one, what `tensors` change stays float."""
    import onnx

    from lookalike.models.onnx_graphs import append_projection, replace_weights

    tensors = {key: np.ascontiguousarray(values, np.float32) for key, values in tensors.items()}
    (directory / WEIGHTS_FILE).write_bytes(save(tensors))
    network = onnx.load(base.directory / FLOAT_GRAPH_FILE)
    is_tuned = replace_weights(network.graph, tensors)
    if MATRIX_KEY in tensors:
        append_projection(network.graph, PROJECTION_INPUT, tensors[MEAN_KEY], tensors[MATRIX_KEY])
    onnx.save(network, directory / FLOAT_GRAPH_FILE)
    if INT8_GRAPH_FILE in base.manifest.files:
        graph, start = (
            read_graph(path, base.preprocess.shape)
            for path in (directory / FLOAT_GRAPH_FILE, base.directory / INT8_GRAPH_FILE)
        )
        names = (POOLING_INPUT, POOLING_INPUT) if is_tuned else (PROJECTION_INPUT, "vectors")
        save_int8_graph(directory, replace_graph_start(graph, start, *names))


class InverseProjection:
    """From a projected model's vectors back to those of its base, which have length 1."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / WEIGHTS_FILE

    def restore_vectors(self, vectors: Vectors) -> Vectors:
        mean, inverse = self._parameters
        offsets = vectors @ inverse
        # The one positive scale at which mean + scale * offset has length 1
        squares, products = (offsets**2).sum(axis=-1).clip(1e-12), offsets @ mean
        scales = (np.sqrt(products**2 + squares * (1 - mean @ mean)) - products) / squares
        return (mean + scales[..., None] * offsets).astype(np.float32)

    def project_direction(self, direction: Vectors) -> Vectors:
        """Return a vector whose nearest projected ones roughly lie along the base's `direction`."""
        projected = direction @ self._parameters[1].T
        return (projected / np.linalg.norm(projected, axis=-1, keepdims=True)).astype(np.float32)

    @functools.cached_property
    def _parameters(self) -> tuple[Floats, Floats]:
        tensors = load_file(self._path)
        return tensors[MEAN_KEY], np.linalg.inv(tensors[MATRIX_KEY])
