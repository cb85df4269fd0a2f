"""Pairs with their distances, and the error rates that follow from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Floats, Indices, Vectors
from lookalike.scoring.distances import Distance, compute_paired_distances
from lookalike.scoring.pairs import Pairs
from lookalike.scoring.resampling import resample_unit_weights

RELIABILITY_BINS = 10


@dataclass(frozen=True)
class Curve:
    """The fraction of the same and of the different pairs at each distance, nearest first.

    Every array has the shape (distinct distances,).
    """

    distances: Floats
    same: Floats
    different: Floats

    @staticmethod
    def from_distances(distances: Vectors, same: NDArray[np.bool_]) -> Curve:
        levels, level_indices = np.unique(distances, return_inverse=True)
        return _build_curve(levels, 2 * level_indices + same, None)

    @property
    def true_accepts(self) -> Floats:
        """The (distances + 1,) cumulative rates, from accepting no pair to accepting all."""
        return np.append(0, self.same.cumsum())

    @property
    def false_accepts(self) -> Floats:
        return np.append(0, self.different.cumsum())

    def compute_auc(self) -> float:
        return float(np.trapezoid(self.true_accepts, self.false_accepts))

    def compute_eer(self) -> float:
        false_accepts = self.false_accepts
        return float(np.interp(1, false_accepts + self.true_accepts, false_accepts))

    def compute_best_accuracy(self) -> float:
        return float((1 + (self.true_accepts - self.false_accepts).max()) / 2)

    def compute_true_accept_rate(self, false_accept: float) -> float:
        return float(self.same[self.different.cumsum() <= false_accept + 1e-12].sum())

    def compute_rates_below(self, distance: float) -> tuple[float, float]:
        """Return the fractions of the same and of the different pairs below `distance`."""
        is_below = self.distances < distance
        return float(self.same[is_below].sum()), float(self.different[is_below].sum())

    def compute_accuracy(self, distance: float) -> float:
        true_accepts, false_accepts = self.compute_rates_below(distance)
        return (1 + true_accepts - false_accepts) / 2

    def compute_reliability(
        self, probability: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """Return each probability bin's weight, mean prediction and observed rate, as (bins,)."""
        predicted, weight = probability(self.distances), (self.same + self.different) / 2
        bins = np.minimum(predicted * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
        total, predicted_sums, observed_sums = (
            np.bincount(bins, values) for values in (weight, weight * predicted, self.same / 2)
        )
        used = total > 0
        return (
            total[used].astype(float),
            predicted_sums[used] / total[used],
            observed_sums[used] / total[used],
        )

    def compute_calibration_error(self, probability: Callable[[Floats], Floats]) -> float:
        weight, predicted, observed = self.compute_reliability(probability)
        return float(weight @ np.abs(predicted - observed))


@dataclass(frozen=True)
class Trials:
    """Labelled pairs and their (pairs,) distances."""

    pairs: Pairs
    distances: Vectors

    @classmethod
    def measure(cls, vectors: Vectors, pairs: Pairs, metric: Distance) -> Self:
        """Compute the distances of `pairs`, which index `vectors`, (images, dimensions)."""
        distances = np.empty(len(pairs), np.float32)
        for start in range(0, len(pairs), 256):  # Small enough to stay in the processor's cache.
            block = slice(start, start + 256)
            first, second = vectors[pairs.first[block]], vectors[pairs.second[block]]
            distances[block] = compute_paired_distances(first, second, metric)
        return cls(pairs, distances)

    def compute_curve(self) -> Curve:
        return Curve.from_distances(self.distances, self.pairs.same)

    def resample(self, units: Indices) -> Iterator[Curve]:
        """Yield a curve for each bootstrap resample of `units`, the (images,) unit ids."""
        units = np.unique(units, return_inverse=True)[1]
        first, second = units[self.pairs.first], units[self.pairs.second]
        # Within one unit a pair is drawn as often as the unit is, so its other factor is 1.
        second[first == second] = -1
        # Rounding down to 12 bits merges close distances, which makes each curve short.
        rounded = (self.distances.view(np.uint32) & np.uint32(0xFFFFF800)).view(np.float32)
        levels, level_indices = np.unique(rounded, return_inverse=True)
        bin_indices = 2 * level_indices + self.pairs.same
        for unit_weights in resample_unit_weights(int(units.max()) + 1):
            curve = _build_curve(
                levels, bin_indices, unit_weights[first] * np.append(unit_weights, 1)[second]
            )
            if curve.same.any() and curve.different.any():
                yield curve


def _build_curve(levels: Floats, bin_indices: NDArray[np.int64], weights: Floats | None) -> Curve:
    different, same = np.bincount(bin_indices, weights, 2 * len(levels)).reshape(-1, 2).T
    return Curve(levels, same / max(same.sum(), 1), different / max(different.sum(), 1))
