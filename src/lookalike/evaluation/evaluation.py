"""How well a model retrieves and verifies, with intervals."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lookalike.core.display import Displayable
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import StrPath
from lookalike.datasets import DataSource, load_dataset
from lookalike.evaluation.embedded_dataset import EmbeddedDataset
from lookalike.models import Manifest, Model, load
from lookalike.scoring import (
    Calibration,
    CheckTrials,
    Curve,
    Estimate,
    ResamplingUnit,
    Trials,
    enumerate_pairs,
    estimate_mean,
    evaluate_retrieval,
    get_unit_ids,
    run_one_shot_trials,
    select_resampling_unit,
)

log = logging.getLogger(__name__)

RANKS = (1, 5, 10)
FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)
CHECK_METRICS = ("roc_auc", "eer", "true_accepts", "false_accepts", "false_rejects")


@dataclass(frozen=True)
class Evidence:
    """The inputs of the metrics, which a report plots."""

    manifest: Manifest
    embedded: EmbeddedDataset
    trials: Trials


@dataclass(frozen=True)
class Evaluation(Displayable):
    data: str
    images: int
    classes: int | None  # None for a pair list
    same_pairs: int
    different_pairs: int
    resampled: ResamplingUnit
    metrics: dict[str, Estimate]  # docs/evaluation.md says which are present when
    trained_on: int  # how many of the images the model was trained on
    warnings: list[str]
    evidence: Evidence = field(repr=False, compare=False)


def evaluate(
    data: DataSource,
    model: StrPath | Model = "general",
    *,
    against: DataSource | None = None,
    one_shot: int | None = None,
    same_label: int | None = None,
) -> Evaluation:
    """Compare the images of `data` with each other, or with those of `against`.

    Args:
        data: Labelled images, as for `train`.
        model: A model, or what `load` takes.
        against: Known images, among which those of `data` are searched.
        one_shot: Add one-shot trials with this many classes.
        same_label: As for `train`.
    """
    model = load(model)
    metric = model.manifest.distance
    dataset = load_dataset(data, same_label).select_part("test", "val")
    if against is not None:
        dataset = dataset.join_known(load_dataset(against).select_part("train"))
    dataset.require_both_pair_types()
    if one_shot is not None and not dataset.has_plain_classes:
        raise SettingError("`one_shot` needs images with classes, not a pair list or fakes.")
    embedded = EmbeddedDataset.from_dataset(dataset, model)
    dataset, vectors, labels = embedded.data, embedded.vectors, embedded.data.labels
    query_count = int((dataset.parts == "queries").sum())
    if against is not None and not np.isin(labels[:query_count], labels[query_count:]).any():
        raise DataError(
            f"The two sides of {dataset.name} share no class. Name their directories alike."
        )
    pairs = (
        enumerate_pairs(labels, query_count, query_count)
        if query_count
        else dataset.list_known_pairs()
    )
    trials = Trials.measure(vectors, pairs, metric)

    unit = select_resampling_unit(labels)

    def estimate_by_unit(values: np.ndarray, classes: np.ndarray) -> Estimate:
        return estimate_mean(values, get_unit_ids(classes, unit))

    metrics = {}
    if dataset.has_plain_classes:
        retrieval = evaluate_retrieval(vectors, labels, metric, query_count)
        metrics = {
            f"recall_at_{k}": estimate_by_unit(retrieval.first_hit <= k, retrieval.labels)
            for k in RANKS
        }
        metrics["map_at_r"] = estimate_by_unit(retrieval.precision_at_r, retrieval.labels)
    if one_shot is not None:
        if not 2 <= one_shot <= (class_count := len(np.unique(labels[query_count:]))):
            raise SettingError(
                f"`one_shot` must be from 2 to the number of classes, {class_count}."
            )
        metrics["one_shot"] = estimate_by_unit(
            *run_one_shot_trials(vectors, labels, metric, one_shot, query_count)
        )
    units = get_unit_ids(labels, unit)
    metrics |= _estimate_pair_metrics(trials, units, model.manifest.calibration)
    if dataset.fake is not None:
        check = model.manifest.check
        checks = CheckTrials.measure(
            vectors, labels, dataset.fake, metric, check.usual_variation if check else None
        )
        check_metrics = _estimate_pair_metrics(
            checks.trials, units, check.thresholds if check else None
        )
        metrics |= {
            f"check_{name}": check_metrics[name] for name in CHECK_METRICS if name in check_metrics
        }

    trained_on = sum(model.is_trained_on(embedded.hashes[: query_count or None]))
    warnings = _collect_warnings(embedded, query_count, trained_on)
    for warning in warnings:
        log.warning("%s", warning)
    return Evaluation(
        data=dataset.name,
        images=len(dataset),
        classes=len(dataset.class_names) if dataset.pairs is None else None,
        same_pairs=int(pairs.same.sum()),
        different_pairs=int((~pairs.same).sum()),
        resampled=unit,
        metrics=metrics,
        trained_on=trained_on,
        warnings=warnings,
        evidence=Evidence(model.manifest, embedded, trials),
    )


def _estimate_pair_metrics(
    trials: Trials, units: np.ndarray, calibration: Calibration | None
) -> dict[str, Estimate]:
    metric_functions, curve = (
        _build_metric_functions(calibration, int((~trials.pairs.same).sum())),
        trials.compute_curve(),
    )
    resampled = [
        [compute(resampled_curve) for compute in metric_functions.values()]
        for resampled_curve in trials.resample(units)
    ]
    return {
        name: Estimate.from_samples(function(curve), values)
        for (name, function), values in zip(
            metric_functions.items(), np.transpose(resampled), strict=True
        )
    }


def _build_metric_functions(
    calibration: Calibration | None, different_pair_count: int
) -> dict[str, Callable[[Curve], float]]:
    metric_functions: dict[str, Callable[[Curve], float]] = {
        "roc_auc": Curve.compute_auc,
        "eer": Curve.compute_eer,
        "best_accuracy": Curve.compute_best_accuracy,
    }
    for rate in FALSE_ACCEPT_RATES:
        if rate * different_pair_count >= 1:
            metric_functions[f"true_accepts_at_{rate}"] = partial(
                Curve.compute_true_accept_rate, false_accept=rate
            )
    if calibration:
        metric_functions |= {
            "accuracy": lambda curve: curve.compute_accuracy(calibration.even_odds),
            "true_accepts": lambda curve: curve.compute_rates_below(calibration.same_below)[0],
            "false_accepts": lambda curve: curve.compute_rates_below(calibration.same_below)[1],
            "false_rejects": lambda curve: (
                1 - curve.compute_rates_below(calibration.different_above)[0]
            ),
            "calibration_error": lambda curve: curve.compute_calibration_error(
                calibration.compute_probability
            ),
        }
    return metric_functions


def _collect_warnings(embedded: EmbeddedDataset, query_count: int, trained_on: int) -> list[str]:
    warnings, labels = [], embedded.data.labels
    if trained_on:
        warnings.append(
            f"The data overlaps the training data: the model was trained on {trained_on} of these "
            "images, so the figures are too good. Evaluate on other images."
        )
    if copy_count := len(embedded.hashes) - len(set(embedded.hashes)):
        warnings.append(f"{copy_count} images are copies of others here, which skews the figures.")
    if impostor_count := int((~np.isin(labels[:query_count], labels[query_count:])).sum()):
        warnings.append(f"{impostor_count} queries have no class to find, and count only in pairs.")
    return warnings
