"""Intervals from resampling whole units: the pairs within one are not independent."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookalike.core.arrays import Floats, Indices

RESAMPLE_COUNT = 200
MIN_CLASS_COUNT = 4  # With fewer, resampling them would show no spread at all.
FEW_CLASS_COUNT = 15  # Below this, classes are too few to hold out.

ResamplingUnit = Literal["classes", "images"]


def has_few_classes(labels: Indices) -> bool:
    """Count only the classes that have a same pair. `labels` has the shape (images,)."""
    return int((np.bincount(labels) > 1).sum()) < FEW_CLASS_COUNT


def select_resampling_unit(labels: Indices, may_be_known_classes: bool = False) -> ResamplingUnit:
    """Resample classes, unless they are too few, or are few and may have been trained on."""
    too_few = len(np.unique(labels)) < MIN_CLASS_COUNT
    return "images" if too_few or (may_be_known_classes and has_few_classes(labels)) else "classes"


def get_unit_ids(labels: Indices, unit: ResamplingUnit) -> Indices:
    """Return the (images,) id of each image's resampling unit: its class, or itself."""
    return labels if unit == "classes" else np.arange(len(labels))


@dataclass(frozen=True)
class Estimate:
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float
    samples: tuple[float, ...] = field(default=(), repr=False, compare=False)  # of each resample

    @classmethod
    def from_samples(cls, value: float, resampled: ArrayLike) -> Self:
        low, high = np.quantile(np.asarray(resampled), [0.025, 0.975])
        return cls(
            float(value),
            float(min(low, value)),
            float(max(high, value)),
            tuple(np.asarray(resampled).tolist()),
        )


def resample_unit_weights(count: int) -> Iterator[Floats]:
    """Yield the (count,) number of draws of each unit, for each resample. It is deterministic."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLE_COUNT):
        yield np.bincount(rng.integers(count, size=count), minlength=count).astype(np.float32)


def resample_means(values: NDArray[Any], units: NDArray[np.int64]) -> list[float]:
    """Return the mean of `values` for each resample of `units`. Both have the shape (count,)."""
    units = np.unique(units, return_inverse=True)[1]
    sums, sizes = np.bincount(units, values), np.bincount(units)
    return [
        float(weights @ sums / (weights @ sizes)) for weights in resample_unit_weights(len(sizes))
    ]


def estimate_mean(values: NDArray[Any], units: NDArray[np.int64]) -> Estimate:
    return Estimate.from_samples(values.mean(), resample_means(values, units))
