"""Exhaustive search in memory."""

import numpy as np

from lookalike.core.arrays import Indices, Vectors, is_among
from lookalike.scoring import Distance, compute_paired_distances

MIN_BLOCK_ROWS = 2000  # Smaller blocks are merged; larger ones are never copied.


class ExactIndex:
    """Threads may search it while one adds."""

    def __init__(self, distance: Distance) -> None:
        self._distance = distance
        self._blocks: tuple[tuple[Indices, Vectors], ...] = ()

    def add(self, ids: Indices, vectors: Vectors) -> None:
        blocks = self._blocks
        if blocks and len(blocks[-1][0]) < MIN_BLOCK_ROWS:
            blocks, (last_ids, last_vectors) = blocks[:-1], blocks[-1]
            ids, vectors = np.append(last_ids, ids), np.vstack([last_vectors, vectors])
        self._blocks = (*blocks, (ids, vectors))

    def search(self, query: Vectors, count: int, allowed_ids: Indices | None = None) -> Indices:
        if not (blocks := self._blocks):
            return np.zeros(0, np.int64)
        ids = np.concatenate([block_ids for block_ids, _ in blocks])
        distances = np.concatenate([self._compute_ranks(vectors, query) for _, vectors in blocks])
        if allowed_ids is not None:
            is_allowed = is_among(ids, allowed_ids)
            ids, distances = ids[is_allowed], distances[is_allowed]
        return ids[np.argpartition(distances, count)[:count]] if len(ids) > count else ids

    def _compute_ranks(self, vectors: Vectors, query: Vectors) -> Vectors:
        if self._distance in ("cosine", "correlation"):
            # Not BLAS, whose idle threads would spin on the cores that the network needs.
            return -np.einsum("ij,j", vectors, query)
        return compute_paired_distances(vectors, query, self._distance)
