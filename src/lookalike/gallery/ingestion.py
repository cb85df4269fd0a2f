"""Bringing a gallery in line with a list of entries, embedding only what is new."""

import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.exceptions import DataError, ImageError
from lookalike.core.parallel import SkipLog, map_images
from lookalike.core.progress import track_progress
from lookalike.distributed import stream_encoded
from lookalike.gallery.binding import begin_write
from lookalike.gallery.entries import Entry
from lookalike.gallery.exclusions import compute_content_digests, compute_file_digests
from lookalike.gallery.file_tracking import MoveFinder, is_unmodified, read_stamp
from lookalike.gallery.pending import ImageData, PendingImage, group_entries, prepare_image
from lookalike.gallery.reconciliation import merge_label, merge_metadata, pair_entries
from lookalike.gallery.results import Changes, PlannedChange
from lookalike.gallery.storage import Repository, StoredItem
from lookalike.gallery.storage.repository import ITEM_TABLES, ItemTable
from lookalike.images import (
    ImageSource,
    compute_content_hash,
    get_source_name,
)
from lookalike.models import Model
from lookalike.models.views import warn_about_multiple_faces
from lookalike.runtimes import Outputs

log = logging.getLogger(__name__)

COMMIT_BATCH_SIZE = 128  # images; a kill loses at most this much work
FIRST_DOWNLOAD_BATCH_SIZE, MAX_DOWNLOAD_BATCH_SIZE = 8, 96


@dataclass(frozen=True)
class IngestionOptions:
    honour_exclusions: bool = False  # as only `sync` does
    allow_private: bool = False
    dry_run: bool = False
    ray: str | None = None


