"""The duplicates among a gallery's items."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lookalike.core.exceptions import ImageError
from lookalike.core.parallel import SkipLog
from lookalike.duplicates import DuplicateGroup, IndexGroup, find_index_groups
from lookalike.duplicates.verification import IDENTICAL, Relation
from lookalike.gallery.results import Item
from lookalike.gallery.storage import Repository
from lookalike.images import ImageSource, Upload, compute_content_hash

ONLY_THUMBNAIL = Relation("edited", "A file is gone or has changed, so only thumbnails agree.")


class ItemGroup(list[Item]):
    """The items of one picture. The first is the one to keep, and `details` relates the others."""

    def __init__(self, items: Iterable[Item], details: DuplicateGroup) -> None:
        super().__init__(items)
        self.details, self.kind = details, details.kind


class _ItemImages(Sequence[ImageSource]):
    """Each is read when it is needed, as the stored ones would not all fit in memory."""

    def __init__(self, repository: Repository, items: list[Item]) -> None:
        self._repository, self._items, self.thumbnail_indices = repository, items, set[int]()
        self._files: dict[int, ImageSource | None] = {}

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        item, repository = self._items[index], self._repository
        if index not in self._files:
            self._files[index] = self._find_file(item.id)
        if file := self._files[index]:
            return file
        if not (content := repository.get_original(item.id)):
            self.thumbnail_indices.add(index)
        content = content or repository.get_thumbnail(item.id) or b""
        return Upload(content, item.path or f"<item {item.id}>")

    def _find_file(self, id: int) -> ImageSource | None:
        source, digest = self._repository.get_file(id)
        try:
            return source if source and compute_content_hash(source) == digest else None
        except ImageError:
            return None


def find_item_duplicates(repository: Repository) -> list[ItemGroup]:
    """Items that were added as vectors are duplicates only if those are equal."""
    with repository.transaction():
        pictured = repository.get_items(ids := repository.list_ids(pictured_only=True))
        by_vector, with_images = defaultdict[bytes, list[int]](list), set(ids.tolist())
        for block_ids, vectors in repository.iterate_vectors():
            for id, vector in zip(block_ids.tolist(), vectors, strict=True):
                if id not in with_images:
                    by_vector[compute_content_hash(vector.tobytes())].append(id)
        equal = [repository.get_items(group) for group in by_vector.values() if len(group) > 1]
    images, groups = _ItemImages(repository, pictured), []
    for group in find_index_groups(images, SkipLog()):
        relations = {
            index: ONLY_THUMBNAIL
            if {index, group.keep} & images.thumbnail_indices and relation.kind != "edited"
            else relation
            for index, relation in group.relations.items()
        }
        details = DuplicateGroup.from_indices(replace(group, relations=relations), images)
        groups.append(ItemGroup([pictured[index] for index in group.indices], details))
    for items in equal:
        group = IndexGroup(0, dict.fromkeys(range(1, len(items)), IDENTICAL))
        names = [Upload(b"", f"<item {item.id}>") for item in items]
        groups.append(ItemGroup(items, DuplicateGroup.from_indices(group, names)))
    return groups
