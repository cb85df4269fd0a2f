"""Choosing a built-in backbone and its adaptation by evidence, with all classes cross-fitted."""

import functools
import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np

from lookalike.core.arrays import Indices
from lookalike.core.exceptions import ModelError
from lookalike.datasets import Dataset
from lookalike.models import Manifest, Model
from lookalike.models.building import write_manifest
from lookalike.models.derivation import Tensors, write_derived_graphs
from lookalike.models.manifest import Base
from lookalike.models.registry import find_by_fingerprint
from lookalike.scoring import ResamplingUnit, fit_calibration, select_resampling_unit
from lookalike.training.adaptations import Adaptation, FrozenBackbone
from lookalike.training.candidates import PROJECTED_NAME, UNTRAINED_NAME
from lookalike.training.cross_fitting import Validation, cross_validate
from lookalike.training.options import TrainingOptions

log = logging.getLogger(__name__)

FROZEN_BACKBONES = ("general", "imagenet", "siglip2")  # from the cheapest to serve
POOLED_NAME = "a tuned pooling head"
PROBE_IMAGE_COUNT, PROBE_CLASS_SIZE = 160, 5
MAX_VALIDATED_IMAGES, VALIDATED_CLASS_SIZE = 2400, 8
SUFFICIENT_SCORE = 0.98  # A costlier backbone could gain too little to be worth its download.
TIMING_IMAGE_COUNT, MAX_BUDGET_FRACTION = 8, 0.8
TUNING_COST = 400  # Cross-fitting a pooling head takes as long as embedding this many images.
RATE_TOLERANCE = 2  # as for `fit_calibration`


@dataclass(frozen=True)
class Method:
    name: str
    fit: Callable[[Indices], Adaptation]
    validation: Validation


@dataclass(frozen=True)
class FrozenFit:
    backbone: FrozenBackbone
    unit: ResamplingUnit
    validated: Indices
    untrained: Method
    kept: Method
    tried: dict[str, float]  # the score of each backbone on the probe

    @classmethod
    def select(cls, data: Dataset, names: Sequence[str], options: TrainingOptions) -> Self:
        deadline, seed, rng = options.deadline, options.seed, np.random.default_rng(options.seed)
        unit = select_resampling_unit(data.labels, may_be_known_classes=True)
        validated = _sample_classes(data, MAX_VALIDATED_IMAGES, VALIDATED_CLASS_SIZE, rng)
        probe = _sample_classes(data.take(validated), PROBE_IMAGE_COUNT, PROBE_CLASS_SIZE, rng)
        load_backbone = functools.partial(
            FrozenBackbone, data=data, options=options, cached_indices=validated
        )
        backbone, tried = load_backbone(names[0]), dict[str, float]()
        if len(names) > 1:
            others = _load_available(load_backbone, names[1:])
            backbone, tried = _choose_backbone(backbone, others, validated[probe], unit, deadline)
        backbone.embed(np.arange(len(data)))
        log.info("%s serves about %.0f images a second here.", backbone.name, backbone.rate)
        untrained, projected = _try_closed_forms(backbone, validated, unit)
        # A built-in model's fingerprint stands for its own preprocessing.
        is_better = projected.validation.score >= untrained.validation.score
        kept = projected if is_better or options.subject != "photo" else untrained
        if backbone.head and (not deadline or deadline - monotonic() > TUNING_COST / backbone.rate):
            tune = functools.partial(backbone.tune_pooling, seed=seed)
            pooled = _try_method(POOLED_NAME, tune, data.labels, validated, unit)
            scores = projected.validation.score, pooled.validation.score
            log.info("MAP@R is %.3f with a projection, and %.3f with a tuned head.", *scores)
            kept = max(kept, pooled, key=lambda method: method.validation.score)
        return cls(backbone, unit, validated, untrained, kept, tried)

    def write_model(self, directory: Path, hashes: list[bytes], false_accept: float) -> Manifest:
        """The thresholds come from the cross-validated distances, so every class counts."""
        model, labels = self.backbone.model, self.backbone.data.labels
        tensors = self.kept.fit(np.arange(len(labels))).tensors()
        trials, tolerance = self.kept.validation.trials, RATE_TOLERANCE
        calibration = fit_calibration(
            trials, labels[self.validated], self.unit, false_accept, tolerance
        )
        log.info("%s", calibration.describe())
        return write_adapted_model(model, directory, tensors, hashes, calibration=calibration)


