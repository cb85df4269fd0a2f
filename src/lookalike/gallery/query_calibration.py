"""Fitting a gallery's thresholds to the user's own labelled queries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.core.exceptions import DataError
from lookalike.gallery import verdicts
from lookalike.gallery.entries import Entry
from lookalike.gallery.results import QueryRates, SearchVerdict
from lookalike.gallery.search import Searcher, stream_queries
from lookalike.gallery.storage import Repository
from lookalike.gallery.thresholds import get_thresholds
from lookalike.images import Url
from lookalike.models import Model
from lookalike.models.comparison import MAX_COPY_DISTANCE
from lookalike.scoring.open_set import MIN_LABEL_COUNT, SearchThresholds
from lookalike.scoring.ranking import SearchEvidence

MIN_QUERY_COUNT = 20
FOLD_COUNT = 5


@dataclass(frozen=True)
class Trial:
    """One search for a labelled query."""

    label: str
    is_stocked: bool  # whether the search could have found its label
    is_right: bool
    distance: float  # of the first hit
    evidence: SearchEvidence | None

    @property
    def nearest_distance(self) -> float:
        return self.evidence.nearest_distance if self.evidence else self.distance


def calibrate_on_queries(
    repository: Repository, model: Model, entries: Sequence[Entry], false_match: float
) -> tuple[SearchThresholds, QueryRates]:
    trials, settings = _run_trials(repository, model, entries), repository.read_settings()
    current = get_thresholds(repository, settings, model)
    unrelated = current.unrelated if current else model.unrelated_distance
    arguments = trials, model, unrelated, settings.item_count, false_match
    return _fit_thresholds(*arguments), _measure_rates(*arguments)


def _run_trials(repository: Repository, model: Model, entries: Sequence[Entry]) -> list[Trial]:
    """Search for each query twice: as it is, and with its label hidden, as an absent thing."""
    entries = [entry for entry in entries if entry.label]
    sources = [entry.image for entry in entries if not isinstance(entry.image, Url)]
    if len(sources) < len(entries):
        raise DataError("`queries` names URLs. Give photos that are on this machine.")
    searcher, all_ids, trials = Searcher(repository), repository.list_ids(), []
    for index, query in stream_queries(model, sources):
        label = str(entries[index].label)
        own_ids = repository.find_ids_by_label(label)
        scopes = [(False, np.setdiff1d(all_ids, own_ids)), *[(True, None)] * bool(len(own_ids))]
        searches = [
            (is_stocked, *searcher.search(model, query, 1, ids)) for is_stocked, ids in scopes
        ]
        # A copy of a gallery image says nothing of new photos.
        if all(s.hits and s.hits[0].distance > MAX_COPY_DISTANCE for _, s, _ in searches):
            trials += [
                Trial(label, is_stocked, hit.label == label, hit.distance, evidence)
                for is_stocked, search, evidence in searches
                for hit in search.hits
            ]
    stocked_labels = [trial.label for trial in trials if trial.is_stocked]
    if len(stocked_labels) < MIN_QUERY_COUNT or len(set(stocked_labels)) < MIN_LABEL_COUNT:
        raise DataError(
            f"`queries` has {len(stocked_labels)} new images of {len(set(stocked_labels))} of the "
            f"gallery's labels. Give at least {MIN_QUERY_COUNT} of {MIN_LABEL_COUNT} labels, in a "
            "subdirectory for each label."
        )
    return trials


def _fit_thresholds(
    trials: Sequence[Trial], model: Model, unrelated: float, item_count: int, false_match: float
) -> SearchThresholds:
    absent = [trial for trial in trials if not trial.is_stocked]
    thresholds = SearchThresholds.fit(
        np.array([trial.nearest_distance for trial in absent]),
        np.unique([trial.label for trial in absent], return_inverse=True)[1],
        np.array([trial.nearest_distance for trial in trials if trial.is_stocked]),
        unrelated,
        item_count,
        false_match,
    )
    min_confidence = None
    if (bounds := model.search_bounds) and (confidence := bounds.confidence):
        evidence = [trial.evidence for trial in absent if trial.evidence]
        scores = sorted(map(confidence.compute_confidence, evidence), reverse=True)
        # A new absent thing exceeds the n-th highest score with a probability of n / (count + 1).
        if rank := int(false_match * (len(scores) + 1)):
            min_confidence = scores[rank - 1]
        else:  # Too few queries to observe this rate, so they may only raise the threshold.
            defaults = (confidence.get_threshold(e.is_cross_style, false_match) for e in evidence)
            min_confidence = max(scores[0], *defaults)
    return thresholds.model_copy(update={"min_confidence": min_confidence, "from_queries": True})


def _measure_rates(
    trials: Sequence[Trial], model: Model, unrelated: float, item_count: int, false_match: float
) -> QueryRates:
    """Judge each fold of the labels at thresholds that were fitted to the other folds."""
    labels = sorted({trial.label for trial in trials})
    judged: list[tuple[Trial, SearchVerdict]] = []
    for fold in (set(labels[start::FOLD_COUNT]) for start in range(FOLD_COUNT)):
        others = [trial for trial in trials if trial.label not in fold]
        thresholds = _fit_thresholds(others, model, unrelated, item_count, false_match)
        judged += [
            (trial, _decide_verdict(trial, model, thresholds, false_match))
            for trial in trials
            if trial.label in fold
        ]
    stocked = [(trial.is_right, verdict) for trial, verdict in judged if trial.is_stocked]
    absent = [verdict for trial, verdict in judged if not trial.is_stocked]
    return QueryRates(
        queries=len(absent),
        top_1=sum(is_right for is_right, _ in stocked) / len(stocked),
        right_match=stocked.count((True, "match")) / len(stocked),
        wrong_match=stocked.count((False, "match")) / len(stocked),
        stocked_unknown=sum(verdict == "unknown" for _, verdict in stocked) / len(stocked),
        absent_match=absent.count("match") / len(absent),
    )


def _decide_verdict(
    trial: Trial, model: Model, thresholds: SearchThresholds, false_match: float
) -> SearchVerdict:
    if trial.evidence and (bounds := model.search_bounds):
        return verdicts.decide_from_evidence(trial.evidence, 0, bounds, thresholds, false_match)[0]
    return verdicts.decide_from_distance(trial.distance, thresholds)[0]
