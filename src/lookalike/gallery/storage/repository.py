"""Every query of a gallery."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import fields, replace
from itertools import batched
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.core.exceptions import GalleryError
from lookalike.core.files import validate_parent_directory, write_atomically
from lookalike.gallery.results import Item
from lookalike.gallery.storage import migrations
from lookalike.gallery.storage.connection import IN_LIST, Database, encode_list, get_log_paths
from lookalike.gallery.storage.features import FeatureRepository
from lookalike.gallery.storage.feeds import FeedRepository
from lookalike.gallery.storage.fields import FieldRepository
from lookalike.gallery.storage.records import Settings, StoredItem
from lookalike.gallery.storage.snapshots import SnapshotRepository
from lookalike.gallery.storage.tracking import UNDER_DIRECTORY, TrackingRepository
from lookalike.images import Region

BLOCK_ROWS = 20_000  # vectors read at once
ITEM_COLUMNS = ", ".join(field.name for field in fields(StoredItem))

type ItemTable = Literal["items", "missing_items"]
ITEM_TABLES: tuple[ItemTable, ...] = ("items", "missing_items")


class Repository:
    """Threads may share one. A directory is a path in bytes that ends with the separator."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock_path = path, _get_lock_path(path)
        if not path.is_file():
            raise GalleryError(f"{path} is not a gallery. Make one with 'lookalike gallery add'.")
        self._database = database = Database(path)
        self._query, self._query_value = database.query, database.query_value
        self.features, self.feeds = FeatureRepository(database), FeedRepository(database)
        self.fields, self.tracking = FieldRepository(database), TrackingRepository(database)
        self.snapshots = SnapshotRepository(database)
        if self._query_value("PRAGMA application_id") != migrations.APPLICATION_ID:
            raise GalleryError(f"{path} is not a Lookalike gallery. Choose another name.")
        if migrations.read_version(database) > migrations.FORMAT_VERSION:
            raise GalleryError(f"{path} is from a newer Lookalike. Upgrade to open it.")

    @staticmethod
    def create(path: Path, **settings: Any) -> None:
        from filelock import FileLock

        validate_parent_directory(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_get_lock_path(path)):
            if path.exists():  # Another process has just made it.
                return
            with _replace_database(path) as temporary_path:
                temporary_path.touch()
                with closing(Database(temporary_path)) as database:
                    for statement in migrations.FORMAT_1.split(";"):
                        database.query(statement)
                    with database.transaction(write=True):
                        migrations.migrate(database)
                        _write_settings(database, {"removed": 0, "relabelled": 0, **settings})

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """A write transaction first migrates an older format."""
        with self._database.transaction(write):
            if write:
                migrations.migrate(self._database)
            yield

    def rehearse(self) -> AbstractContextManager[None]:
        """Undo all that this thread writes inside."""
        return self._database.transaction(write=True, commit=False)

    def checkpoint(self, wait: bool = False) -> bool:
        return self._database.checkpoint(wait)

    def back_up(self, destination: Path) -> None:
        with _replace_database(destination) as temporary_path:
            self._database.copy_to(temporary_path)

    # Settings

    def read_settings(self) -> Settings:
        last_id = "SELECT 'last_id', CAST(seq AS TEXT) FROM sqlite_sequence"
        rows = self._query(f"SELECT * FROM settings UNION ALL {last_id}")
        return Settings(**{name: json.loads(value) for name, value in rows})

    def write_settings(self, **settings: Any) -> None:
        _write_settings(self._database, settings)

    def _increment(self, name: str, amount: int) -> None:
        self._query("UPDATE settings SET value = value + ? WHERE name = ?", amount, name)

    # Reading items

    def list_items(
        self,
        label: str | None,
        after_id: int,
        limit: int | None,
        words: Sequence[str] = (),
        ids: Indices | None = None,
    ) -> list[Item]:
        condition, parameters = self.fields.build_condition(words, ids)
        if label is not None:
            condition, parameters = f"label IS ? AND {condition}", [label or None, *parameters]
        clauses = f"{condition} AND id > ? ORDER BY id LIMIT ?"
        return self._select_items(clauses, *parameters, after_id, -1 if limit is None else limit)

    def get_items(self, ids: Iterable[int]) -> list[Item]:
        return self._select_items(f"id {IN_LIST} ORDER BY id", encode_list(ids))

    def _select_items(self, clauses: str, *parameters: Any) -> list[Item]:
        sql = f"SELECT id, label, path, metadata FROM items WHERE {clauses}"
        return [
            Item(id, label, path and os.fsdecode(path), json.loads(metadata))
            for id, label, path, metadata in self._query(sql, *parameters)
        ]

    def get_labels_and_hashes(self, ids: Iterable[int]) -> list[tuple[int, str, bytes | None]]:
        return self._query(
            f"SELECT id, label, hash FROM items WHERE id {IN_LIST}", encode_list(ids)
        )

    def get_thumbnail(self, id: int) -> bytes | None:
        return self._query_value("SELECT thumbnail FROM pictures WHERE id = ?", id)

    def get_original(self, id: int) -> bytes | None:
        return self._query_value("SELECT original FROM pictures WHERE id = ?", id)

    def get_file(self, id: int) -> tuple[Path | Region | None, bytes | None]:
        """Return an item's file, and the hash that it had. This works in any format."""
        sql = "SELECT id, label, path, box, metadata, hash, stamp, 1 FROM items WHERE id = ?"
        items = [StoredItem(*row) for row in self._query(sql, id)]
        return (items[0].source, items[0].hash) if items else (None, None)

    def list_paths(self) -> list[str]:
        rows = self._query("SELECT DISTINCT path FROM items WHERE path IS NOT NULL")
        return [os.fsdecode(path) for (path,) in rows]

    def count_labels(self, max_item_count: int) -> tuple[int, int]:
        """Return the numbers of labels and of items among the first labelled items."""
        rows = "SELECT label FROM items WHERE label IS NOT NULL ORDER BY label LIMIT ?"
        return self._query(f"SELECT count(DISTINCT label), count(*) FROM ({rows})", max_item_count)[
            0
        ]

    def list_ids(self, labelled_only: bool = False, pictured_only: bool = False) -> Indices:
        if pictured_only:
            return self._select_ids("id IN (SELECT id FROM pictures)")
        return self._select_ids("label IS NOT NULL" if labelled_only else "true")

    def find_ids_by_label(self, label: str) -> Indices:
        return self._select_ids("label = ?", label)

    def _select_ids(self, condition: str, *parameters: Any) -> Indices:
        text = self._query_value(
            f"SELECT group_concat(id) FROM items WHERE {condition}", *parameters
        )
        return np.sort(np.fromstring(text or "", np.int64, sep=","))

    # Reading vectors

    def get_vectors(self, ids: Iterable[int]) -> tuple[Indices, Vectors]:
        """Return those of the ids that exist, in ascending order, and their vectors."""
        sql = f"SELECT * FROM vectors WHERE id {IN_LIST} ORDER BY id"
        return _decode_vectors(self._query(sql, encode_list(ids)))

    def read_labelled_vectors(self) -> tuple[list[str], Vectors]:
        """Return the label and vector of each labelled item, in the order of the labels."""
        rows = self._query("SELECT id, label FROM items WHERE label IS NOT NULL ORDER BY label, id")
        blocks = []
        for batch in batched((id for id, _ in rows), BLOCK_ROWS, strict=False):
            ids, vectors = self.get_vectors(batch)
            blocks.append(vectors[np.searchsorted(ids, batch)])
        return [label for _, label in rows], np.concatenate(
            blocks or [np.zeros((0, 0), np.float32)]
        )

    def iterate_vectors(self, after_id: int = 0) -> Iterator[tuple[Indices, Vectors]]:
        """Yield blocks of ids and (count, dimensions) vectors, in ascending order."""
        sql = "SELECT * FROM vectors WHERE id > ? ORDER BY id LIMIT ?"
        while rows := self._query(sql, after_id, BLOCK_ROWS):
            after_id = rows[-1][0]
            yield _decode_vectors(rows)

    # Stored items. These need the current format.

    def find_by_ids(self, ids: Iterable[int], table: ItemTable = "items") -> list[StoredItem]:
        return self._select_stored(table, f"id {IN_LIST}", encode_list(ids))

    def find_by_path(self, path: bytes, table: ItemTable = "items") -> list[StoredItem]:
        return self._select_stored(table, "path = ?", path)

    def find_by_label(self, label: str, table: ItemTable = "items") -> list[StoredItem]:
        return self._select_stored(table, "label = ?", label)

    def find_files_by_hash(self, digest: bytes, table: ItemTable = "items") -> list[StoredItem]:
        return self._select_stored(table, "hash = ? AND +path IS NOT NULL", digest)

    def find_uploads(self, digest: bytes, label: str | None) -> list[StoredItem]:
        return self._select_stored(
            "items", "hash = ? AND path IS NULL AND +label IS ?", digest, label
        )

    def find_under_directory(self, directory: bytes) -> list[StoredItem]:
        return self._select_stored("items", UNDER_DIRECTORY.format("?1"), directory)

    def find_in_files_with_boxes(self) -> list[StoredItem]:
        return [
            item
            for table in ITEM_TABLES
            for item in self._select_stored(
                table, f"path IN (SELECT path FROM {table} WHERE box > '')"
            )
        ]

    def _select_stored(
        self, table: ItemTable, condition: str, *parameters: Any
    ) -> list[StoredItem]:
        rows = self._query(f"SELECT {ITEM_COLUMNS} FROM {table} WHERE {condition}", *parameters)
        return [StoredItem(*row) for row in sorted(rows)]

    def insert_item(
        self, item: StoredItem, vector: Vectors, thumbnail: bytes, original: bytes | None
    ) -> int:
        """An item that already has an id is a missing one, and is restored."""
        if item.id is not None:
            self.forget_missing([item])
            self._increment("restored", 1)
        sql = f"INSERT INTO items ({ITEM_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
        id = self._query_value(sql, *vars(item).values())
        self._query("INSERT INTO pictures VALUES (?, ?, ?)", id, thumbnail, original)
        self._query("INSERT INTO vectors VALUES (?, ?)", id, _encode_vector(vector))
        return id

    def insert_vectors(self, vectors: Vectors, details: Iterable[tuple[str | None, str]]) -> range:
        """Insert (count, dimensions) vectors with their labels and JSON metadata; return ids."""
        ids = range(first_id := self.read_settings().last_id + 1, first_id + len(vectors))
        self._database.execute_many(
            "INSERT INTO items (id, label, metadata) VALUES (?, ?, ?)",
            ((id, *row) for id, row in zip(ids, details, strict=True)),
        )
        rows = zip(ids, map(bytes, vectors.astype("<f4", copy=False)), strict=True)
        self._database.execute_many("INSERT INTO vectors VALUES (?, ?)", rows)
        return ids

    def update_item(
        self, previous: StoredItem, item: StoredItem, table: ItemTable = "items"
    ) -> None:
        sql = f"UPDATE {table} SET ({ITEM_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?"
        self._query(sql, *vars(replace(item, id=previous.id)).values(), previous.id)
        if item.label != previous.label:
            self._increment("relabelled", 1)
        if item.metadata != previous.metadata:
            self._increment("edited", 1)
        if (item.label, item.metadata) != (previous.label, previous.metadata):
            self.features.forget_words(previous.id)

    def delete_items(self, items: Sequence[StoredItem], keep_as_missing: bool = False) -> int:
        """A missing item keeps its id, label and metadata, but no vector or picture."""
        ids = encode_list(item.id for item in items)
        if keep_as_missing:
            sql = f"INSERT INTO missing_items SELECT {ITEM_COLUMNS} FROM items WHERE id {IN_LIST}"
            self._query(sql, ids)
        deleted_count = len(self._query(f"DELETE FROM items WHERE id {IN_LIST} RETURNING id", ids))
        self._increment("removed", deleted_count)
        return deleted_count

    def forget_missing(self, items: Sequence[StoredItem]) -> None:
        ids = encode_list(item.id for item in items)
        self._query(f"DELETE FROM missing_items WHERE id {IN_LIST}", ids)

    # Upgrades

    def list_ids_to_upgrade(self) -> Indices:
        return self._select_ids("id NOT IN (SELECT id FROM next_vectors)")

    def stage_vector(self, id: int, vector: Vectors) -> None:
        sql = "REPLACE INTO next_vectors SELECT id, ? FROM items WHERE id = ?"
        self._query(sql, _encode_vector(vector), id)

    def discard_staged_vectors(self) -> None:
        self._query("DELETE FROM next_vectors")

    def commit_staged_vectors(self) -> None:
        self._query("DELETE FROM vectors")
        self._query("INSERT INTO vectors SELECT * FROM next_vectors")
        self.discard_staged_vectors()


@contextmanager
def _replace_database(path: Path) -> Iterator[Path]:
    with write_atomically(path) as temporary_path:
        try:
            yield temporary_path
        finally:
            # SQLite would replay the log of a deleted gallery of the same name.
            for log_path in (*get_log_paths(temporary_path), *get_log_paths(path)):
                log_path.unlink(missing_ok=True)


def _get_lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _write_settings(database: Database, settings: Mapping[str, Any]) -> None:
    rows = [(name, json.dumps(value)) for name, value in settings.items()]
    database.execute_many("REPLACE INTO settings VALUES (?, ?)", rows)


def _encode_vector(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def _decode_vectors(rows: list[tuple[int, bytes]]) -> tuple[Indices, Vectors]:
    vectors = np.frombuffer(b"".join(vector for _, vector in rows), "<f4")
    ids = np.array([id for id, _ in rows], np.int64)
    return ids, vectors.reshape(len(ids), -1 if rows else 0)