def write_adapted_model(
    model: Model,
    directory: Path,
    tensors: Tensors,
    hashes: list[bytes],
    ranks_hits: bool = False,
    **fields: Any,
) -> Manifest:
    """Without `tensors` it is a copy of the built-in model, with all that that can do."""
    directory.mkdir()
    manifest, built_in = model.manifest, find_by_fingerprint(model.fingerprint)
    assert built_in
    if tensors:
        write_derived_graphs(model, directory, tensors)
        fields["base"] = Base(name=built_in.name, ranks_hits=ranks_hits)
    else:
        fields["fingerprint"], hashes = model.fingerprint, []
        for name in manifest.files:
            shutil.copyfile(model.directory / name, directory / name)
    fields |= {"backbone": manifest.backbone, "dimensions": manifest.dimensions}
    preprocess = manifest.preprocess.with_subject(model.preprocess.subject)
    return write_manifest(directory, preprocess, "cosine", hashes, **fields)


def _try_method(
    name: str,
    fit: Callable[[Indices], Adaptation],
    labels: Indices,
    indices: Indices,
    unit: ResamplingUnit,
) -> Method:
    validation = cross_validate(
        lambda fitted, applied: fit(indices[fitted]).embed(indices[applied]), labels[indices], unit
    )
    return Method(name, fit, validation)


def _try_closed_forms(
    backbone: FrozenBackbone, indices: Indices, unit: ResamplingUnit
) -> list[Method]:
    backbone.embed(indices)
    fits = {UNTRAINED_NAME: backbone.keep_untrained, PROJECTED_NAME: backbone.fit_projection}
    return [_try_method(*entry, backbone.data.labels, indices, unit) for entry in fits.items()]


def _load_available(
    load_backbone: Callable[[str], FrozenBackbone], names: Sequence[str]
) -> Iterable[FrozenBackbone]:
    for name in names:
        try:
            yield load_backbone(name)
        except ModelError as error:
            log.warning("%s was not tried. %s", name, error)


def _choose_backbone(
    best: FrozenBackbone,
    others: Iterable[FrozenBackbone],
    probe: Indices,
    unit: ResamplingUnit,
    deadline: float | None,
) -> tuple[FrozenBackbone, dict[str, float]]:
    """A costlier backbone must be clearly better, and fit in the time that is left."""
    tried: dict[str, float] = {}

    def try_backbone(backbone: FrozenBackbone) -> Validation:
        validations = (method.validation for method in _try_closed_forms(backbone, probe, unit))
        validation = max(validations, key=lambda result: result.score)
        tried[backbone.name] = validation.score
        log.info("Tried %s on %d images: MAP@R %.3f.", backbone.name, len(probe), validation.score)
        return validation

    best_validation, remaining = try_backbone(best), iter(others)
    while best_validation.score < SUFFICIENT_SCORE and (backbone := next(remaining, None)):
        backbone.embed(probe[:TIMING_IMAGE_COUNT])
        seconds = len(backbone.data) / backbone.rate
        if deadline and seconds > MAX_BUDGET_FRACTION * (deadline - monotonic()):
            log.info("%s was not tried, as it would not finish within `time`.", backbone.name)
        elif (validation := try_backbone(backbone)).is_clearly_better(best_validation):
            best, best_validation = backbone, validation
    return best, tried


def _sample_classes(
    data: Dataset, count: int, class_size: int, rng: np.random.Generator
) -> Indices:
    """Return about `count` images. Where classes are few, each gives more than `class_size`."""
    if len(data) <= count:
        return np.arange(len(data))
    groups = sorted(data.group_by_class(), key=lambda group: (len(group) < 2, rng.random()))
    class_size = max(class_size, count // len(groups))
    return np.sort(
        np.concatenate([rng.permutation(group)[:class_size] for group in groups])[:count]
    )
