"""Copies, in memory, of the rows that a removal deletes."""

from collections.abc import Iterable
from typing import Any

from lookalike.gallery.storage.connection import IN_LIST, Database, encode_list

# Parents come first. The last three are small, and are pruned as a whole.
TABLES_BY_ID = ("items", "missing_items", "pictures", "vectors", "features", "words", "listings")
PRUNED_TABLES = ("feeds", "edits", "directories")

type Snapshot = dict[str, list[tuple[Any, ...]]]  # rows by table


class SnapshotRepository:
    """It needs the current format."""

    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query

    def read_items(self, ids: Iterable[int | None]) -> Snapshot:
        encoded_ids = encode_list(ids)
        return {
            table: self._query(f"SELECT * FROM {table} WHERE id {IN_LIST}", encoded_ids)
            for table in TABLES_BY_ID
        }

    def read_pruned_tables(self) -> Snapshot:
        return {table: self._query(f"SELECT * FROM {table}") for table in PRUNED_TABLES}

    def insert_rows(self, snapshot: Snapshot) -> None:
        for table, rows in snapshot.items():
            if rows:
                placeholders = ", ".join("?" * len(rows[0]))
                sql = f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})"
                self._database.execute_many(sql, rows)
        sql = "UPDATE settings SET value = value + ? WHERE name = 'restored'"
        self._query(sql, len(snapshot["items"]))
