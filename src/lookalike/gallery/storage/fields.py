"""Queries on the labels and metadata of all items."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from lookalike.core.arrays import Indices
from lookalike.gallery.storage.connection import IN_LIST, Database, encode_list

BLOCK_IDS = 100_000
# ASCII text, which is most, is folded without a call into Python.
FOLD = "iif(length({0}) = length(CAST({0} AS BLOB)), lower({0}), fold_text(CAST({0} AS BLOB)))"
HAS_WORD = f"""(instr({FOLD.format("coalesce(label, '')")}, ?) OR EXISTS (
    SELECT 1 FROM json_tree(metadata) WHERE instr({FOLD.format("coalesce(atom, '')")}, ?)))"""


class FieldRepository:
    def __init__(self, database: Database) -> None:
        self._query = database.query

    def list_keys(self) -> list[str]:
        sql = "SELECT DISTINCT CAST(key AS BLOB) FROM items, json_each(metadata) ORDER BY 1"
        return [key.decode(errors="replace") for (key,) in self._query(sql)]

    def iterate_values(
        self, key: str, after_id: int, last_id: int
    ) -> Iterator[tuple[list[int], list[Any]]]:
        """Yield blocks of ids and their values of a folded metadata key, or of "label"."""
        source = f"items, json_each(metadata) AS field WHERE {FOLD.format('field.key')} = ?3"
        value = "iif(field.type IN ('true', 'false', 'null'), field.type, field.value)"
        if key == "label":
            source, value = "items WHERE label IS NOT NULL AND ?3 > ''", "label"
        sql = f"""SELECT json_group_array(items.id), CAST(json_group_array({value}) AS BLOB)
            FROM {source} AND items.id > ?1 AND items.id <= ?2"""
        for start in range(after_id, last_id, BLOCK_IDS):
            ((ids, values),) = self._query(sql, start, min(start + BLOCK_IDS, last_id), key)
            yield json.loads(ids), json.loads(values.decode(errors="replace"))

    def list_labels(
        self, after: str | None, limit: int | None, words: Sequence[str], ids: Indices | None
    ) -> list[tuple[int, int]]:
        """Return each label's first matching id and its item count. No label sorts first."""
        condition, parameters = self.build_condition(words, ids)
        sql = f"""SELECT min(id), (SELECT count(*) FROM items WHERE label = own.label)
            FROM items AS own WHERE label > ? AND {condition}
            GROUP BY label ORDER BY label LIMIT ?"""
        rows = self._query(sql, after or "", *parameters, -1 if limit is None else limit)
        if after is not None:
            return rows
        sql = f"SELECT min(id), count(*) FROM items WHERE label IS NULL AND {condition}"
        return ([row for row in self._query(sql, *parameters) if row[1]] + rows)[:limit]

    @staticmethod
    def build_condition(words: Sequence[str], ids: Indices | None) -> tuple[str, list[Any]]:
        """Return SQL and its parameters: among `ids`, each folded word is in a label or value."""
        conditions, parameters = [HAS_WORD] * len(words), [w for w in words for _ in range(2)]
        if ids is not None:
            conditions, parameters = [f"id {IN_LIST}", *conditions], [encode_list(ids), *parameters]
        return " AND ".join(conditions) or "true", parameters
