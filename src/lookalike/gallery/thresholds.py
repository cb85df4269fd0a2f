"""Calibrating a gallery on its own labelled items."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lookalike.gallery.storage import Repository, Settings
from lookalike.models import Model
from lookalike.scoring import Calibration, compute_distance_matrix, compute_paired_distances
from lookalike.scoring.bounds import interpolate_rate
from lookalike.scoring.open_set import (
    MIN_GENUINE_COUNT,
    MIN_LABEL_COUNT,
    MIN_VARIED_LABEL_COUNT,
    SearchThresholds,
)

MAX_PROBE_COUNT = 1000
REFIT_FRACTION = 0.1  # of the gallery that has changed

type ThresholdSource = Literal["queries", "built-in", "items", "model", "none"]

SOURCE_DESCRIPTIONS: dict[ThresholdSource, str] = {
    "queries": "The thresholds were fitted to your own labelled queries.",
    "built-in": (
        "The thresholds were fitted to public sets of product photos. The rate holds for products "
        "that are no more alike than those. Calibrating on your own photos replaces them."
    ),
    "items": "The thresholds were fitted to the gallery's own labelled items.",
    "model": "The thresholds come from the model's calibration, adjusted to the gallery's size.",
    "none": "There are no thresholds until the gallery has 5 labels, or its model is calibrated.",
}


@dataclass(frozen=True)
class ThresholdSummary:
    source: ThresholdSource
    description: str
    false_match: float  # the rate that was asked for
    thresholds: SearchThresholds | None


def summarize_thresholds(repository: Repository, model: Model) -> ThresholdSummary:
    settings = repository.read_settings()
    is_available: dict[ThresholdSource, object] = {
        "queries": settings.query_thresholds,
        "built-in": model.verifies_hits and model.search_bounds,
        "items": settings.thresholds,
        "model": _get_pair_calibration(model),
        "none": True,
    }
    source = next(filter(is_available.get, is_available))
    thresholds = get_thresholds(repository, settings, model)
    return ThresholdSummary(source, SOURCE_DESCRIPTIONS[source], settings.false_match, thresholds)


def get_thresholds(
    repository: Repository, settings: Settings, model: Model
) -> SearchThresholds | None:
    """Return those of the user's queries, the gallery or the model, for the gallery's size."""
    if settings.query_thresholds:
        thresholds = SearchThresholds(**settings.query_thresholds)
    elif settings.thresholds:
        thresholds = SearchThresholds(**settings.thresholds)
        if not thresholds.labels:  # Format 1 did not record the evidence behind them.
            label_count, item_count = repository.count_labels(MAX_PROBE_COUNT)
            evidence = {"labels": label_count, "genuine_count": item_count - label_count}
            thresholds = thresholds.model_copy(update=evidence)
        thresholds = _limit_to_evidence(thresholds, model, settings.false_match)
    elif calibration := _get_pair_calibration(model):
        thresholds = SearchThresholds.from_pairs(calibration, settings.false_match)
    else:
        return None
    return thresholds.adjust_to_size(settings.item_count)


def _get_pair_calibration(model: Model) -> Calibration | None:
    """It holds for the model's own distances, not for those of a base that ranks its hits."""
    return None if model.inverse_projection else model.manifest.calibration


def widen_for_other_style(thresholds: SearchThresholds, model: Model) -> SearchThresholds:
    """A gallery of studio pictures does not show how far a photo lies, nor the reverse."""
    if thresholds.from_queries or thresholds.unknown_above is None:
        return thresholds
    limit = None
    if bounds := model.search_bounds:
        limit = max(thresholds.unknown_above, bounds.unknown_above)
    elif calibration := _get_pair_calibration(model):
        limit = max(thresholds.unknown_above, calibration.unrelated)
    return thresholds.model_copy(update={"unknown_above": limit})


