"""What every index provides."""

from typing import Protocol

from lookalike.core.arrays import Indices, Vectors


class VectorIndex(Protocol):
    def add(self, ids: Indices, vectors: Vectors) -> None:
        """Add (count, dimensions) vectors."""

    def search(self, query: Vectors, count: int, allowed_ids: Indices | None = None) -> Indices:
        """Return up to `count` ids that are near a (dimensions,) query, in any order.

        `allowed_ids` are ascending.
        """
