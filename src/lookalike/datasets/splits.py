"""Holdout splits that leak nothing between the training and held-out sides."""

import math
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Indices
from lookalike.datasets.dataset import Dataset
from lookalike.scoring import ResamplingUnit, find_connected_components, has_few_classes

MIN_HELD_OUT_CLASSES = (
    40  # Past `max_images` images, classes are subsampled until this many are held out.
)


@dataclass(frozen=True)
class Split:
    train: Indices
    held_out: Indices
    unit: ResamplingUnit


def split_holdout(
    data: Dataset, rng: np.random.Generator, fraction: float = 0.2, max_images: float = math.inf
) -> Split | None:
    """Hold out a fraction of the classes, or of the images where classes are few.

    About `max_images` images are held out at most. Each side has same and different pairs; where
    that cannot be, the result is None.
    """
    units: list[ResamplingUnit] = (
        ["images", "classes"] if has_few_classes(data.labels) else ["classes", "images"]
    )
    for unit in units:
        # A sparse pair list may lose a pair type by chance, or need a larger fraction.
        for trial_fraction in (fraction, fraction, fraction, 0.35, 0.5, 0.5):
            split = (_split_by_class if unit == "classes" else _split_by_image)(
                data, rng, trial_fraction, max_images
            )
            if (
                data.take(split.train).has_both_pair_types()
                and data.take(split.held_out).has_both_pair_types()
            ):
                return split
    return None


def _split_by_class(
    data: Dataset, rng: np.random.Generator, fraction: float, max_images: float
) -> Split:
    groups = [group for group in data.group_by_class() if len(group) > 1 or data.pairs is not None]
    groups = [groups[index] for index in rng.permutation(len(groups))]
    if data.pairs is not None:
        # Groups that a different pair links go to one side where they can, to keep that pair.
        component_ranks = rng.permutation(len(data))[
            find_connected_components(len(data), data.pairs)
        ]
        groups.sort(key=lambda group: int(component_ranks[group[0]]))
    held_out_groups = groups[: max(2, round(fraction * len(groups)))]
    fitting_count = int((np.cumsum([len(group) for group in held_out_groups]) <= max_images).sum())
    held_out_groups = held_out_groups[: max(fitting_count, MIN_HELD_OUT_CLASSES)]
    train_indices = np.setdiff1d(np.arange(len(data)), _concatenate_sorted(held_out_groups))
    if fitting_count < len(held_out_groups):
        held_out_groups = [
            rng.permutation(group)[: max(2, int(max_images / len(held_out_groups)))]
            for group in held_out_groups
        ]
    return Split(train_indices, _concatenate_sorted(held_out_groups), "classes")


def _split_by_image(
    data: Dataset, rng: np.random.Generator, fraction: float, max_images: float
) -> Split:
    fraction = min(fraction, max_images / len(data))
    fake = np.zeros(len(data), bool) if data.fake is None else data.fake
    held_out_groups = []
    for members in data.group_by_class():
        # Each side needs two genuine images to make a same pair, but only one fake.
        for group, min_count in ((members[~fake[members]], 2), (members[fake[members]], 1)):
            if len(group) >= 2 * min_count:
                count = max(min(2, len(group) // 2), round(fraction * len(group)))
                held_out_groups.append(rng.permutation(group)[:count])
    held_out_indices = _concatenate_sorted(held_out_groups)
    return Split(np.setdiff1d(np.arange(len(data)), held_out_indices), held_out_indices, "images")


def _concatenate_sorted(groups: list[Indices]) -> Indices:
    return np.sort(np.concatenate([np.zeros(0, np.int64), *groups]))
