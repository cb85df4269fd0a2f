"""SQLite connections, transactions and the write-ahead log."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import GalleryError
from lookalike.gallery.storage.records import fold_text

BUSY_TIMEOUT_SECONDS = 120
IN_LIST = "IN (SELECT value FROM json_each(?))"  # takes `encode_list(values)`
ERROR_REMEDIES = {
    "FULL": "Free some disk space and run the command again.",
    "IOERR": "Check that the disk has space, and run the command again.",
    "BUSY": "Another process is writing to it. Try again later.",
    "READONLY": "Make it and its directory writable.",
    "CANTOPEN": "Check its permissions, and those of its directory.",
    "NOTADB": "It is not a Lookalike gallery.",
    "CORRUPT": "It is damaged. Restore it from a backup.",
}


def encode_list(values: Iterable[Any]) -> str:
    return json.dumps(list(values), default=int)


class _Connection(sqlite3.Connection):
    # Set if it was opened without locks, which is valid only while the file stays as it was.
    file_version: tuple[int, ...] | None = None

    def __del__(self) -> None:
        self.close()  # Its thread has ended.


class Database:
    """Threads may share one: each gets its own connection."""

    def __init__(self, path: Path) -> None:
        self.path, self.log_path = path, get_log_paths(path)[0]
        self._local = threading.local()
        self._connections: weakref.WeakSet[_Connection] = weakref.WeakSet()

    def close(self) -> None:
        """Close every thread's connection. The last one in any process deletes the log."""
        for connection in list(self._connections):
            connection.close()
        self._local, self._connections = threading.local(), weakref.WeakSet()

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with translate_sqlite_errors(self.path):
            connection = self._get_connection()
            rows = connection.execute(sql, parameters).fetchall()
        if connection.file_version and connection.file_version != self._read_file_version():
            raise GalleryError(f"{self.path} changed while it was being read. Try again.")
        return rows

    def query_value(self, sql: str, *parameters: Any) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with translate_sqlite_errors(self.path):
            self._get_connection().executemany(sql, rows)

    @contextmanager
    def transaction(self, write: bool = False, commit: bool = True) -> Iterator[None]:
        """See one state of the gallery throughout, and change all or nothing. They may nest."""
        with translate_sqlite_errors(self.path):
            connection = self._get_connection()
        if connection.in_transaction:
            yield
            return
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")
        connection = self._get_connection()
        try:
            yield
            self.query("COMMIT" if commit else "ROLLBACK")
        finally:
            connection.rollback()

    def checkpoint(self, wait: bool) -> bool:
        """Move the log into the main file and empty it. Return False if a reader prevents that."""
        self.query(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_SECONDS * wait}")
        try:
            return not self.query_value("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.query(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_SECONDS}")

    def copy_to(self, destination: Path) -> None:
        with translate_sqlite_errors(destination), closing(sqlite3.connect(destination)) as copy:
            self._get_connection().backup(copy)

    def _get_connection(self) -> _Connection:
        connection: _Connection | None = getattr(self._local, "connection", None)
        if connection is None or (
            connection.file_version
            and not connection.in_transaction
            and (self.log_path.exists() or connection.file_version != self._read_file_version())
        ):
            connection = self._local.connection = self._connect()
            self._connections.add(connection)
        return connection

    def _connect(self) -> _Connection:
        # A reader without write access cannot start a log. While there is none, it needs no locks.
        is_writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        file_version = None if is_writable or self.log_path.exists() else self._read_file_version()
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{'immutable=1' if file_version else 'mode=rw'}",
            timeout=BUSY_TIMEOUT_SECONDS,
            isolation_level=None,
            uri=True,
            check_same_thread=False,
            factory=_Connection,
        )
        connection.file_version = file_version
        connection.create_function("fold_text", 1, _fold_bytes, deterministic=True)
        for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _read_file_version(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None


def _fold_bytes(content: bytes) -> str:
    """The argument is a BLOB, as SQLite's text need not be valid UTF-8."""
    return fold_text(content.decode(errors="replace"))


def get_log_paths(path: Path) -> list[Path]:
    return [path.with_name(f"{path.name}-{suffix}") for suffix in ("wal", "shm")]


@contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = "".join(getattr(error, "sqlite_errorname", "").split("_")[1:2])
        if code not in ERROR_REMEDIES:
            raise
        raise GalleryError(f"{path}: {error}. {ERROR_REMEDIES[code]}") from error
