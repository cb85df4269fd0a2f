"""A gallery, with the methods that change it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import StrPath
from lookalike.gallery.binding import (
    begin_write,
    describe_binding,
    is_bound_to,
)
from lookalike.gallery.editing import edit_items, share_listed_metadata
from lookalike.gallery.entries import encode_metadata, normalize_label, read_entries
from lookalike.gallery.ingestion import IngestionOptions
from lookalike.gallery.maintenance import refresh_derived_state
from lookalike.gallery.query_calibration import calibrate_on_queries
from lookalike.gallery.reader import GalleryReader
from lookalike.gallery.removal import ItemKey, Removal, parse_item_keys, remove_items, restore_items
from lookalike.gallery.results import Changes, QueryRates
from lookalike.gallery.storage.feeds import Edit
from lookalike.gallery.storage.repository import BLOCK_ROWS
from lookalike.gallery.updates import Update
from lookalike.gallery.upgrade import upgrade_vectors
from lookalike.gallery.words import refresh_text_vectors
from lookalike.images import Images
from lookalike.images.discovery import split_sources
from lookalike.models import Model, load
from lookalike.scoring.calibration import DEFAULT_FALSE_ACCEPT, validate_false_accept
from lookalike.scoring.open_set import SearchThresholds


class Gallery(GalleryReader):
    """Known images, bound to the model that embedded them. Threads and processes may share one.

    Args:
        path: The gallery's file.
        model: A model, or what `load` takes. With one, a missing gallery is created. Without one,
            the gallery finds its own.
        device: As for `load`.
    """

    def add(
        self,
        images: Images,
        *,
        label: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        columns: Mapping[str, str] | None = None,
        allow_private: bool = False,
        ray: str | None = None,
    ) -> Changes:
        """Add images. What the gallery already has is updated, and not embedded again.

        Args:
            images: An image, a directory, a table or a shop's export, or an iterable of these.
            label: The label of all of them; by default, that of each row or subdirectory.
            metadata: JSON values for all of them. Other keys keep their stored values.
            columns: A table's heading for "label", "image", "title", "price" or "status".
            allow_private: Let a table's URLs reach loopback, link-local and private addresses.
            ray: The address of a Ray cluster to embed files on, or "local".
        """
        options = IngestionOptions(allow_private=allow_private, ray=ray)
        sources = split_sources(images, self.model.preprocess.grey)
        return Update(self._repository, self.model, options, columns).add(sources, label, metadata)

    def add_vectors(
        self,
        vectors: ArrayLike,
        *,
        labels: Sequence[Any] | None = None,
        metadata: Sequence[Mapping[str, Any] | None] | None = None,
    ) -> Changes:
        """Add vectors that came from this gallery's model: all of them, or none.

        Args:
            vectors: An array of shape (count, dimensions).
            labels: One for each vector.
            metadata: One dictionary of JSON values for each vector.
        """
        model, rows, ids = self.model, np.atleast_2d(np.asarray(vectors, np.float32)), list[int]()
        labels, metadata = ([None] * len(rows) if v is None else v for v in (labels, metadata))
        if not len(rows) == len(labels) == len(metadata):
            raise DataError(f"There are {len(rows)} vectors. Give as many labels and metadata.")
        with begin_write(self._repository, model):
            for block in (slice(i, i + BLOCK_ROWS) for i in range(0, len(rows), BLOCK_ROWS)):
                details = zip(
                    map(normalize_label, labels[block]),
                    map(encode_metadata, metadata[block]),
                    strict=True,
                )
                ids += self._repository.insert_vectors(model.validate_vectors(rows[block]), details)
        self._refresh_derived_state()
        return Changes(added=len(rows), ids=tuple(ids))

    def sync(
        self,
        folder: StrPath,
        *,
        force: bool = False,
        dry_run: bool = False,
        columns: Mapping[str, str] | None = None,
        allow_private: bool = False,
    ) -> Changes:
        """Follow a directory or a table: add, update and remove. Other items are left alone.

        An image that returns gets its id, label and metadata back.

        Args:
            folder: The directory, or the table.
            force: Remove items even if a disk seems not to be mounted, or the table cut off.
            dry_run: Change nothing, and list what would change in the result's `planned`.
            columns: As for `add`.
            allow_private: As for `add`.
        """
        options = IngestionOptions(True, allow_private, dry_run)
        return Update(self._repository, self.model, options, columns).sync(folder, force)

    def edit(
        self,
        items: ItemKey | Iterable[ItemKey] = (),
        *,
        label: str | None = None,
        new_label: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Changes:
        """Change labels and metadata. A later `sync` keeps the change.

        Args:
            items: Ids or paths.
            label: Also edit every item with this label, and the product's future images.
            new_label: The label that they get.
            metadata: JSON values to set. None removes a key.
        """
        edit = Edit(normalize_label(new_label), json.loads(encode_metadata(metadata)))
        if not (edit.label or edit.metadata):
            raise SettingError("There is nothing to change. Give `new_label` or `metadata`.")
        model, repository, (ids, paths) = self.model, self._repository, parse_item_keys(items)
        with begin_write(repository, model):
            ids += [item.id for path in paths for item in repository.find_by_path(path) if item.id]
            found_count, changed_count = edit_items(repository, ids, normalize_label(label), edit)
            share_listed_metadata(repository)
        refresh_text_vectors(repository, model)
        self._refresh_derived_state()
        return Changes(updated=changed_count, unchanged=found_count - changed_count)

    def remove(
        self, items: ItemKey | Iterable[ItemKey] = (), *, label: str | None = None
    ) -> Changes:
        """Remove items and wipe them from the files. `sync` will not bring them back; `add` will.

        Args:
            items: Ids or paths.
            label: Also remove every item with this label.
        """
        removal = remove_items(self._repository, items, normalize_label(label))
        self._refresh_derived_state()
        return removal.changes

    def remove_reversibly(
        self, items: ItemKey | Iterable[ItemKey] = (), *, label: str | None = None
    ) -> Removal:
        """As `remove`, but the result holds a copy of the items in memory, for `restore`."""
        removal = remove_items(self._repository, items, normalize_label(label), is_reversible=True)
        self._refresh_derived_state()
        return removal

    def restore(self, removal: Removal) -> Changes:
        """Undo a removal. The items get their ids, metadata and edits back.

        Args:
            removal: What `remove_reversibly` returned for this gallery.
        """
        changes = restore_items(self._repository, removal)
        self._refresh_derived_state()
        return changes

    def calibrate(self, false_match: float = DEFAULT_FALSE_ACCEPT) -> SearchThresholds | None:
        """Fit the thresholds again, to the gallery's own items.

        Args:
            false_match: The fraction of queries for absent things that may get `match`.
        """
        validate_false_accept(false_match, "false_match")
        with self._repository.transaction(write=True):
            self._repository.write_settings(
                false_match=false_match, fitted_at=None, thresholds=None, query_thresholds=None
            )
        self._refresh_derived_state()
        return self.thresholds

    def calibrate_on_queries(
        self, queries: Images, false_match: float = DEFAULT_FALSE_ACCEPT
    ) -> QueryRates:
        """Fit the thresholds to new, labelled images of the kind that will be searched for.

        Args:
            queries: A directory with a subdirectory for each label, or a table.
            false_match: As for `calibrate`.
        """
        validate_false_accept(false_match, "false_match")
        model, repository = self.model, self._repository
        entries = list(read_entries(split_sources(queries, model.preprocess.grey), None, None))
        thresholds, rates = calibrate_on_queries(repository, model, entries, false_match)
        with begin_write(self._repository, model):
            repository.write_settings(
                false_match=false_match, query_thresholds=thresholds.model_dump()
            )
        self._refresh_derived_state()
        return rates

    def upgrade(self, model: StrPath | Model) -> Changes:
        """Move to another model. Until the last step, search continues with the current one.

        Args:
            model: A model, or what `load` takes.
        """
        model, repository = load(model, self._device), self._repository
        is_new = not is_bound_to(repository.read_settings(), model)
        updated_count = upgrade_vectors(repository, model) if is_new else 0
        with begin_write(self._repository, model):
            repository.write_settings(**describe_binding(model, self.path))
        self._required_model, self._model = self._required_model and model, model
        refresh_text_vectors(repository, model)
        self._refresh_derived_state()
        return Changes(updated=updated_count, unchanged=len(self) - updated_count)

    def _refresh_derived_state(self) -> None:
        refresh_derived_state(self._repository, lambda: self.model)
