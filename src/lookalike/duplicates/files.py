"""The duplicates among a user's files."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from lookalike.core.arrays import PixelBox
from lookalike.core.exceptions import DataError
from lookalike.core.parallel import SkipLog
from lookalike.duplicates.grouping import IndexGroup, find_index_groups
from lookalike.duplicates.verification import DuplicateKind
from lookalike.images import Images, ImageSource, expand_sources, get_source_name


@dataclass(frozen=True)
class Duplicate:
    """How one image relates to the one to keep."""

    path: str
    kind: DuplicateKind
    reason: str
    regions: list[PixelBox]  # where it differs, in its own pixels


@dataclass(frozen=True)
class DuplicateGroup:
    paths: list[str]  # The first is the one to keep.
    kind: DuplicateKind  # the weakest among `duplicates`
    keep: str
    duplicates: list[Duplicate]
    sources: list[ImageSource] = field(repr=False, compare=False)

    @classmethod
    def from_indices(cls, group: IndexGroup, sources: Sequence[ImageSource]) -> Self:
        names = [get_source_name(sources[index]) for index in group.indices]
        duplicates = [
            Duplicate(name, relation.kind, relation.reason, list(relation.regions))
            for name, relation in zip(names[1:], group.relations.values(), strict=True)
        ]
        return cls(names, group.kind, names[0], duplicates, [sources[i] for i in group.indices])


def find_duplicates(images: Images, *, against: Images | None = None) -> list[DuplicateGroup]:
    """Group the images that are one picture. Nothing is deleted.

    Args:
        images: An image or a directory, or an iterable of these.
        against: Another collection. Each group is then one of `images`, with its duplicates there.
    """
    seen: set[Hashable] = set()
    own = _list_distinct_files(images, seen)
    sources = own + ([] if against is None else _list_distinct_files(against, seen))
    skipped = SkipLog()
    groups = find_index_groups(sources, skipped, None if against is None else len(own))
    if sources and len(skipped.messages) == len(sources):
        raise DataError(f"None of the images can be read. {skipped.messages[0]}")
    return [DuplicateGroup.from_indices(group, sources) for group in groups]


def _list_distinct_files(images: Images, seen: set[Hashable]) -> list[ImageSource]:
    """A file that several paths lead to is no duplicate: deleting one could lose it."""
    sources, kept = expand_sources(images), []
    for index in sorted(range(len(sources)), key=lambda index: _is_behind_link(sources[index])):
        identity: Hashable = object()
        if isinstance(source := sources[index], str | os.PathLike):
            if not os.path.lexists(source):
                raise DataError(f"{source} does not exist. Check the path.")
            status = Path(source).stat() if Path(source).exists() else None
            identity = (
                (status.st_dev, status.st_ino)
                if status and status.st_ino
                else os.path.realpath(source)
            )
        if identity not in seen:
            seen.add(identity)
            kept.append(index)
    return [sources[index] for index in sorted(kept)]


def _is_behind_link(source: ImageSource) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and os.path.realpath(source) != os.path.abspath(source)  # type: ignore[arg-type]  # noqa: PTH100