class Ingestion:
    """One run of `add` or `sync`: `scan`, then `apply`."""

    def __init__(self, repository: Repository, model: Model, options: IngestionOptions) -> None:
        self._repository, self._model, self._options = repository, model, options
        self.moves, self.failed_entries = MoveFinder(repository), list[Entry]()
        self._counts, self._added_ids, self._skipped = Counter[str](), list[int](), SkipLog()
        self._planned, self._warnings, self._restored_count = list[PlannedChange](), list[str](), 0
        self._ids_by_entry = defaultdict[int, list[int]](list)  # by the identity of the entry
        self._reusable: dict[tuple[bytes | None, str | None], StoredItem] = {}

    def offer_for_reuse(self, items: Iterable[StoredItem]) -> None:
        """An image with the content and label of one of these takes its place, unembedded."""
        self._reusable = {(item.hash, item.label): item for item in items if not item.box}

    def list_ids(self, entries: Iterable[Entry]) -> set[int]:
        """Return the items that these entries have become, or already were."""
        return {item_id for entry in entries for item_id in self._ids_by_entry.get(id(entry), ())}

    def scan(self, entries: Iterable[Entry]) -> list[PendingImage]:
        """Return the images that may not be stored exactly as given. Files have their hashes."""
        images = [i for i in group_entries(entries) if i.is_remote or not self._is_current(i)]
        unknown = [image for image in images if not (image.hash or image.is_remote)]

        def skip_image(index: int, error: ImageError) -> None:
            self._skip(unknown[index], error)

        sources = [image.source for image in unknown]
        for index, digest in map_images(compute_content_hash, sources, skip_image):
            unknown[index].hash = digest
        return [image for image in images if image.hash or image.is_remote]

    def apply(self, images: Sequence[PendingImage]) -> Changes:
        self._store_all([image for image in images if not image.is_remote], self._options.ray)
        if remote_images := [image for image in images if image.is_remote]:
            self._download_and_store(remote_images)
        if self._skipped.messages and not self._counts.total():
            raise DataError(f"Nothing was added. {self._skipped.messages[0]}")
        if self._restored_count and not self._options.dry_run:
            log.info("%d files are back, with their earlier ids.", self._restored_count)
        if excluded_count := self._counts["excluded"]:
            log.info("Left out %d files that you removed. To undo that, add them.", excluded_count)
        ids, skipped = () if self._options.dry_run else self._added_ids, self._skipped.messages
        return Changes(
            **self._counts,
            ids=tuple(ids),
            skipped=tuple(skipped),
            planned=tuple(self._planned),
            warnings=tuple(self._warnings),
        )

    def _store_all(self, images: Sequence[PendingImage], ray: str | None = None) -> None:
        new_by_hash = defaultdict[bytes, list[PendingImage]](list)
        for batch in batched(images, 8 * COMMIT_BATCH_SIZE, strict=False):
            with begin_write(self._repository, self._model):
                for image in batch:
                    if self._is_excluded_or_moved(image):
                        self._counts["excluded"] += 1
                    elif not self._store(image):
                        new_by_hash[image.hash].append(image)
        self._embed_and_store(list(new_by_hash.values()), ray)

    def _download_and_store(self, images: list[PendingImage]) -> None:
        """The next images are downloaded while a batch is embedded. The first ones are small."""
        from lookalike.gallery.remote_images import assume_content, download_images

        requests = [(image, next(iter(self._find_items(image)), None)) for image in images]
        if self._options.dry_run:
            labels = {label for _, label in self._reusable}  # Their new URLs may be old images.
            new = [i for i, item in requests if not item and i.entries[0].label not in labels]
            self._store_all(list(map(assume_content, new)))
            requests = [(image, item) for image, item in requests if not image.hash]
        batch, batch_size = list[PendingImage](), FIRST_DOWNLOAD_BATCH_SIZE
        with closing(download_images(requests, self._options.allow_private)) as downloads:
            tracked = track_progress(downloads, len(requests), "Downloading")
            for number, (image, error) in enumerate(tracked, 1):
                if error:
                    self._skip(image, error)
                if image.hash and (error or image.content or not self._is_stored(image)):
                    batch.append(image)  # A dead URL keeps its item, whose price may change.
                if len(batch) >= batch_size or number == len(requests):
                    self._store_all(batch)
                    while batch:
                        batch.pop().content = None
                    batch_size = min(3 * batch_size, MAX_DOWNLOAD_BATCH_SIZE)

    def _skip(self, image: PendingImage, error: ImageError) -> None:
        self._skipped(0, error)
        self.failed_entries += image.entries

    def _is_current(self, image: PendingImage) -> bool:
        """A file whose size and times are as stored is not read."""
        image.stamp, items = read_stamp(image.path), self._find_items(image) if image.path else []
        if not items or not all(is_unmodified(image.stamp, item.stamp) for item in items):
            return False
        image.hash = items[0].hash or b""
        return self._is_stored(image, items)

    def _is_stored(self, image: PendingImage, items: list[StoredItem] | None = None) -> bool:
        pairings = pair_entries(image.entries, items or self._find_items(image))
        if not all(item and self._merge(image, entry, item) == item for entry, item in pairings):
            return False
        self._counts["unchanged"] += max(len(pairings), len(image.entries))
        for entry, item in pairings:
            self._record_id(entry, item.id if item else None)
        return True

    def _record_id(self, entry: Entry, item_id: int | None) -> None:
        if entry.is_row and item_id is not None:
            self._ids_by_entry[id(entry)].append(item_id)

    def _count(self, action: str, item: StoredItem) -> None:
        self._counts[action] += 1
        if self._options.dry_run and action != "unchanged":
            self._planned.append(PlannedChange.describe(action, item.label, item.path))

    def _find_items(self, image: PendingImage, table: ItemTable = "items") -> list[StoredItem]:
        if image.path:
            items = self._repository.find_by_path(image.path, table)
            return [item for item in items if item.box == image.box]
        label = image.entries[0].label
        return self._repository.find_uploads(image.hash, label) if table == "items" else []

    def _is_excluded_or_moved(self, image: PendingImage) -> bool:
        """For a file at a new path, follow its move if any; return whether it is excluded."""
        repository, entry = self._repository, image.entries[0]
        if not image.path or self._find_items(image) or self._find_items(image, "missing_items"):
            return False
        at_path = compute_file_digests(image.path, image.hash)
        anywhere = compute_content_digests(image.hash, entry.label)
        if self._options.honour_exclusions and repository.tracking.is_excluded(at_path):
            return True
        label = entry.label if entry.label_is_explicit else None
        if item := self._reusable.pop((image.hash, entry.label), None):
            image.has_moved = True
            repository.update_item(item, replace(item, path=image.path))
        elif not image.is_remote and (
            old_path := self.moves.claim_previous_path(image.path, image.hash, image.stamp, label)
        ):
            image.has_moved = True
            for table in ITEM_TABLES:
                for item in self._find_items(replace(image, path=old_path), table):
                    repository.update_item(item, replace(item, path=image.path), table)
        elif self._options.honour_exclusions:
            return repository.tracking.is_excluded(anywhere)
        else:
            repository.tracking.set_excluded([*at_path, *anywhere], False)
        return False

    def _embed_and_store(self, groups: list[list[PendingImage]], ray: str | None) -> None:
        """Each group has one content, which is embedded once."""

        def skip_group(index: int, error: ImageError) -> None:
            first, *copies = groups[index]
            self._skip(first, error)
            for copy in copies:
                names = get_source_name(copy.source), get_source_name(first.source)
                self._skip(
                    copy, ImageError("{} is a copy of {}, and as unreadable.".format(*names))
                )

        sources, group_photos = [group[0].source for group in groups], []
        prepare = functools.partial(prepare_image, with_features=self._model.verifies_hits)
        results: Iterable[tuple[int, Outputs, ImageData]]
        if self._options.dry_run:
            placeholder = {"vectors": np.zeros((1, 1), np.float32)}, ImageData(b"", 0, "", None)
            results = ((index, *placeholder) for index in range(len(groups)))
        else:
            results = stream_encoded(self._model, prepare, sources, skip_group, ray)
        for batch in batched(results, COMMIT_BATCH_SIZE, strict=False):
            with begin_write(self._repository, self._model):
                for index, outputs, data in batch:
                    for image in groups[index]:
                        self._store(image, (outputs["vectors"][0], data))
                    group_photos += [get_source_name(sources[index])] * (data.face_count > 1)
                    if data.face_count:
                        self._note_poor_face(sources[index], outputs["vectors"], data)
        warn_about_multiple_faces(group_photos)

    def _note_poor_face(self, source: ImageSource, vectors: Vectors, data: ImageData) -> None:
        if problem := self._model.face_assessor.assess(vectors, data.face_problem).problem:
            name = get_source_name(source)
            self._warnings.append(f"The face in {name} is {problem}, and may never be matched.")
            log.warning("%s", self._warnings[-1])

    def _store(
        self, image: PendingImage, embedded: tuple[Vectors, ImageData] | None = None
    ) -> bool:
        """Write the image's items. Return False, with nothing written, if that needs `embedded`.

        The items are read again here, as another process may have added them meanwhile.
        """
        repository, present = self._repository, self._find_items(image)
        missing = self._find_items(image, "missing_items")
        pairings = pair_entries(image.entries, present + missing)
        present_ids = {item.id for item in present}
        # An item that no row continues must still follow a change of its file.
        paired_ids = {item.id for _, item in pairings if item}
        outdated = [i for i in present if i.id not in paired_ids and i.hash != image.hash]
        pairings += [(Entry(image.entries[0].image, None, False, {}), item) for item in outdated]

        def has_vector(item: StoredItem | None) -> bool:
            return item is not None and item.id in present_ids and item.hash == image.hash

        if embedded is None and not all(has_vector(item) for _, item in pairings):
            return False
        for entry, item in pairings:
            merged = self._merge(image, entry, item)
            if item and has_vector(item):
                repository.update_item(item, merged)
                is_same = (item.label, item.metadata) == (merged.label, merged.metadata)
                self._count(
                    "moved" if image.has_moved else "unchanged" if is_same else "updated", merged
                )
                self._record_id(entry, item.id)
                continue
            assert embedded
            is_present = item is not None and item.id in present_ids
            if item and item.hash != image.hash:  # An id always stands for one image.
                merged = replace(merged, id=None)
                repository.delete_items([item])
                repository.forget_missing([item])
            self._restored_count += merged.id is not None
            (vector, data), original = embedded, image.encode_original()
            self._added_ids.append(repository.insert_item(merged, vector, data.thumbnail, original))
            if data.features:
                repository.features.write_features(self._added_ids[-1], data.features)
            self._count("updated" if is_present else "added", merged)
            self._record_id(entry, self._added_ids[-1])
        return True

    @staticmethod
    def _merge(image: PendingImage, entry: Entry, item: StoredItem | None) -> StoredItem:
        label, is_explicit = merge_label(entry, item, image.has_moved)
        metadata = merge_metadata(entry, item)
        id = item.id if item else None
        return StoredItem(
            id, label, image.path, image.box, metadata, image.hash, image.stamp, is_explicit
        )
