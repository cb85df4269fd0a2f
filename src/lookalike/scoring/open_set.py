"""Thresholds for open-set search, where an impostor's nearest item decides the verdict."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from lookalike.core.arrays import Indices, Vectors
from lookalike.scoring.calibration import Calibration
from lookalike.scoring.resampling import resample_unit_weights

CONFIDENCE = 0.95
MIN_LABEL_COUNT = 5
MIN_VARIED_LABEL_COUNT = 30  # Fewer labels may include no two that look alike.
MIN_GENUINE_COUNT = 10
MAX_FALSE_UNKNOWN = 0.04  # of the queries for things that the gallery holds
GUMBEL_STD = np.pi / 6**0.5


class SearchThresholds(BaseModel, frozen=True, extra="forbid"):
    match_below: float
    unknown_above: float | None  # None if nothing shows how far a true query may lie
    unrelated: float
    tail: float  # as in `Calibration`
    items: int  # the size of gallery that these hold for
    labels: int = 0  # how many they were fitted to
    genuine_count: int = 0  # of the distances within a label that they were fitted to
    from_queries: bool = False  # fitted to the user's queries, not to the gallery's own items
    min_confidence: float | None = None  # for `match`, in place of a `ConfidenceModel`'s own

    def adjust_to_size(self, item_count: int) -> Self:
        """Lower the threshold for a larger gallery: the false-match rate grows with its size."""
        factor = max(item_count / self.items, 1) ** (-1 / self.tail)
        return self.model_copy(
            update={"match_below": self.match_below * factor, "items": item_count}
        )

    @classmethod
    def from_pairs(cls, calibration: Calibration, false_match: float) -> Self:
        """Use a model's pair calibration as the thresholds of a gallery of one item."""
        factor = min(false_match / calibration.false_accept, 1) ** (1 / calibration.tail)
        return cls(
            match_below=calibration.same_below * factor,
            unknown_above=calibration.even_odds,
            unrelated=calibration.unrelated,
            tail=calibration.tail,
            items=1,
        )

    @classmethod
    def fit(
        cls,
        impostor_distances: Vectors,
        labels: Indices,
        genuine_distances: Vectors,
        unrelated: float,
        item_count: int,
        false_match: float,
    ) -> Self:
        """Fit to items searched in their own gallery.

        `impostor_distances`, (queries,), are to the nearest item of another label, and `labels`,
        (queries,), are the queries' own. `genuine_distances` are to the nearest other item of the
        same label, for the queries that have one.
        """
        order = np.argsort(impostor_distances)
        impostor_distances = impostor_distances[order].clip(min=1e-4 * unrelated)
        units = np.unique(labels[order], return_inverse=True)[1]
        label_count, bounds = units.max() + 1, []
        for weights in resample_unit_weights(int(label_count)):
            cumulative_weights = weights[units].cumsum()
            bounds.append(
                impostor_distances[
                    (cumulative_weights > false_match * cumulative_weights[-1]).argmax()
                ]
            )
        match_below = float(np.quantile(bounds, 1 - CONFIDENCE, method="lower"))
        # The logarithm of the minimum of many distances has a Gumbel distribution.
        log_distances = np.log(impostor_distances)
        scale = max(float(log_distances.std(ddof=1)), 0.02) / GUMBEL_STD
        if label_count < 3 / false_match:
            # Too few labels to observe this rate: extrapolate that distribution, with a margin
            # for its own error. Nearest neighbours are often mutual, hence half the count.
            standardized_quantile = -np.log(false_match) - np.euler_gamma
            margin = 1 + 2 * (2 / label_count) ** 0.5
            extrapolated_bound = float(
                np.exp(log_distances.mean() - standardized_quantile * scale * margin)
            )
            # Limit the extrapolation: few impostors are nearer than a genuine neighbour.
            floor = (
                min(np.median(genuine_distances), 0.8 * impostor_distances[0])
                if len(genuine_distances) >= MIN_GENUINE_COUNT
                else 0
            )
            match_below = min(match_below, max(extrapolated_bound, float(floor)))
        unknown_above = (
            np.quantile(genuine_distances, 1 - MAX_FALSE_UNKNOWN, method="higher")
            if len(genuine_distances) >= MIN_GENUINE_COUNT
            else np.quantile(impostor_distances, 0.1)
        )
        return cls(
            match_below=match_below,
            unknown_above=max(match_below, float(unknown_above)),
            unrelated=unrelated,
            tail=float(np.clip(1 / scale, 0.5, 20)),
            items=item_count,
            labels=int(label_count),
            genuine_count=len(genuine_distances),
        )
