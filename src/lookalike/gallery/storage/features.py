"""What a gallery keeps for re-ranking: each item's keypoints, and the vector of its words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.gallery.storage.connection import IN_LIST, Database, encode_list


@dataclass(frozen=True)
class ItemFeatures:
    is_studio: bool
    keypoints: bytes


class FeatureRepository:
    """It needs the current format. An item that was added as a vector has no features."""

    def __init__(self, database: Database) -> None:
        self._query = database.query

    def write_features(self, id: int, features: ItemFeatures) -> None:
        sql = "REPLACE INTO features SELECT id, ?, ? FROM items WHERE id = ?"
        self._query(sql, features.is_studio, features.keypoints, id)

    def get_styles(self, ids: Iterable[int]) -> dict[int, bool]:
        sql = f"SELECT id, is_studio FROM features WHERE id {IN_LIST}"
        return {id: bool(is_studio) for id, is_studio in self._query(sql, encode_list(ids))}

    def list_ids(self, is_studio: bool) -> Indices:
        rows = self._query("SELECT id FROM features WHERE is_studio = ? ORDER BY id", is_studio)
        return np.array(rows, np.int64).ravel()

    def get_keypoints(self, id: int) -> bytes:
        return self._query("SELECT keypoints FROM features WHERE id = ?", id)[0][0]

    def list_ids_without_words(self) -> list[int]:
        sql = """SELECT id FROM features INDEXED BY features_by_style
            EXCEPT SELECT id FROM words INDEXED BY words_by_text"""
        return [id for (id,) in self._query(sql)]

    def write_words(self, id: int, text: str, vector: Vectors | None) -> None:
        """An empty `text` records that the item has no words."""
        content = None if vector is None else vector.astype("<f4").tobytes()
        self._query("REPLACE INTO words SELECT id, ?, ? FROM items WHERE id = ?", text, content, id)

    def forget_words(self, id: int | None) -> None:
        self._query("DELETE FROM words WHERE id = ?", id)

    def find_text_vector(self, text: str) -> Vectors | None:
        rows = self._query("SELECT vector FROM words WHERE text = ? LIMIT 1", text)
        return np.frombuffer(rows[0][0], "<f4") if rows else None

    def get_text_vectors(self, ids: Iterable[int]) -> dict[int, Vectors]:
        sql = f"SELECT id, vector FROM words WHERE id {IN_LIST} AND text != ''"
        rows = self._query(sql, encode_list(ids))
        return {id: np.frombuffer(vector, "<f4") for id, vector in rows}

    def find_ids_with_words(self, words: Sequence[str]) -> Indices:
        """Return the items whose text has every one of `words`."""
        conditions = " AND ".join(["instr(' ' || text || ' ', ?)"] * len(words)) or "false"
        sql = f"SELECT id FROM words INDEXED BY words_by_text WHERE {conditions}"
        rows = self._query(sql, *(f" {word} " for word in words))
        return np.sort(np.array(rows, np.int64).ravel())

    def clear(self) -> None:
        self._query("DELETE FROM features")
        self._query("DELETE FROM words")
