"""What `sync` remembers: the directories that it follows, and the files that it leaves out."""

from collections.abc import Iterable

from lookalike.gallery.storage.connection import Database

UNDER_DIRECTORY = "items.path > {0} AND items.path < CAST({0} || x'ffffffff' AS BLOB)"


class TrackingRepository:
    """It needs the current format."""

    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query

    def is_excluded(self, digests: Iterable[bytes]) -> bool:
        sql = "SELECT 1 FROM exclusions WHERE digest = ?"
        return any(self._query(sql, digest) for digest in digests)

    def set_excluded(self, digests: Iterable[bytes], excluded: bool) -> None:
        insert, delete = (
            "REPLACE INTO exclusions VALUES (?)",
            "DELETE FROM exclusions WHERE digest = ?",
        )
        self._database.execute_many(insert if excluded else delete, zip(digests))

    def record_directory(self, path: bytes, target: bytes) -> None:
        self._query("REPLACE INTO directories VALUES (?, ?)", path, target)

    def list_directory_targets(self, path: bytes) -> dict[bytes, bool]:
        """Return where `path` has led, and whether another path also leads to each target."""
        sql = """SELECT target, EXISTS (
            SELECT 1 FROM directories AS other WHERE other.target = own.target AND other.path != ?1
        ) FROM directories AS own WHERE path = ?1"""
        return dict(self._query(sql, path))

    def prune_directories(self) -> None:
        """Forget the directories without items, whose names may be those of removed people."""
        has_items = f"SELECT 1 FROM items WHERE {UNDER_DIRECTORY.format('target')}"
        self._query(f"DELETE FROM directories WHERE NOT EXISTS ({has_items})")