def _limit_to_evidence(
    thresholds: SearchThresholds, model: Model, false_match: float
) -> SearchThresholds:
    """Where a gallery shows too little, use what is known of its model."""
    match_below, unknown_above = thresholds.match_below, thresholds.unknown_above
    bounds, calibration = model.search_bounds, _get_pair_calibration(model)
    if bounds and thresholds.labels < MIN_VARIED_LABEL_COUNT:
        match_below = min(
            match_below, max(interpolate_rate(bounds.match_distances, false_match), 0)
        )
        unknown_above = bounds.unknown_above
    elif thresholds.genuine_count < MIN_GENUINE_COUNT:
        if bounds:
            unknown_above = bounds.unknown_above
        elif calibration:
            unknown_above = calibration.even_odds
        elif model.preprocess.subject != "face":  # Aligned faces are all one kind of image.
            unknown_above = None
    unknown_above = unknown_above and max(unknown_above, match_below)
    return thresholds.model_copy(
        update={"match_below": match_below, "unknown_above": unknown_above}
    )


def refresh_thresholds(repository: Repository, model: Model) -> None:
    with repository.transaction():
        settings = repository.read_settings()
        if (
            settings.fitted_at is not None
            and settings.change_count - settings.fitted_at <= REFIT_FRACTION * settings.item_count
        ):
            return
        thresholds = _fit_thresholds(repository, model, settings)
    with repository.transaction(write=True):
        current = repository.read_settings()
        if (current.fingerprint, current.false_match) == (
            settings.fingerprint,
            settings.false_match,
        ):
            values = thresholds and thresholds.model_dump()
            repository.write_settings(thresholds=values, fitted_at=settings.change_count)


def _fit_thresholds(
    repository: Repository, model: Model, settings: Settings
) -> SearchThresholds | None:
    rng, metric = np.random.default_rng(0), settings.distance
    sample_ids = rng.permutation(repository.list_ids(labelled_only=True))[: 10 * MAX_PROBE_COUNT]
    rows = repository.get_labels_and_hashes(sample_ids)
    # Training has pushed its own classes further apart than it will push an impostor.
    is_trained = model.is_trained_on(digest or b"" for _, _, digest in rows)
    trained_labels = {row[1] for row, trained in zip(rows, is_trained, strict=True) if trained}
    labels_by_id = {id: label for id, label, _ in rows if label not in trained_labels}
    ids, probes = repository.get_vectors(
        [id for id in sample_ids if id in labels_by_id][:MAX_PROBE_COUNT]
    )
    names, labels = np.unique([labels_by_id[id] for id in ids], return_inverse=True)
    if len(names) < MIN_LABEL_COUNT:
        return None
    probes = model.convert_for_ranking(probes)
    label_indices = np.full(settings.last_id + 1, -1)
    for index, name in enumerate(names):
        label_indices[repository.find_ids_by_label(str(name))] = index
    impostor_distances, genuine_distances = np.full((2, len(ids)), np.inf, np.float32)
    for block_ids, vectors in repository.iterate_vectors():
        distances = compute_distance_matrix(probes, model.convert_for_ranking(vectors), metric)
        distances[ids[:, None] == block_ids] = np.inf
        is_same = labels[:, None] == label_indices[block_ids]
        for nearest, mask in ((genuine_distances, is_same), (impostor_distances, ~is_same)):
            np.minimum(nearest, distances.min(1, where=mask, initial=np.inf), out=nearest)
    first, second = rng.integers(len(ids), size=(2, 4000))
    random_distances = compute_paired_distances(probes[first], probes[second], metric)
    unrelated = max(float(np.median(random_distances[labels[first] != labels[second]])), 1e-9)
    is_distinct = impostor_distances > 1e-4 * unrelated  # One file under two labels is no impostor.
    if len(np.unique(labels[is_distinct])) < MIN_LABEL_COUNT:
        return None
    return SearchThresholds.fit(
        impostor_distances[is_distinct],
        labels[is_distinct],
        genuine_distances[np.isfinite(genuine_distances)],
        unrelated,
        settings.item_count,
        settings.false_match,
    )
