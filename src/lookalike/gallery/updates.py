"""`add` and `sync`: from directories, tables and images to the changes in a gallery."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import DataError, GalleryError
from lookalike.core.files import StrPath
from lookalike.datasets import Catalogue
from lookalike.datasets.tables import is_table
from lookalike.gallery.binding import begin_write
from lookalike.gallery.directories import TrackedDirectory
from lookalike.gallery.editing import apply_edits, share_listed_metadata
from lookalike.gallery.entries import Entry, normalize_label, read_entries, read_listings
from lookalike.gallery.feeds import TrackedTable
from lookalike.gallery.ingestion import Ingestion, IngestionOptions
from lookalike.gallery.maintenance import refresh_derived_state
from lookalike.gallery.results import Changes, PlannedChange
from lookalike.gallery.storage import Repository, StoredItem
from lookalike.gallery.words import refresh_text_vectors
from lookalike.models import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Update:
    """One run. A dry run does the same work in a transaction that is rolled back."""

    repository: Repository
    model: Model
    options: IngestionOptions
    columns: Mapping[str, str] | None = None

    def add(
        self, sources: list[Any], label: str | None, metadata: Mapping[str, Any] | None
    ) -> Changes:
        repository, others = self.repository, [s for s in sources if not is_table(s)]
        catalogues = [
            Catalogue(Path(source), self.columns) for source in sources if is_table(source)
        ]
        directories = [
            TrackedDirectory(repository, source)
            for source in others
            if isinstance(source, str | os.PathLike) and Path(source).is_dir()
        ]
        with self._ingest() as ingestion:
            edits = {} if label else repository.feeds.read_edits()
            rows = [list(apply_edits(read_listings(c, label, metadata), edits)) for c in catalogues]
            tables = [
                TrackedTable(repository, *pair, is_whole=False)
                for pair in zip(catalogues, rows, strict=True)
            ]
            pending = ingestion.scan(
                chain(apply_edits(read_entries(others, label, metadata), edits), *rows)
            )
            for directory in directories:
                with repository.transaction(write=True):
                    directory.record_targets(pending, ingestion.moves)
            changes = ingestion.apply(pending)
            with repository.transaction(write=True):
                for table, entries in zip(tables, rows, strict=True):
                    table.record(ingestion.list_ids(entries))
        return replace(changes, unpublished=sum(len(c.unpublished_labels) for c in catalogues))

    def sync(self, source: StrPath, force: bool) -> Changes:
        if Path(source).is_dir():
            return self._sync_directory(source, force)
        if is_table(source) and Path(source).exists():
            return self._sync_table(Catalogue(Path(source), self.columns), force)
        raise DataError(
            f"{source} is not a directory or a table. Is it mounted? Nothing was changed."
        )

    def _sync_directory(self, path: StrPath, force: bool) -> Changes:
        repository = self.repository
        directory = TrackedDirectory(repository, path)
        with self._ingest() as ingestion:
            pending = ingestion.scan(
                apply_edits(directory.read_entries(), repository.feeds.read_edits())
            )
            with repository.transaction(write=True):
                directory.record_targets(pending, ingestion.moves)
                directory.relocate_items(pending)
            changes = ingestion.apply(pending)
            return self._remove(directory.find_deleted_items(changes.added, force), changes)

    def _sync_table(self, catalogue: Catalogue, force: bool) -> Changes:
        repository = self.repository
        with self._ingest() as ingestion:
            edits = repository.feeds.read_edits()
            entries = list(apply_edits(read_listings(catalogue, None, None), edits))
            table = TrackedTable(repository, catalogue, entries, is_whole=True)
            if not force:
                drafts = (
                    Entry(b"", normalize_label(n), True, {}) for n in catalogue.unpublished_labels
                )
                table.require_complete({entry.label for entry in apply_edits(drafts, edits)})
            ingestion.offer_for_reuse(table.list_unlisted_items())
            changes = ingestion.apply(ingestion.scan(entries))
            changes = replace(changes, unpublished=len(catalogue.unpublished_labels))
            with repository.transaction(write=True):
                table.record(listed_ids := ingestion.list_ids(entries))
            if 2 * len(ingestion.failed_entries) > max(len(entries), 2) and not force:
                log.warning("Most images cannot be read, as in an outage, so nothing was removed.")
                return changes
            return self._remove(
                table.find_delisted_items(listed_ids, ingestion.failed_entries), changes
            )

    def _remove(self, items: list[StoredItem], changes: Changes) -> Changes:
        with self.repository.transaction(write=True):
            removed_count = self.repository.delete_items(items, keep_as_missing=True)
            self.repository.tracking.prune_directories()
        planned = [
            PlannedChange.describe("removed", i.label, i.path)
            for i in items
            if self.options.dry_run
        ]
        return replace(changes, removed=removed_count, planned=(*changes.planned, *planned))

    @contextmanager
    def _ingest(self) -> Iterator[Ingestion]:
        repository, model = self.repository, self.model
        with repository.rehearse() if self.options.dry_run else nullcontext():
            with begin_write(repository, model):  # This migrates an older format.
                pass
            try:
                yield Ingestion(repository, model, self.options)
            except GalleryError:
                if not self.options.dry_run:
                    with suppress(GalleryError):  # The batches before the error are committed.
                        refresh_derived_state(repository, lambda: model)
                raise
        if not self.options.dry_run:
            with repository.transaction(write=True):
                share_listed_metadata(repository)
            refresh_text_vectors(repository, model)
            refresh_derived_state(repository, lambda: model)
