"""Scoring a network on images that it does not train on."""

from collections.abc import Callable

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.exceptions import DataError
from lookalike.datasets import Dataset
from lookalike.scoring import (
    Distance,
    Estimate,
    Trials,
    evaluate_retrieval,
    get_unit_ids,
    select_resampling_unit,
)
from lookalike.scoring.resampling import resample_means
from lookalike.training.image_cache import ImageCache

POLARITY_PAIR_COUNT = 60  # of each type


def get_metric_name(data: Dataset) -> str:
    return "MAP@R" if data.has_plain_classes else "AUC"


def compute_score(vectors: Vectors, data: Dataset, distance: Distance) -> float:
    if data.has_plain_classes:
        return float(evaluate_retrieval(vectors, data.labels, distance).precision_at_r.mean())
    return Trials.measure(vectors, data.list_known_pairs(), distance).compute_curve().compute_auc()


def resample_scores(vectors: Vectors, data: Dataset, distance: Distance) -> list[float]:
    """The draws depend on the data alone, so two networks' scores can be paired."""
    unit = select_resampling_unit(data.labels)
    if data.has_plain_classes:
        retrieval = evaluate_retrieval(vectors, data.labels, distance)
        return resample_means(retrieval.precision_at_r, get_unit_ids(retrieval.labels, unit))
    trials = Trials.measure(vectors, data.list_known_pairs(), distance)
    return [curve.compute_auc() for curve in trials.resample(get_unit_ids(data.labels, unit))]


def validate_polarity(
    images: ImageCache, embed: Callable[[ImageCache], Vectors], rng: np.random.Generator
) -> None:
    """Refuse a list whose different pairs look clearly more alike than its same pairs."""
    if (pairs := images.data.pairs) is None:
        return
    by_type = [rng.permutation(np.flatnonzero(pairs.same == is_same)) for is_same in (True, False)]
    pairs = pairs[np.concatenate([indices[:POLARITY_PAIR_COUNT] for indices in by_type])]
    sample = images.take(np.union1d(pairs.first, pairs.second))
    assert sample.data.pairs is not None
    trials = Trials.measure(embed(sample), sample.data.pairs, "cosine")
    resampled = [curve.compute_auc() for curve in trials.resample(np.arange(len(sample)))]
    auc = Estimate.from_samples(trials.compute_curve().compute_auc(), resampled)
    if auc.high < 0.5:
        raise DataError(
            f"The labels in {images.data.name} look flipped: the pairs marked different look more "
            f"alike than those marked same (AUC {auc.value:.2f}). Check them and `same_label`, or "
            "if they are right, turn on `trust_labels`."
        )
