"""Which table each item came from, and the user's edits, which a later sync respects."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lookalike.gallery.storage.connection import IN_LIST, Database, encode_list

type EditKey = tuple[str, bytes]  # "label" and a label as its source spells it, or "path" and one


@dataclass(frozen=True)
class Edit:
    label: str | None
    metadata: dict[str, Any]  # None removes a key.


class FeedRepository:
    """It needs the current format. A feed is one table, as it changes from export to export."""

    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query

    def list_feeds(self) -> list[tuple[int, bytes, str]]:
        """Return the id, path and headings of each."""
        return self._query("SELECT id, path, headings FROM feeds ORDER BY id")

    def iterate_items(self, feed_id: int) -> Iterator[tuple[int, str | None, bytes]]:
        """Yield the id, label and path of each item of a feed."""
        sql = """SELECT id, label, path FROM listings JOIN items USING (id)
            WHERE feed = ? AND id > ? ORDER BY id LIMIT 10000"""
        last_id = 0
        while rows := self._query(sql, feed_id, last_id):
            last_id = rows[-1][0]
            yield from rows

    def write_feed(self, feed_id: int | None, path: bytes, headings: str) -> int:
        sql = "REPLACE INTO feeds VALUES (?, ?, ?) RETURNING id"
        return self._database.query_value(sql, feed_id, path, headings)

    def merge_feeds(self, feed_ids: Iterable[int], target_id: int) -> None:
        self._query(
            f"UPDATE listings SET feed = ? WHERE feed {IN_LIST}", target_id, encode_list(feed_ids)
        )

    def assign_items(self, ids: Iterable[int], feed_id: int) -> None:
        """An item that another feed lists stays that feed's."""
        sql = f"""INSERT INTO listings SELECT id, ?1, NULL FROM items WHERE id {IN_LIST}
            ON CONFLICT DO UPDATE SET feed = ?1 WHERE feed IS NULL"""
        self._query(sql, feed_id, encode_list(ids))

    def list_unlisted_photos(self) -> list[tuple[int, str, str | None]]:
        """Return those added by hand to a listed product: id, its metadata, and what they took."""
        sql = """SELECT * FROM (SELECT own.id, (
                SELECT other.metadata FROM items AS other JOIN listings USING (id)
                WHERE other.label = own.label AND feed IS NOT NULL LIMIT 1
            ) AS listed, inherited FROM items AS own LEFT JOIN listings USING (id)
            WHERE feed IS NULL AND own.label IS NOT NULL
        ) WHERE listed IS NOT inherited AND listed IS NOT NULL"""
        return self._query(sql) if self.list_feeds() else []

    def write_inherited(self, id: int, metadata: str) -> None:
        self._query("REPLACE INTO listings VALUES (?, NULL, ?)", id, metadata)

    def read_edits(self) -> dict[EditKey, Edit]:
        rows = self._query("SELECT kind, key, label, metadata FROM edits")
        return {(kind, key): Edit(label, json.loads(text)) for kind, key, label, text in rows}

    def write_edit(self, key: EditKey, edit: Edit) -> None:
        self._query(
            "REPLACE INTO edits VALUES (?, ?, ?, ?)", *key, edit.label, json.dumps(edit.metadata)
        )

    def prune(self) -> None:
        """Forget what concerns no item any more: a label or a path may name a removed person."""
        is_known = """(EXISTS (SELECT 1 FROM items WHERE {0})
            OR EXISTS (SELECT 1 FROM missing_items WHERE {0}))"""
        by_label = is_known.format("label = coalesce(edits.label, CAST(key AS TEXT))")
        by_path = is_known.format("path = key")
        self._query(f"DELETE FROM edits WHERE NOT iif(kind = 'path', {by_path}, {by_label})")
        self._query(
            "DELETE FROM feeds WHERE NOT EXISTS (SELECT 1 FROM listings WHERE feed = feeds.id)"
        )
