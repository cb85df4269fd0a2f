"""Changing labels and metadata, so that a later `add` or `sync` keeps the change."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from lookalike.gallery.entries import Entry, encode_metadata
from lookalike.gallery.storage import Repository, StoredItem
from lookalike.gallery.storage.feeds import Edit, EditKey
from lookalike.gallery.storage.records import fold_text
from lookalike.gallery.storage.repository import ITEM_TABLES


def edit_items(
    repository: Repository, ids: Iterable[int], label: str | None, edit: Edit
) -> tuple[int, int]:
    """Edit these items, and all with `label`. Return the numbers found and changed."""
    ids, found_count, changed_count = list(ids), 0, 0
    edits = repository.feeds.read_edits()
    for table in ITEM_TABLES:
        chosen = repository.find_by_ids(ids, table)
        labelled = repository.find_by_label(label, table) if label else []
        for item in dict.fromkeys(chosen + labelled):
            edited = _apply_to_item(edit, item)
            repository.update_item(item, edited, table)
            found_count += table == "items"
            changed_count += table == "items" and edited != item
        keys = {("path", item.path) for item in chosen if item.path}
        keys |= {("path", item.path) for item in labelled if item.path} & edits.keys()
        if label and labelled:  # The source may call this product by an earlier label.
            keys |= {key for key, old in edits.items() if key[0] == "label" and old.label == label}
            own_key = "label", label.encode()
            keys |= {own_key} if edits.get(own_key, Edit(None, {})).label is None else set()
        for key in keys:
            repository.feeds.write_edit(key, _combine_edits(edits.get(key), edit))
    return found_count, changed_count


def apply_edits(entries: Iterable[Entry], edits: Mapping[EditKey, Edit]) -> Iterator[Entry]:
    for entry in entries:
        keys = (
            [("label", (entry.label or "").encode()), ("path", entry.path or b"")] if edits else []
        )
        for edit in filter(None, map(edits.get, keys)):
            entry = replace(
                entry,
                label=edit.label or entry.label,
                label_is_explicit=entry.label_is_explicit or bool(edit.label),
                metadata=_overlay_metadata(entry.metadata, edit.metadata),
                cleared_keys=(*entry.cleared_keys, *edit.metadata),
            )
        yield entry


def share_listed_metadata(repository: Repository) -> None:
    """A photo that was added by hand follows its product's price and title, so filters find it."""
    for id, listed_text, inherited_text in repository.feeds.list_unlisted_photos():
        (item,) = repository.find_by_ids([id])
        inherited = json.loads(inherited_text or "{}")
        own = {k: v for k, v in json.loads(item.metadata).items() if inherited.get(k) != v}
        metadata = encode_metadata(_overlay_metadata(json.loads(listed_text), own))
        repository.update_item(item, replace(item, metadata=metadata))
        repository.feeds.write_inherited(id, listed_text)


def _combine_edits(earlier: Edit | None, later: Edit) -> Edit:
    if earlier is None:
        return later
    replaced = set(map(fold_text, later.metadata))
    kept = {key: value for key, value in earlier.metadata.items() if fold_text(key) not in replaced}
    return Edit(later.label or earlier.label, kept | later.metadata)


def _apply_to_item(edit: Edit, item: StoredItem) -> StoredItem:
    metadata = encode_metadata(_overlay_metadata(json.loads(item.metadata), edit.metadata))
    if edit.label:
        return replace(item, label=edit.label, label_is_explicit=True, metadata=metadata)
    return replace(item, metadata=metadata)


def _overlay_metadata(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A key keeps its spelling in `base`, and None removes it."""
    merged, spellings = dict(base), {fold_text(key): key for key in base}
    for key, value in changes.items():
        merged.pop(spelling := spellings.get(fold_text(key), key), None)
        if value is not None:
            merged[spelling] = value
    return merged
