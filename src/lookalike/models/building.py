"""Completing a model directory that holds a float graph."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lookalike.core.arrays import Pixels, Vectors
from lookalike.images import Preprocess
from lookalike.images.sources import HASH_PREFIX_BYTES
from lookalike.models.agreement import compare_outputs, get_min_agreement
from lookalike.models.manifest import (
    DETECTOR_FILE,
    FLOAT_GRAPH_FILE,
    INT8_GRAPH_FILE,
    TRAINING_HASHES_FILE,
    Int8Check,
    Manifest,
    compute_fingerprint,
)
from lookalike.runtimes.openvino import Graph, OpenVinoRuntime, ov, read_graph
from lookalike.runtimes.quantization import quantize_graph
from lookalike.scoring import Distance


def quantize_model(directory: Path, samples: Pixels, float_first_mlp: bool = True) -> Graph:
    """Return the int8 graph. `samples` is (count, height, width, channels)."""
    graph = read_graph(directory / FLOAT_GRAPH_FILE, samples.shape[1:])
    return quantize_graph(graph, samples, float_first_mlp)


def save_int8_graph(directory: Path, graph: Graph) -> None:
    ov.save_model(graph, directory / INT8_GRAPH_FILE, compress_to_fp16=False)


def write_checked_int8_graph(
    directory: Path, samples: Pixels, held_out: Pixels, expected: Vectors, distance: Distance
) -> Int8Check:
    """Quantize on `samples`, and keep the graph if it gives `held_out` the `expected` vectors."""
    graph = quantize_model(directory, samples)
    actual = OpenVinoRuntime(graph, "int8").run(held_out)
    agreement = compare_outputs(actual["vectors"], expected, distance)
    if passed := agreement >= get_min_agreement(directory / FLOAT_GRAPH_FILE):
        save_int8_graph(directory, graph)
    return Int8Check(agreement=agreement, passed=passed)


def write_manifest(
    directory: Path,
    preprocess: Preprocess,
    distance: Distance = "cosine",
    training_hashes: Iterable[bytes] = (),
    fingerprint: str | None = None,
    **fields: Any,
) -> Manifest:
    """Write the remaining files of an uncalibrated model. `fields` are those of `Manifest`."""
    if preprocess.detector:
        shutil.copyfile(preprocess.detector, directory / DETECTOR_FILE)
    prefixes = sorted(digest[:HASH_PREFIX_BYTES] for digest in training_hashes)
    (directory / TRAINING_HASHES_FILE).write_bytes(b"".join(prefixes))
    manifest = Manifest(
        fingerprint=fingerprint or compute_fingerprint(directory, preprocess, distance),
        preprocess=preprocess,
        distance=distance,
        files={path.name: path.stat().st_size for path in sorted(directory.iterdir())},
        **fields,
    )
    manifest.write(directory)
    return manifest
