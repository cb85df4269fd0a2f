"""Pairing the entries for one image with the items that are stored for it."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from lookalike.gallery.entries import Entry, encode_metadata
from lookalike.gallery.storage import StoredItem
from lookalike.gallery.storage.records import fold_text

type Pairing = tuple[Entry, StoredItem | None]


def pair_entries(entries: Sequence[Entry], items: Sequence[StoredItem]) -> list[Pairing]:
    """An entry without an item is new. An item that no table row continues is left out."""
    if len(entries) == len(items) == 1 and entries[0].label == items[0].label:
        return [(entries[0], items[0])]
    rows = {(row.label, encode_metadata(row.metadata)): row for row in entries if row.is_row}
    if not rows:
        entry = next((entry for entry in entries if entry.label), entries[0])
        return [(entry, item) for item in items] or [(entry, None)]
    has_labels = any(row.label_is_explicit for row in rows.values())
    new_rows, unpaired, pairings = dict(enumerate(rows.values())), set(items), list[Pairing]()

    def pair_groups(
        get_key: Callable[[str | None, str], Hashable], is_safe: Callable[[int, int], bool]
    ) -> None:
        """Pair within groups of one key, if `is_safe` for the numbers of rows and items."""
        groups = defaultdict[Hashable, tuple[list[int], list[StoredItem]]](lambda: ([], []))
        for index, row in new_rows.items():
            groups[get_key(row.label, encode_metadata(row.metadata))][0].append(index)
        for item in filter(unpaired.__contains__, items):
            groups[get_key(item.label if has_labels else None, item.metadata)][1].append(item)
        for indices, candidates in groups.values():
            for item in candidates if is_safe(len(indices), len(candidates)) else ():
                if indices:
                    stored = json.loads(item.metadata)
                    best = max(indices, key=lambda i: _count_shared_values(new_rows[i], stored))
                    indices.remove(best)
                    unpaired.remove(item)
                    pairings.append((new_rows.pop(best), item))

    pair_groups(lambda label, metadata: (label, metadata), lambda *counts: True)
    # With fewer rows than items the table is partial, and nothing says which item a row updates.
    pair_groups(lambda label, _: label, lambda row_count, item_count: row_count >= item_count)
    came_from_directory = not any(item.label_is_explicit for item in unpaired)
    pair_groups(lambda *_: None, lambda rows, items: rows == items or came_from_directory)
    return pairings + [(row, None) for row in new_rows.values()]


def _count_shared_values(row: Entry, metadata: dict[str, Any]) -> int:
    return sum(metadata.get(key) == value for key, value in row.metadata.items())


def merge_label(entry: Entry, item: StoredItem | None, has_moved: bool) -> tuple[str | None, bool]:
    """Return the label to store, and whether it is explicit."""
    if item is None or entry.label_is_explicit:
        return entry.label, entry.label_is_explicit
    follows_directory = not item.label_is_explicit and (has_moved or item.label is None)
    return (follows_directory and entry.label) or item.label, item.label_is_explicit


def merge_metadata(entry: Entry, item: StoredItem | None) -> str:
    if item and not (entry.metadata or entry.cleared_keys):
        return item.metadata
    if (own := encode_metadata(entry.metadata)) == (item.metadata if item else own):
        return own
    replaced = set(map(fold_text, [*entry.metadata, *entry.cleared_keys]))
    stored = json.loads(item.metadata) if item else {}
    kept = {key: value for key, value in stored.items() if fold_text(key) not in replaced}
    return encode_metadata(kept | dict(entry.metadata))
