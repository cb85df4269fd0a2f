"""Telling whether an item's file is unchanged, moved, deleted, or on a disk that is offline."""

import functools
import os
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from pathlib import Path

from lookalike.gallery.storage import Repository, StoredItem
from lookalike.gallery.storage.repository import ITEM_TABLES


def read_stamp(path: bytes | None) -> str | None:
    """A copy can keep a file's size and modification time, but not its change time or inode."""
    try:
        status = os.stat(path or b"")  # noqa: PTH116
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def is_unmodified(stamp: str | None, stored_stamp: str | None) -> bool:
    """The inode is ignored, as some file systems renumber them on each mount."""
    return bool(stamp and stored_stamp and stamp.split()[:3] == stored_stamp.split()[:3])


def is_gone(path: bytes) -> bool:
    """A file that cannot be examined, or a link into an offline disk, is not known to be gone."""
    try:
        os.stat(path)  # noqa: PTH116
    except FileNotFoundError, NotADirectoryError:
        link = Path(os.fsdecode(path))
        return not link.is_symlink() or is_online(link.resolve().parent)
    except OSError:
        pass
    return False


def is_online(directory: Path) -> bool:
    """An unmounted directory is missing or empty."""
    try:
        with os.scandir(directory) as entries:
            return any(entries)
    except OSError:
        return False


def list_identity_keys(stamp: str | None) -> list[tuple[str, ...]]:
    """Return values that a file keeps when it, or a directory above it, is renamed."""
    if stamp is None:
        return []
    size, modified, changed, *inode = stamp.split()  # Format 1 has no inode.
    return [("inode", modified, *inode)] * bool(inode) + [("times", size, modified, changed)]


class MoveFinder:
    """Finds the item that a new file continues. A copy of a file that is offline is no move."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._claimed_paths = repository, set[bytes]()
        self._is_online = functools.cache(is_online)
        self.list_candidates = functools.cache(self._list_candidates)
        self._index_candidates = functools.cache(self._build_candidate_index)

    def claim_previous_path(
        self, path: bytes, digest: bytes, stamp: str | None, label: str | None
    ) -> bytes | None:
        """Return where the file was before. `label` is the one that the user gives it, if any."""
        if not self.list_candidates(digest):
            return None
        candidates = self._index_candidates(digest)
        for key in (*list_identity_keys(stamp), ("name", _get_tail(path), label), "online"):
            while candidates.get(key):
                if (previous_path := candidates[key].popleft()) not in self._claimed_paths:
                    self._claimed_paths.add(previous_path)
                    return previous_path
        return None

    def _list_candidates(self, digest: bytes) -> list[StoredItem]:
        find_files = self._repository.find_files_by_hash
        items = (item for table in ITEM_TABLES for item in find_files(digest, table))
        return [item for item in items if item.path and not item.is_remote and is_gone(item.path)]

    def _build_candidate_index(self, digest: bytes) -> dict[Hashable, deque[bytes]]:
        index = defaultdict[Hashable, deque[bytes]](deque)
        for item in self.list_candidates(digest):
            assert item.path
            for key in self._list_keys(item, item.path):
                index[key].append(item.path)
        return index

    def _list_keys(self, item: StoredItem, path: bytes) -> Iterator[Hashable]:
        yield from list_identity_keys(item.stamp)
        # A tree that was moved to another disk keeps only its names.
        yield from {("name", _get_tail(path), label) for label in (None, item.label)}
        if self._is_online(Path(os.fsdecode(path)).parent):
            yield "online"


def _get_tail(path: bytes) -> tuple[bytes, ...]:
    """Return the names of a file and of its directory."""
    return tuple(path.rsplit(os.fsencode(os.sep), 2)[1:])
