"""Compiling the chosen network, and calibrating the graph that will be served."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.datasets import Dataset
from lookalike.evaluation.calibration import calibrate_manifest
from lookalike.models import Manifest, Model
from lookalike.models.building import write_checked_int8_graph, write_manifest
from lookalike.scoring import Pairs, ResamplingUnit, enumerate_pairs
from lookalike.training.candidates import Candidate
from lookalike.training.image_cache import ImageCache

log = logging.getLogger(__name__)

QUANTIZATION_IMAGE_COUNT = 16
AGREEMENT_IMAGE_COUNT = 32
IMPOSTOR_IMAGE_COUNT = 200  # training images that join the held-out ones as further different pairs


@dataclass(frozen=True)
class CalibrationSet:
    """The held-out images, followed by any training images that serve as impostors."""

    parts: list[ImageCache]
    data: Dataset
    pairs: Pairs
    unit: ResamplingUnit
    false_accept: float

    @classmethod
    def select(
        cls, training: ImageCache, held_out: ImageCache, unit: ResamplingUnit, false_accept: float
    ) -> Self:
        parts, data = [held_out], held_out.data
        pairs, class_count = data.list_known_pairs(), len(data.class_names)
        class_pair_count = class_count * (class_count - 1) / 2
        if data.has_plain_classes and unit == "classes" and class_pair_count < 6 / false_accept:
            # A few classes seldom include two that look alike. Against the others they do.
            parts.append(training.take(_sample_evenly(training, IMPOSTOR_IMAGE_COUNT)))
            data = replace(data, labels=np.concatenate([part.data.labels for part in parts]))
            pairs = enumerate_pairs(data.labels, len(held_out))
        return cls(parts, data, pairs, unit, false_accept)

    def encode(self, model: Model) -> Vectors:
        return np.array([vector for part in self.parts for vector in part.encode(model)])

    def calibrate(self, manifest: Manifest, vectors: Vectors, tolerance: float = 1) -> Manifest:
        return calibrate_manifest(
            manifest, vectors, self.data, self.pairs, self.unit, self.false_accept, tolerance
        )


def write_served_model(
    directory: Path,
    candidate: Candidate,
    training: ImageCache,
    held_out: ImageCache,
    training_hashes: list[bytes],
) -> Model:
    """Write an uncalibrated model into a new directory, and open it on the CPU."""
    directory.mkdir()
    fields = candidate.save(directory)
    sample_source = training if len(training) else held_out
    samples = sample_source.load_pixels(_sample_evenly(sample_source, QUANTIZATION_IMAGE_COUNT))
    indices = _sample_evenly(held_out, AGREEMENT_IMAGE_COUNT)
    int8 = write_checked_int8_graph(
        directory,
        samples,
        held_out.load_pixels(indices),
        candidate.vectors[indices],
        candidate.distance,
    )
    fields |= {"int8": int8, "dimensions": candidate.vectors.shape[1]}
    write_manifest(directory, held_out.preprocess, candidate.distance, training_hashes, **fields)
    model = Model(directory, "cpu")
    log.info(
        "Serving in %s: int8 vectors have a similarity of %.1f to the float network's.",
        model.get_runtime().precision,
        int8.agreement,
    )
    return model


def _sample_evenly(images: ImageCache, count: int) -> Indices:
    """Pick images evenly across the classes."""
    order = np.argsort(images.data.labels, kind="stable")
    return order[np.linspace(0, len(order) - 1, min(count, len(order))).astype(int)]
