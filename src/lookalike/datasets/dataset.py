"""Images, and what is known about which of them are the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Indices
from lookalike.core.exceptions import DataError
from lookalike.images import ImageSource
from lookalike.scoring import Pairs, enumerate_pairs, find_connected_components
from lookalike.scoring.pairs import group_indices


@dataclass(frozen=True)
class ImageSubset(Sequence[ImageSource]):
    """A subset of an indexable source, whose items are fetched lazily."""

    source: Any
    indices: Indices

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> ImageSource: ...
    @overload
    def __getitem__(self, index: slice) -> ImageSubset: ...
    def __getitem__(self, index: int | slice) -> ImageSource | ImageSubset:
        if isinstance(index, slice):
            return ImageSubset(self.source, self.indices[index])
        item = self.source[int(self.indices[index])]
        return item[0] if isinstance(item, tuple | list) else item  # (image, label) in PyTorch


@dataclass(frozen=True)
class Dataset:
    """Images with classes, or with a list of pairs.

    With `pairs`, only the listed pairs are known. The classes are then the groups that same
    pairs join, and serve only to split and resample.

    With `fake`, the classes are products. A fake differs from every genuine image, and nothing is
    known of two fakes.
    """

    name: str
    images: Sequence[ImageSource]
    labels: Indices  # for each image, an index into `classes`
    classes: tuple[str, ...]
    parts: NDArray[np.str_]  # for each image: "train", "val", "test", or "" when not split
    pairs: Pairs | None = None
    fake: NDArray[np.bool_] | None = None

    @classmethod
    def from_labels(
        cls,
        name: str,
        images: Sequence[ImageSource],
        labels: Sequence[Any] | NDArray[Any],
        parts: Sequence[str] | None = None,
    ) -> Self:
        classes, label_indices = np.unique(np.asarray(labels), return_inverse=True)
        part_names = np.full(len(images), "") if parts is None else np.asarray(parts)
        return cls(name, images, label_indices, tuple(map(str, classes)), part_names)

    @classmethod
    def from_pairs(
        cls, name: str, images: Sequence[ImageSource], pairs: Pairs, parts: Sequence[str] | None
    ) -> Self:
        groups = find_connected_components(len(images), pairs[pairs.same])
        return replace(cls.from_labels(name, images, groups, parts), pairs=pairs)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_names(self) -> list[str]:
        """The classes that have an image here."""
        return [self.classes[label] for label in np.unique(self.labels)]

    @property
    def has_plain_classes(self) -> bool:
        """Return whether every pair is known: the same within a class, and different between."""
        return self.pairs is None and self.fake is None

    def group_by_class(self) -> list[Indices]:
        """Return the image indices of each class that has any."""
        return group_indices(self.labels)

    def has_both_pair_types(self) -> bool:
        """Return whether there is at least one same pair and one different pair."""
        if self.pairs is not None:
            return bool(self.pairs.same.any() and not self.pairs.same.all())
        if self.fake is not None:
            genuine = np.bincount(self.labels[~self.fake], minlength=len(self.classes))
            return bool((genuine > 1).any() and genuine[self.labels[self.fake]].any())
        return 1 < len(np.unique(self.labels)) < len(self)

    def require_both_pair_types(self) -> None:
        if not self.has_both_pair_types():
            requirement = "2 classes, and 2 distinct images in one of them"
            requirement = requirement if self.pairs is None else "one same and one different pair"
            requirement = (
                requirement if self.fake is None else "2 authentic images and 1 fake of one product"
            )
            raise DataError(f"{self.name} is too small. It needs at least {requirement}.")

    def list_known_pairs(self) -> Pairs:
        """Return the listed pairs, or those with a genuine image of one product, or else all."""
        self.require_both_pair_types()
        if self.fake is None:
            return self.pairs or enumerate_pairs(self.labels, len(self))
        pair_blocks = []
        for members in self.group_by_class():
            members = members[np.argsort(self.fake[members], kind="stable")]
            fake = self.fake[members]
            if len(members) > 1 and not fake.all():
                class_pairs = enumerate_pairs(fake.astype(np.int64), int((~fake).sum()))
                pair_blocks.append(
                    (members[class_pairs.first], members[class_pairs.second], class_pairs.grade)
                )
        return Pairs(*map(np.concatenate, zip(*pair_blocks, strict=True)))

    def join_known(self, known: Dataset) -> Dataset:
        """Return these images as the part "queries", followed by `known` as the part "known"."""
        if not (self.has_plain_classes and known.has_plain_classes):
            raise DataError("`against` needs classes on both sides, not pair lists or fakes.")
        return concatenate_datasets(
            f"{self.name} against {known.name}", {"queries": self, "known": known}
        )

    def take(self, indices: Indices) -> Self:
        """Keep these images, and the pairs among them."""
        new_index = np.full(len(self), -1)
        new_index[indices] = np.arange(len(indices))
        return replace(
            self,
            images=ImageSubset(self.images, indices),
            labels=self.labels[indices],
            parts=self.parts[indices],
            pairs=None if self.pairs is None else self.pairs.reindex(new_index),
            fake=None if self.fake is None else self.fake[indices],
        )

    def select_part(self, *preferred: str) -> Self:
        """Return the first of these parts that exists, or everything if none does."""
        for name in preferred:
            if (indices := np.flatnonzero(self.parts == name)).size:
                return replace(self.take(indices), name=f"{self.name} ({name})")
        return self

    def deduplicate(self, hashes: Sequence[bytes]) -> tuple[Self, Indices]:
        """Keep one of each set of identical images, held-out parts first. Also return indices."""
        index_by_hash: dict[bytes, int] = {}
        for index in np.argsort(self.parts == "train", kind="stable"):
            index_by_hash.setdefault(hashes[index], int(index))
        merged = self
        if self.pairs is not None:
            pairs = self.pairs.reindex(
                np.array([index_by_hash[digest] for digest in hashes], np.int64)
            )
            pairs = pairs[pairs.first != pairs.second]
            merged = self.from_pairs(self.name, self.images, pairs, list(self.parts))
        indices = np.sort(np.fromiter(index_by_hash.values(), np.int64))
        return merged.take(indices), indices


def concatenate_datasets(name: str, parts: dict[str, Dataset]) -> Dataset:
    """Join data sets as named parts of one, matching their classes by name."""
    return Dataset.from_labels(
        name,
        [image for data in parts.values() for image in data.images],
        [data.classes[label] for data in parts.values() for label in data.labels],
        [part for part, data in parts.items() for _ in range(len(data))],
    )
