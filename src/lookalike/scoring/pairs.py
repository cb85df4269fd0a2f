"""Pairs of image indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Indices

MAX_PAIRS = 1_000_000  # same and different pairs each; above it, pairs are sampled


@dataclass(frozen=True)
class Pairs:
    """Pairs of image indices, each graded from 0 (different) to 1 (the same).

    Every array has the shape (pairs,).
    """

    first: Indices
    second: Indices
    grade: NDArray[np.float32]

    @property
    def same(self) -> NDArray[np.bool_]:
        return self.grade >= 0.5

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, selection: NDArray[Any] | slice) -> Pairs:
        return Pairs(self.first[selection], self.second[selection], self.grade[selection])

    def reindex(self, new_index: Indices) -> Pairs:
        """Map each index, dropping the pairs with an image that maps to -1."""
        mapped = Pairs(new_index[self.first], new_index[self.second], self.grade)
        return mapped[(mapped.first >= 0) & (mapped.second >= 0)]


def enumerate_pairs(labels: Indices, query_count: int, start: int = 0) -> Pairs:
    """Pair each of the first `query_count` images with every later image from `start` on.

    `labels` has the shape (images,).
    """
    rng = np.random.default_rng(0)
    columns = np.arange(start, len(labels))
    pair_count = (len(labels) - np.maximum(np.arange(query_count) + 1, start)).sum()
    query_class_sizes, column_class_sizes = (
        np.bincount(subset, minlength=labels.max() + 1)
        for subset in (labels[:query_count], labels[start:])
    )
    same_count = (
        query_class_sizes @ column_class_sizes
        if start
        else query_class_sizes @ column_class_sizes
        - query_class_sizes @ (query_class_sizes + 1) // 2
    )
    pair_blocks = []
    block_count = min(query_count, query_count * len(columns) // 2**23 + 1)
    for rows in np.array_split(np.arange(query_count), block_count):
        is_later, is_same = columns > rows[:, None], labels[rows, None] == labels[start:]
        for grade, total in ((True, same_count), (False, pair_count - same_count)):
            mask = (is_later & (is_same == grade)).ravel()
            if total > MAX_PAIRS:
                count = int(mask.size * MAX_PAIRS / total)
                sampled = rng.choice(mask.size, count, replace=False, shuffle=False)
                flat_indices = sampled[mask[sampled]]
            else:
                flat_indices = np.flatnonzero(mask)
            row, column = np.divmod(flat_indices, len(columns))
            pair_blocks.append((rows[row], columns[column], np.full(len(row), grade, np.float32)))
    first, second, grades = map(np.concatenate, zip(*pair_blocks, strict=True))
    return Pairs(first, second, grades)


def group_indices(labels: Indices) -> list[Indices]:
    """Return the indices of each label that occurs, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def find_connected_components(count: int, pairs: Pairs) -> Indices:
    """Return the (count,) component index of each image, in the graph whose edges are `pairs`."""
    from scipy.sparse import coo_array, csgraph

    adjacency = coo_array((np.ones(len(pairs)), (pairs.first, pairs.second)), shape=(count, count))
    return csgraph.connected_components(adjacency, directed=False)[1].astype(np.int64)
