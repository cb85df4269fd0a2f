"""Which images go into each batch, and which pairs among them count."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.datasets import Dataset, sample_pairs
from lookalike.scoring import Pairs
from lookalike.training.recipe import Recipe

UPRIGHT_VIEWS = (0,)
ALL_VIEWS = tuple(range(8))  # four 90-degree rotations, and their mirror images
NON_SQUARE_VIEWS = ALL_VIEWS[::2]  # those that fit an image that is not square


@dataclass(frozen=True)
class Batch:
    images: Indices  # (images,) indices into the data set
    views: Indices  # (images,): how each is rotated or mirrored; 0 is upright
    labels: Indices  # (images,): one for each combination of class and view
    pairs: Pairs  # into this batch


class Sampler:
    """Draws from classes and pairs everything in the batch, or follows a list of pairs."""

    def __init__(
        self, data: Dataset, recipe: Recipe, seed: int, views: tuple[int, ...] = UPRIGHT_VIEWS
    ) -> None:
        self._recipe, self._fixed_pairs = recipe, data.pairs
        self._data = data
        self._fake = np.zeros(len(data), bool) if data.fake is None else data.fake
        self._members = [members[~self._fake[members]] for members in data.group_by_class()]
        self._fakes = [members[self._fake[members]] for members in data.group_by_class()]
        self._labels = np.unique(data.labels, return_inverse=True)[1]
        if data.pairs is None and recipe.batches == "fixed-pairs":
            self._fixed_pairs = _draw_fixed_pairs(data, recipe, np.random.default_rng(seed))
        self._uses_pairs = self._fixed_pairs is not None or recipe.batches == "pairs"
        self._views = np.array(UPRIGHT_VIEWS if self._uses_pairs else views)
        self._view_count = len(self._views)
        self.label_count = len(self._members) * self._view_count
        self.centres: Vectors | None = None  # (labels, dimensions), from the latest batches
        sizes = np.array([len(members) for members in self._members]).repeat(self._view_count)
        self._paired_labels = np.flatnonzero(sizes > 1)
        self._singleton_labels = np.flatnonzero(sizes == 1)
        item_count = len(data) * self._view_count
        if self._uses_pairs:
            item_count = (
                int(2 * sizes[self._paired_labels].sum())
                if self._fixed_pairs is None
                else len(self._fixed_pairs)
            )
        min_steps, max_steps = recipe.epoch_steps
        self.step_count = min(max(-(-item_count // recipe.batch_size), min_steps), max_steps)

    def iterate_epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        batches = (
            self._iterate_pair_batches(rng)
            if self._uses_pairs
            else self._iterate_class_batches(rng)
        )
        return itertools.islice(batches, self.step_count)

    def update_centres(self, batch: Batch, vectors: Vectors) -> None:
        """Record the centres of `vectors`, (images, dimensions), for neighbour sampling."""
        if self._recipe.batches != "neighbours" or self._uses_pairs:
            return
        if self.centres is None:
            self.centres = np.zeros((self.label_count, vectors.shape[1]), np.float32)
        labels, label_indices = np.unique(batch.labels, return_inverse=True)
        sums = np.zeros((len(labels), vectors.shape[1]), np.float32)
        np.add.at(sums, label_indices, vectors)
        self.centres[labels] = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)

    def _iterate_pair_batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        while True:
            pairs = (
                sample_pairs(self._data, rng) if self._fixed_pairs is None else self._fixed_pairs
            )
            # Shuffling by first image keeps an anchor's same and different pairs together.
            anchor_ranks = rng.permutation(len(self._labels))[pairs.first]
            order = np.lexsort((rng.random(len(pairs)), anchor_ranks))
            for start in range(0, len(pairs), self._recipe.batch_size):
                # The last batch wraps round, as a tiny one would upset batch normalisation.
                span = np.arange(start, start + min(self._recipe.batch_size, len(pairs)))
                batch_pairs = pairs[order.take(span, mode="wrap")]
                images, local = np.unique(
                    [batch_pairs.first, batch_pairs.second], return_inverse=True
                )
                local_pairs = Pairs(local[0], local[1], batch_pairs.grade)
                yield Batch(images, np.zeros_like(images), self._labels[images], local_pairs)

    def _iterate_class_batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        size = self._recipe.batch_size
        images_per_class = max(
            min(self._recipe.images_per_class, size // 2),
            size // len(self._paired_labels) // (1 + bool(self._fake.any())),
        )
        queue = itertools.chain.from_iterable(
            map(rng.permutation, itertools.repeat(self._paired_labels))
        )
        unused: dict[int, Indices] = {}
        while True:
            sampled: dict[int, Indices] = {}
            for label in self._interleave_neighbours(queue, rng):
                if label not in sampled:
                    members = self._members[label // self._view_count]
                    if len(unused.get(label, ())) < min(images_per_class, len(members)):
                        unused[label] = rng.permutation(members)
                    sampled[label] = unused[label][:images_per_class]
                    unused[label] = unused[label][images_per_class:]
                    if len(fakes := self._fakes[label // self._view_count]):
                        sampled[label] = np.append(
                            sampled[label], rng.permutation(fakes)[:images_per_class]
                        )
                image_count = sum(map(len, sampled.values()))
                if image_count >= size or len(sampled) == len(self._paired_labels):
                    break
            # A class of one image has no same pair, but is different from all the others.
            singleton_fraction = len(self._singleton_labels) / (
                len(self._labels) * self._view_count
            )
            singleton_count = min(
                max(round(size * min(singleton_fraction, 0.25)), len(sampled) == 1),
                len(self._singleton_labels),
            )
            for label in rng.choice(self._singleton_labels, singleton_count, replace=False):
                sampled[label] = self._members[label // self._view_count]
            labels = np.repeat(list(sampled), [len(images) for images in sampled.values()])
            yield self._build_batch(np.concatenate(list(sampled.values())), labels)

    def _interleave_neighbours(
        self, queue: Iterator[int], rng: np.random.Generator
    ) -> Iterator[int]:
        for label in queue:
            yield label
            if (
                self.centres is not None
                and self.centres[label].any()
                and len(self._paired_labels) > 64
            ):
                similarities = (self.centres @ self.centres[label])[self._paired_labels]
                yield from rng.choice(
                    self._paired_labels[np.argpartition(-similarities, 12)[:12]], 3
                )

    def _build_batch(self, images: Indices, labels: Indices) -> Batch:
        first, second = np.triu_indices(len(images), 1)
        same = labels[first] == labels[second]
        classes, views = np.divmod(labels, self._view_count)
        # Two views of one class are left unknown: a symmetrical character looks the same in both.
        known = same | (classes[first] != classes[second])
        fake_counts = self._fake[images[first]].astype(int) + self._fake[images[second]]
        same, known = same & (fake_counts == 0), known & (fake_counts < 2)
        pairs = Pairs(first, second, same.astype(np.float32))[known]
        return Batch(images, self._views[views], labels, pairs)


def _draw_fixed_pairs(data: Dataset, recipe: Recipe, rng: np.random.Generator) -> Pairs:
    """Draw enough for the shortest epoch. A network would memorise two pairs an image of few."""
    draws = [sample_pairs(data, rng)]
    while sum(map(len, draws)) < recipe.batch_size * recipe.epoch_steps[0]:
        draws.append(sample_pairs(data, rng))
    columns = zip(*((draw.first, draw.second, draw.grade) for draw in draws), strict=True)
    return Pairs(*map(np.concatenate, columns))
