"""Removing items on the user's request, and undoing that."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral

from lookalike.core.exceptions import GalleryError, SettingError
from lookalike.core.files import StrPath
from lookalike.gallery.entries import resolve_source
from lookalike.gallery.exclusions import compute_item_digests, compute_label_digest
from lookalike.gallery.results import Changes
from lookalike.gallery.storage import Repository, StoredItem
from lookalike.gallery.storage.repository import ItemTable
from lookalike.gallery.storage.snapshots import Snapshot
from lookalike.images import Url

type ItemKey = int | StrPath


@dataclass(frozen=True)
class Removal:
    """What was removed. It exists in memory only."""

    changes: Changes
    fingerprint: str
    last_id: int
    items: list[StoredItem] = field(repr=False)
    exclusions: list[bytes] = field(repr=False)  # those that the removal added
    rows: Snapshot = field(repr=False)

    @property
    def size_bytes(self) -> int:
        cells = (cell for rows in self.rows.values() for row in rows for cell in row)
        return sum(len(cell) if isinstance(cell, bytes | str) else 8 for cell in cells)


def remove_items(
    repository: Repository,
    keys: ItemKey | Iterable[ItemKey],
    label: str | None,
    is_reversible: bool = False,
) -> Removal:
    """Delete items, missing ones too, and exclude their files from `sync`."""
    ids, paths = parse_item_keys(keys)

    def find_items(table: ItemTable) -> list[StoredItem]:
        items = repository.find_by_ids(ids, table)
        items += [item for path in paths for item in repository.find_by_path(path, table)]
        items += repository.find_by_label(label, table) if label else []
        return list(dict.fromkeys(items))

    snapshots, tracking = repository.snapshots, repository.tracking
    with repository.transaction(write=True):
        present, missing = find_items("items"), find_items("missing_items")
        items = present + missing
        digests = [digest for item in items for digest in compute_item_digests(item)]
        if label and any(item.label == label for item in items):
            digests.append(compute_label_digest(label))
        digests = [digest for digest in digests if not tracking.is_excluded([digest])]
        rows = {}
        if is_reversible:
            rows = snapshots.read_items(item.id for item in items) | snapshots.read_pruned_tables()
        tracking.set_excluded(digests, True)
        repository.forget_missing(missing)
        changes = Changes(removed=repository.delete_items(present) + len(missing))
        tracking.prune_directories()
        repository.feeds.prune()
        for table, remaining in snapshots.read_pruned_tables().items() if is_reversible else ():
            rows[table] = list(set(rows[table]) - set(remaining))
        if missing:  # Their labels and paths must be wiped from the log too.
            repository.write_settings(wiped=-1)
        settings = repository.read_settings()
    return Removal(changes, settings.fingerprint, settings.last_id, items, digests, rows)


def restore_items(repository: Repository, removal: Removal) -> Changes:
    """Restore all the items under their ids, or none."""

    def is_stored(item: StoredItem) -> bool:
        if item.path:
            others = repository.find_by_path(item.path)
        else:
            others = repository.find_uploads(item.hash, item.label) if item.hash else []
        is_added_again = any((other.id or 0) > removal.last_id for other in others)
        return is_added_again or bool(repository.find_by_ids([item.id or 0]))

    with repository.transaction(write=True):
        if repository.read_settings().fingerprint != removal.fingerprint:
            raise GalleryError("The gallery has another model now. Add the images again.")
        if any(map(is_stored, removal.items)):
            raise GalleryError("An image of this removal is in the gallery again.")
        repository.snapshots.insert_rows(removal.rows)
        repository.tracking.set_excluded(removal.exclusions, False)
    ids = tuple(row[0] for row in removal.rows["items"])
    return Changes(added=len(ids), ids=ids)


def parse_item_keys(keys: ItemKey | Iterable[ItemKey]) -> tuple[list[int], list[bytes]]:
    is_many = isinstance(keys, Iterable) and not isinstance(
        keys, str | bytes | bytearray | memoryview
    )
    ids, paths = [], []
    for key in keys if is_many else [keys]:  # type: ignore[union-attr]
        if isinstance(key, str) and Url.is_url(key):
            paths.append(key.encode())
        elif isinstance(key, str | os.PathLike):
            paths.append(os.fsencode(resolve_source(key)))
        elif isinstance(key, Integral) and not isinstance(key, bool):
            ids.append(int(key))
        else:
            raise SettingError(
                f"Items are named by id or path, not by {type(key).__name__}. For an "
                "image, search for it and give the id of its hit."
            )
    return ids, paths
