"""Scoring an image against several genuine references, and calibrating that score on fakes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from lookalike.core.arrays import Floats, Indices, Mask, Vectors
from lookalike.scoring.calibration import Calibration, fit_calibration, format_percent
from lookalike.scoring.distances import Distance, compute_distance_matrix
from lookalike.scoring.pairs import Pairs, group_indices
from lookalike.scoring.resampling import ResamplingUnit
from lookalike.scoring.trials import Trials

MAX_REFERENCES = 5  # how many a check uses, and so how many it is calibrated with
DRAW_COUNT = 10  # random reference sets for each product
PRIOR_WEIGHT = 1  # The prior variation counts as this many references.
MIN_LOG_SPREAD = 0.08  # A few references can agree more closely than genuine images do.


def select_representatives(distances: Floats, count: int) -> Indices:
    """Greedily select `count` medoids from (images, images) distances. Return their indices."""
    selected: list[int] = []
    nearest = np.full(len(distances), np.inf)
    for _ in range(min(count, len(distances))):
        costs = np.minimum(distances, nearest).sum(axis=1)
        costs[selected] = np.inf
        selected.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distances[selected[-1]])
    return np.array(selected)


def compute_upper_bound(scores: Floats, exceedance_rate: float) -> float:
    """Return Student's prediction bound, on logarithms, for a further genuine image."""
    from scipy.special import stdtrit

    count, logarithms = len(scores), np.log(np.maximum(scores, 1e-4))
    if count < 3:
        return 2 * float(np.exp(logarithms.max())) if count else 1.0
    spread = max(float(logarithms.std(ddof=1)), MIN_LOG_SPREAD) * (1 + 1 / count) ** 0.5
    return float(np.exp(logarithms.mean() + stdtrit(count - 1, 1 - exceedance_rate) * spread))


def compute_variation(references: Vectors, metric: Distance) -> float:
    """Return the mean distance between two rows of `references`, (count, dimensions)."""
    count = len(references)
    return float(compute_distance_matrix(references, references, metric).sum()) / max(
        count**2 - count, 1
    )


def compute_deviations(
    queries: Vectors, references: Vectors, metric: Distance, prior_variation: float
) -> Vectors:
    """Return the mean distance to the most representative references, in units of their variation.

    `queries` and `references` are (count, dimensions); the result is (queries,). Few references
    give a noisy variation, so it is shrunk towards `prior_variation`.
    """
    sample_weight = len(references) - 1
    scale = (
        sample_weight * compute_variation(references, metric) + PRIOR_WEIGHT * prior_variation
    ) / (sample_weight + PRIOR_WEIGHT)
    if len(references) > MAX_REFERENCES:
        reference_distances = compute_distance_matrix(references, references, metric)
        references = references[select_representatives(reference_distances, MAX_REFERENCES)]
    distances = compute_distance_matrix(queries, references, metric).clip(min=0).mean(axis=1)
    return (distances / max(scale, 1e-9)).astype(np.float32)


@dataclass(frozen=True)
class CheckTrials:
    """Genuine and fake images, each scored against draws of its product's references."""

    trials: Trials  # of an image and the first reference; the distance is the deviation
    usual_variation: float
    references: int

    @classmethod
    def measure(
        cls,
        vectors: Vectors,
        labels: Indices,
        is_fake: Mask,
        metric: Distance,
        prior_variation: float | None = None,
    ) -> Self:
        """Score `vectors`, (images, dimensions). `labels` and `is_fake` are (images,)."""
        products = [
            (members[~is_fake[members]], members[is_fake[members]])
            for members in group_indices(labels)
        ]
        if prior_variation is None:
            prior_variation = float(
                np.mean(
                    [
                        compute_variation(vectors[genuine_indices[:200]], metric)
                        for genuine_indices, _ in products
                        if genuine_indices[1:].size
                    ]
                )
            )
        rng, score_blocks, reference_count = np.random.default_rng(0), [], 1
        for genuine, fakes in (product for product in products if len(product[0])):
            count = min(MAX_REFERENCES, max(len(genuine) - 1, 1))
            reference_count = max(reference_count, count)
            for _ in range(DRAW_COUNT):
                references, others = np.split(rng.permutation(genuine), [count])
                queries = np.append(others, fakes)
                scores = compute_deviations(
                    vectors[queries], vectors[references], metric, prior_variation
                )
                score_blocks.append((queries, np.full(len(queries), references[0]), scores))
        first, second, scores = map(np.concatenate, zip(*score_blocks, strict=True))
        pairs = Pairs(first, second, (~is_fake[first]).astype(np.float32))
        return cls(Trials(pairs, scores.astype(np.float32)), prior_variation, reference_count)


class CheckCalibration(BaseModel, frozen=True, extra="forbid"):
    """Deviation thresholds from held-out genuine images and fakes. "Same" means consistent."""

    thresholds: Calibration
    usual_variation: float
    references: int
    fakes: int

    @classmethod
    def fit(
        cls,
        vectors: Vectors,
        labels: Indices,
        is_fake: Mask,
        metric: Distance,
        unit: ResamplingUnit,
        false_accept: float,
    ) -> Self:
        check_trials = CheckTrials.measure(vectors, labels, is_fake, metric)
        pairs = check_trials.trials.pairs
        fake_count = len(np.unique(pairs.first[~pairs.same]))
        thresholds = fit_calibration(check_trials.trials, labels, unit, false_accept)
        supported = max(false_accept, min(3 / fake_count, 1))  # The rule of three.
        return cls(
            thresholds=thresholds.model_copy(update={"supported_false_accept": supported}),
            usual_variation=check_trials.usual_variation,
            references=check_trials.references,
            fakes=fake_count,
        )

    def describe(self) -> str:
        requested, supported = self.thresholds.false_accept, self.thresholds.supported_false_accept
        statement = f"so that at most {format_percent(requested)} of fakes pass"
        if supported > requested:
            statement = (
                f"for {format_percent(requested)} of fakes to pass, but so few support only a "
                f"rate of {format_percent(supported)}. Add fakes to support a lower one"
            )
        return (
            f"Checks are calibrated on {self.fakes} held-out fakes {statement}. "
            f"{self.thresholds.true_accept:.0%} of genuine images get 'consistent'."
        )
