"""The training images, validated once and then served from bounded memory."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np

from lookalike.auditing import Problem, find_model_free_problems
from lookalike.core.arrays import Indices, Pixels, Vectors
from lookalike.core.exceptions import DataError
from lookalike.core.parallel import SkipLog, map_images
from lookalike.core.progress import track_progress
from lookalike.datasets import Dataset
from lookalike.images import ImageSource, Preprocess, compute_content_hash
from lookalike.models import Model
from lookalike.training.recipe import Recipe

log = logging.getLogger(__name__)

MAX_WARNINGS_PER_KIND = 5
MAX_CACHED_BYTES = 500 * 2**20  # The other images are decoded again when they are needed.


def is_grey(pixels: Pixels) -> bool:
    """Allow for the faint colour that JPEG and scanners add."""
    return bool(np.ptp(pixels[::4, ::4], axis=2).mean() < 3)


@dataclass(frozen=True)
class ImageCache:
    data: Dataset
    preprocess: Preprocess
    hashes: list[bytes]
    cached_pixels: list[Pixels | None]

    @classmethod
    def read(
        cls, data: Dataset, preprocess: Preprocess, recipe: Recipe, expected_problem: str = ""
    ) -> Self:
        """Leave out unreadable images, copies, and what the recipe drops."""

        def read_image(source: ImageSource) -> tuple[Pixels, bytes]:
            return preprocess(source), compute_content_hash(source)

        usable, hashes, cached = [], [], list[Pixels | None]()
        grey_count, capacity = 0, MAX_CACHED_BYTES // int(np.prod(preprocess.shape))
        results = map_images(read_image, data.images, SkipLog())
        for index, (pixels, digest) in track_progress(results, len(data), "Reading"):
            if recipe.drop_grey and is_grey(pixels):
                grey_count += 1
            else:
                usable.append(index)
                hashes.append(digest)
                cached.append(pixels if len(cached) < capacity else None)
        if grey_count:
            log.info("Left out %d grey images, as the recipe says (drop_grey).", grey_count)
        if not usable:
            raise DataError(f"{data.name} has no usable image.")
        data = data.take(np.array(usable))
        _log_problems(
            [p for p in find_model_free_problems(data, hashes) if p.kind != expected_problem]
        )
        data, distinct = data.deduplicate(hashes)
        if len(distinct) < len(usable):
            log.info("Left out %d copies of other images.", len(usable) - len(distinct))
        images = cls(data, preprocess, [hashes[i] for i in distinct], [cached[i] for i in distinct])
        if recipe.most_per_class and data.pairs is None:
            groups = [group[: recipe.most_per_class] for group in data.group_by_class()]
            return images.take(np.sort(np.concatenate(groups)))
        return images

    def __len__(self) -> int:
        return len(self.data)

    def compute_digest(self) -> str:
        """Identify the images and their labels, whatever their paths."""
        pairs, labels = self.data.pairs, list[np.ndarray]([self.data.labels])
        if pairs is not None:
            labels = [pairs.first, pairs.second, pairs.grade]
        content = b"".join([*self.hashes, *(array.tobytes() for array in labels)])
        return hashlib.sha256(content).hexdigest()

    def take(self, indices: Indices) -> Self:
        hashes, cached = [self.hashes[i] for i in indices], [self.cached_pixels[i] for i in indices]
        return type(self)(self.data.take(indices), self.preprocess, hashes, cached)

    def load_pixels(self, indices: Indices) -> Pixels:
        """Return (len(indices), height, width, channels)."""
        if all(self.cached_pixels[index] is not None for index in indices):
            return np.stack(list(map(self._load_image, indices)))
        return np.stack([pixels for _, pixels in map_images(self._load_image, indices.tolist())])

    def iterate_batches(self) -> Iterator[Pixels]:
        """Yield every image, in batches small enough for the processor's cache."""
        batch_size = max(2**19 // (self.preprocess.width * self.preprocess.height), 4)
        for indices in batched(range(len(self)), batch_size, strict=False):
            yield self.load_pixels(np.array(indices))

    def encode(self, model: Model) -> Iterator[Vectors]:
        """Yield the vector that a served model gives each image."""
        results = model.stream(
            lambda index: (self._load_image(index)[None], None), range(len(self))
        )
        return (outputs["vectors"][0] for _, outputs, _ in results)

    def _load_image(self, index: int) -> Pixels:
        pixels = self.cached_pixels[index]
        return self.preprocess(self.data.images[index]) if pixels is None else pixels


def _log_problems(problems: list[Problem]) -> None:
    messages_by_kind = defaultdict[str, list[str]](list)
    for problem in problems:
        messages_by_kind[problem.kind].append(problem.message)
    for kind, messages in sorted(messages_by_kind.items()):
        for message in messages[:MAX_WARNINGS_PER_KIND]:
            log.warning("%s", message)
        if omitted_count := len(messages[MAX_WARNINGS_PER_KIND:]):
            log.warning("And %d more of the kind %s. An audit lists all.", omitted_count, kind)
