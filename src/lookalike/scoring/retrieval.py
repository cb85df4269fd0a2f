"""How well each query finds its own class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Floats, Indices, Vectors
from lookalike.scoring.distances import Distance, compute_distance_matrix, compute_paired_distances

DISTANCE_BLOCK_SIZE = 2**23  # distances in memory at once
MAX_RANK = 10
ONE_SHOT_TRIALS = 5000


@dataclass(frozen=True)
class Retrieval:
    """One entry for each query whose class is in the gallery."""

    labels: Indices
    first_hit: (
        Floats  # the rank, from 1, of the nearest same-class item; infinite past those examined
    )
    precision_at_r: Floats  # its mean is MAP@R


def evaluate_retrieval(
    vectors: Vectors, labels: Indices, metric: Distance, query_count: int = 0
) -> Retrieval:
    """Search the first `query_count` rows among the rest, or with 0, each row among all others.

    `vectors` is (images, dimensions) and `labels` is (images,).
    """
    gallery, gallery_labels = vectors[query_count:], labels[query_count:]
    gallery_class_sizes = np.bincount(gallery_labels, minlength=labels.max() + 1)
    relevant_counts = (
        gallery_class_sizes[labels[:query_count]]
        if query_count
        else gallery_class_sizes[labels] - 1
    )
    query_rows = np.flatnonzero(relevant_counts)
    first_hits, precisions = [], []

    def get_depth(rows: Indices) -> int:
        return max(int(relevant_counts[rows].max()), MAX_RANK)

    for rows, nearest, _ in _iterate_nearest(
        vectors, query_rows, gallery, metric, get_depth, not query_count
    ):
        hits = gallery_labels[nearest] == labels[rows, None]
        first_hits.append(np.where(hits.any(1), hits.argmax(1) + 1, np.inf))
        ranks = np.arange(1, hits.shape[1] + 1)
        hits &= ranks <= relevant_counts[rows, None]
        precisions.append((hits * hits.cumsum(1) / ranks).sum(1) / relevant_counts[rows])
    return Retrieval(labels[query_rows], np.concatenate(first_hits), np.concatenate(precisions))


def run_one_shot_trials(
    vectors: Vectors, labels: Indices, metric: Distance, class_count: int, query_count: int = 0
) -> tuple[Floats, Indices]:
    """Run trials of one query against one image each of `class_count` classes, its own included.

    Return each trial's success and its query's class, both (trials,). The arguments are laid out as
    for `evaluate_retrieval`.
    """
    rng = np.random.default_rng(0)
    order = query_count + np.argsort(labels[query_count:], kind="stable")
    gallery_classes, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    usable = np.isin(labels[: query_count or None], gallery_classes[sizes > (not query_count)])
    query_rows = np.resize(rng.permutation(np.flatnonzero(usable)), ONE_SHOT_TRIALS)
    successes = np.zeros(len(query_rows))
    for trial, query in enumerate(query_rows):
        query_class = np.searchsorted(gallery_classes, labels[query])
        other_classes = (
            query_class + 1 + rng.choice(len(gallery_classes) - 1, class_count - 1, replace=False)
        ) % len(gallery_classes)
        genuine_rows = order[starts[query_class] : starts[query_class] + sizes[query_class]]
        impostor_rows = order[starts[other_classes] + rng.integers(sizes[other_classes])]
        # The genuine image is last, so a tie fails.
        candidates = np.append(impostor_rows, rng.choice(genuine_rows[genuine_rows != query]))
        successes[trial] = (
            compute_paired_distances(vectors[candidates], vectors[query], metric).argmin()
            == class_count - 1
        )
    return successes, labels[query_rows]


def find_neighbours(vectors: Vectors, metric: Distance, count: int) -> tuple[Indices, Vectors]:
    """Return the (rows, count) indices and distances of each row's neighbours, nearest first."""
    all_rows = np.arange(len(vectors))
    blocks = _iterate_nearest(
        vectors, all_rows, vectors, metric, lambda rows: count, exclude_self=True
    )
    _, nearest, distances = map(np.concatenate, zip(*blocks, strict=True))
    return nearest, distances


def _iterate_nearest(
    vectors: Vectors,
    query_rows: Indices,
    gallery: Vectors,
    metric: Distance,
    get_depth: Callable[[Indices], int],
    exclude_self: bool,
) -> Iterator[tuple[Indices, Indices, Vectors]]:
    """Yield blocks of `query_rows`, with their (block, depth) nearest rows and distances."""
    for rows in np.array_split(
        query_rows, min(len(query_rows), len(query_rows) * len(gallery) // DISTANCE_BLOCK_SIZE + 1)
    ):
        distances = compute_distance_matrix(vectors[rows], gallery, metric)
        if exclude_self:
            distances[np.arange(len(rows)), rows] = np.inf
        depth = min(get_depth(rows), len(gallery) - exclude_self)
        nearest = np.argpartition(distances, depth - 1)[:, :depth]
        nearest = np.take_along_axis(
            nearest, np.take_along_axis(distances, nearest, 1).argsort(), 1
        )
        yield rows, nearest, np.take_along_axis(distances, nearest, 1)
