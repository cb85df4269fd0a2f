"""The index file of a large gallery, which is derived from the database.

It only proposes candidates. Their stored vectors decide the order, so a stale one is never wrong.
"""

import glob
import logging
import os
import secrets
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from lookalike.core.exceptions import GalleryError
from lookalike.gallery.storage import Repository, Settings
from lookalike.gallery.storage.repository import BLOCK_ROWS
from lookalike.indexes import IvfIndex

log = logging.getLogger(__name__)

MIN_INDEXED_ITEMS = 50_000  # Below this, exact search takes a few milliseconds.
MAX_UNINDEXED_ITEMS = 10_000  # newer ones, which are searched exactly
TUNING_QUERY_COUNT = 300


class IndexState(BaseModel, frozen=True, extra="forbid"):
    """The names are stored keys."""

    token: str  # in the file's name; it ends with the file's size, to detect a truncated copy
    last_id: int
    removed: int  # the gallery's totals when it was written
    restored: int = 0
    trained_on: int
    probes: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self | None:
        return cls(**settings.index) if settings.index else None

    def get_path(self, gallery_path: Path) -> Path:
        return gallery_path.with_name(f"{gallery_path.name}-index-{self.token}")

    def has_complete_file(self, gallery_path: Path) -> bool:
        path = self.get_path(gallery_path)
        return path.is_file() and self.token.endswith(f"-{path.stat().st_size}")

    def read_index(self, gallery_path: Path, memory_map: bool) -> IvfIndex | None:
        if not self.has_complete_file(gallery_path):
            return None
        return IvfIndex.read(self.get_path(gallery_path), self.probes, memory_map)


def refresh_index(repository: Repository) -> None:
    """Update the index if that is due, and delete the files that it replaces."""
    path = repository.path
    with repository.transaction():
        settings = repository.read_settings()
        state = current = IndexState.from_settings(settings)
        # faiss has no inverted lists for the L1 distance.
        if settings.item_count < MIN_INDEXED_ITEMS or settings.distance == "weighted-l1":
            current = None
        elif not (
            state
            and (state.removed, state.restored) == (settings.removed, settings.restored)
            and settings.last_id - state.last_id <= MAX_UNINDEXED_ITEMS
            and state.has_complete_file(path)
        ):
            current = _rebuild_index(repository, settings, state)
    if current != state:
        with repository.transaction(write=True):
            if repository.read_settings().fingerprint == settings.fingerprint:
                repository.write_settings(index=current and current.model_dump())
    for index_path in path.parent.glob(f"{glob.escape(path.name)}-index-*"):
        if not current or index_path != current.get_path(path):
            index_path.unlink(missing_ok=True)


def _rebuild_index(
    repository: Repository, settings: Settings, state: IndexState | None
) -> IndexState:
    item_count = settings.item_count
    log.info("Updating the index of %d items.", item_count)
    ids, rng = repository.list_ids(), np.random.default_rng(0)
    if (
        state
        and item_count < 4 * state.trained_on
        and (index := state.read_index(repository.path, memory_map=False))
    ):
        trained_on, indexed_ids = state.trained_on, index.list_ids()
        index.remove(np.setdiff1d(indexed_ids, ids, assume_unique=True))
        for new_ids in batched(np.setdiff1d(ids, indexed_ids).tolist(), BLOCK_ROWS, strict=False):
            index.add(*repository.get_vectors(new_ids))
    else:
        trained_on, list_count = item_count, round(item_count**0.5)
        sample_ids = rng.choice(ids, min(40 * list_count, item_count), replace=False)
        index = IvfIndex.train(repository.get_vectors(sample_ids)[1], list_count)
        for block in repository.iterate_vectors():
            index.add(*block)
    query_ids = rng.choice(ids, TUNING_QUERY_COUNT)
    index.tune_probe_count(query_ids, repository.iterate_vectors(), repository.get_vectors)
    temporary_path = _write_index(index, repository.path)
    state = IndexState(
        token=f"{secrets.token_hex(4)}-{temporary_path.stat().st_size}",
        last_id=settings.last_id,
        removed=settings.removed,
        restored=settings.restored,
        trained_on=trained_on,
        probes=index.probe_count,
    )
    temporary_path.replace(state.get_path(repository.path))
    return state


def _write_index(index: IvfIndex, gallery_path: Path) -> Path:
    # It is named like an index, so that the next refresh deletes what a kill leaves.
    path = gallery_path.with_name(f"{gallery_path.name}-index-building")
    try:
        with path.open("wb") as file:
            index.write(file)
            file.flush()
            os.fsync(file.fileno())
    except (OSError, RuntimeError) as error:
        path.unlink(missing_ok=True)
        raise GalleryError(
            f"The index of {gallery_path} cannot be written. Free some disk space and run the "
            "command again; the items are safe."
        ) from error
    return path
