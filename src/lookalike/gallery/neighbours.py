"""Finding a vector's nearest items: exactly among the new ones, and by index among the rest."""

import logging
import threading
from collections.abc import Hashable

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.gallery.index import IndexState
from lookalike.gallery.storage import Repository, Settings
from lookalike.indexes import ExactIndex, VectorIndex
from lookalike.scoring import compute_paired_distances

log = logging.getLogger(__name__)

EXTRA_CANDIDATES = 30  # An index ranks only approximately.
MAX_DIRECT_CANDIDATES = 300  # A filter that leaves fewer needs no index.


class NeighbourFinder:
    """Keeps the indexes in memory, and reloads them when the database has changed."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._lock = repository, threading.Lock()
        self._version: Hashable = None
        self._indexes: list[VectorIndex] = []  # The first one takes the new items.
        self._last_id = 0

    def find(
        self, query: Vectors, count: int, settings: Settings, allowed_ids: Indices | None = None
    ) -> tuple[Indices, Vectors]:
        """Return ids and distances, nearest first. Call it in the transaction of `settings`."""
        if allowed_ids is not None and len(allowed_ids) <= MAX_DIRECT_CANDIDATES:
            candidates = allowed_ids
        else:
            state = IndexState.from_settings(settings)
            depth = count + EXTRA_CANDIDATES + (settings.removed - state.removed if state else 0)
            indexes = self._load_indexes(settings, state)
            candidates = np.concatenate(
                [index.search(query, depth, allowed_ids) for index in indexes]
            )
        ids, vectors = self._repository.get_vectors(candidates)
        distances = compute_paired_distances(
            vectors.reshape(-1, len(query)), query, settings.distance
        )
        order = np.argsort(distances, kind="stable")[:count]
        return ids[order], distances[order]

    def _load_indexes(self, settings: Settings, state: IndexState | None) -> list[VectorIndex]:
        version = settings.fingerprint, settings.removed, settings.restored, state
        with self._lock:
            if self._version != version:
                self._version, self._last_id = version, 0
                self._indexes = [ExactIndex(settings.distance)]
                if state and (stored := state.read_index(self._repository.path, memory_map=True)):
                    self._indexes.append(stored)
                    self._last_id = state.last_id
                elif state:
                    log.warning("The index is missing, so search is slow until the next add.")
            for ids, vectors in self._repository.iterate_vectors(self._last_id):
                self._indexes[0].add(ids, vectors)
                self._last_id = int(ids[-1])
            return self._indexes
