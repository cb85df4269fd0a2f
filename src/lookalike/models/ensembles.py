"""Models whose vector joins those of an adapted built-in model and of a tuned network."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from lookalike.core.arrays import Vectors
from lookalike.models.building import save_int8_graph, write_manifest
from lookalike.models.encoder import Encoder
from lookalike.models.manifest import (
    FLOAT_GRAPH_FILE,
    INT8_GRAPH_FILE,
    WEIGHTS_FILE,
    Base,
    Manifest,
)
from lookalike.runtimes.openvino import concatenate_graphs, read_graph

SCALES_KEY, TUNED_PREFIX = "ensemble.scales", "tuned."


def write_ensemble(
    directory: Path,
    base_name: str,
    frozen: Encoder,
    tuned: Encoder,
    scales: Vectors,
    training_hashes: list[bytes],
) -> Manifest:
    """Write an uncalibrated model. The members share their preprocessing.

    `scales`, (2,), multiply the members' unit vectors, and their squares sum to 1.
    """
    directory.mkdir()
    members, tensors = (frozen, tuned), {SCALES_KEY: np.asarray(scales, np.float32)}
    for member, prefix in zip(members, ("", TUNED_PREFIX), strict=True):
        if WEIGHTS_FILE in member.manifest.files:  # An unchanged built-in model has none.
            weights = load_file(member.directory / WEIGHTS_FILE)
            tensors |= {prefix + key: values for key, values in weights.items()}
    (directory / WEIGHTS_FILE).write_bytes(save(tensors))
    _write_float_graph(members, scales, directory / FLOAT_GRAPH_FILE)
    names = [
        INT8_GRAPH_FILE if INT8_GRAPH_FILE in member.manifest.files else FLOAT_GRAPH_FILE
        for member in members
    ]
    if INT8_GRAPH_FILE in names:
        paths = (member.directory / name for member, name in zip(members, names, strict=True))
        graphs = [read_graph(path, frozen.preprocess.shape) for path in paths]
        save_int8_graph(directory, concatenate_graphs(graphs, scales, "vectors"))
    return write_manifest(
        directory,
        frozen.manifest.preprocess.with_subject(frozen.preprocess.subject),
        "cosine",
        training_hashes,
        backbone=tuned.manifest.backbone,
        dimensions=sum(member.manifest.dimensions for member in members),
        architecture=tuned.manifest.architecture,
        base=Base(name=base_name, ranks_hits=False),
    )


def _write_float_graph(members: tuple[Encoder, ...], scales: Vectors, path: Path) -> None:
    import onnx

    from lookalike.models.onnx_graphs import concatenate_models

    networks = [onnx.load(member.directory / FLOAT_GRAPH_FILE) for member in members]
    onnx.save(concatenate_models(networks, scales), path)
