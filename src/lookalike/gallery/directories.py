"""Following a directory that was renamed or relinked, and finding its deleted files."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lookalike.core.exceptions import GalleryError
from lookalike.core.files import StrPath
from lookalike.gallery.entries import Entry, read_entries
from lookalike.gallery.file_tracking import MoveFinder, is_gone, is_online, list_identity_keys
from lookalike.gallery.pending import PendingImage
from lookalike.gallery.storage import Repository, StoredItem

MAX_UNCONFIRMED_REMOVALS = 20


class TrackedDirectory:
    """A directory as the user names it. Its targets are the real paths that it has had."""

    def __init__(self, repository: Repository, directory: StrPath) -> None:
        self._repository, self._name = repository, directory
        self._path = _encode_directory(os.path.abspath(directory))  # noqa: PTH100
        self._target = _encode_directory(Path(directory).resolve())

    def read_entries(self) -> Iterator[Entry]:
        """Where a table has chosen boxes in a file, yield those in place of the whole image."""
        items_by_path = defaultdict[bytes | None, list[StoredItem]](list)
        for item in self._repository.find_in_files_with_boxes():
            items_by_path[item.path].append(item)
        for entry in read_entries([self._name], None, None):
            sources = {item.source for item in items_by_path.get(entry.path, ()) if item.source}
            yield from [replace(entry, image=source) for source in sources] or [entry]

    def record_targets(self, images: Sequence[PendingImage], moves: MoveFinder) -> None:
        """Record the current target, and any former one that the new images have come from."""
        self._repository.tracking.record_directory(self._path, self._target)
        for target in self._infer_former_targets(images, moves):
            self._repository.tracking.record_directory(self._path, target)
            self._repository.tracking.record_directory(target, target)

    def relocate_items(self, images: Sequence[PendingImage]) -> None:
        """Point the items of former targets at the files of the same relative path."""
        repository = self._repository
        if not (former_items := self._list_former_items()):
            return
        new_images = {
            (image.path, image.box): image
            for image in images
            if image.path and not repository.find_by_path(image.path)
        }
        for relative_path, item in former_items:
            if image := new_images.get((self._target + relative_path, item.box)):
                repository.update_item(item, replace(item, path=image.path))
                image.has_moved = True

    def find_deleted_items(self, added_count: int, force: bool) -> list[StoredItem]:
        """Unless forced, refuse a loss that looks like a disk that is not mounted."""
        items = self._repository.find_under_directory(self._target)
        deleted = {item.id: item for item in items if item.path and is_gone(item.path)}
        is_mount_point = functools.cache(_looks_unmounted)
        offline_count = sum(
            is_mount_point(Path(os.fsdecode(item.path or b"")).parent) for item in deleted.values()
        )
        former = {item.id: item for _, item in self._list_former_items()}
        deleted |= former
        is_majority = len(deleted) > (len(items) + len(former) - added_count) / 2
        if (
            len(deleted) if is_majority else offline_count
        ) > MAX_UNCONFIRMED_REMOVALS and not force:
            raise GalleryError(
                f"{len(deleted)} files of {self._name} are gone, as if a part were not mounted, "
                "so none was removed. If they are meant to go, set `force`."
            )
        return list(deleted.values())

    def _list_former_items(self) -> list[tuple[bytes, StoredItem]]:
        """A target that is also known by another path keeps the files that it still has."""
        return [
            (item.path.removeprefix(target), item)
            for target, is_shared in self._repository.tracking.list_directory_targets(
                self._path
            ).items()
            if target != self._target
            for item in self._repository.find_under_directory(target)
            if item.path
            and not item.path.startswith(self._target)
            and (not is_shared or is_gone(item.path))
        ]

    def _infer_former_targets(
        self, images: Sequence[PendingImage], moves: MoveFinder
    ) -> list[bytes]:
        """A directory that is gone was renamed if one of its very files, or most, are here."""
        votes, renamed = Counter[bytes](), set[bytes]()
        for image in {image.hash: image for image in images}.values():
            if not (image.path and image.path.startswith(self._target)):
                continue
            relative_path = image.path[len(self._target) - 1 :]  # with its leading separator
            for item in moves.list_candidates(image.hash):
                if item.path and item.path.endswith(relative_path):
                    votes[target := item.path[: 1 - len(relative_path)]] += 1
                    if {*list_identity_keys(item.stamp)} & {*list_identity_keys(image.stamp)}:
                        renamed.add(target)
        return [
            target
            for target, count in votes.items()
            if not is_online(Path(os.fsdecode(target)))
            and (
                target in renamed or 2 * count > len(self._repository.find_under_directory(target))
            )
        ]


def _looks_unmounted(directory: Path) -> bool:
    """Unmounting leaves an empty directory or a broken link; deleting leaves neither."""
    remnant = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    return not is_online(remnant)


def _encode_directory(path: StrPath) -> bytes:
    return os.fsencode(Path(path, "_"))[:-1]
