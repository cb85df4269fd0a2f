"""A closed-form projection, and validation of every class by fits that did not see it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from lookalike.core.arrays import Floats, Indices, Vectors
from lookalike.models.derivation import MATRIX_KEY, MEAN_KEY, Tensors
from lookalike.scoring import (
    ResamplingUnit,
    Trials,
    enumerate_pairs,
    evaluate_retrieval,
    get_unit_ids,
    group_indices,
)
from lookalike.scoring.resampling import resample_means

SHRINKAGE = 0.5  # of the within-class covariance, towards a multiple of the identity
MAX_FITTED_ROWS = 6000
FOLD_COUNT = 4


@dataclass(frozen=True)
class Whitening:
    """It shrinks the directions in which images of one class vary."""

    mean: Floats
    axes: Floats  # (rank, dimensions)
    gains: Floats  # (rank,): along each axis, less 1

    @classmethod
    def fit(cls, vectors: Vectors, labels: Indices) -> Self:
        residuals = np.concatenate(
            [vectors[g] - vectors[g].mean(axis=0) for g in group_indices(labels)]
        )
        residuals = residuals[:: len(residuals) // MAX_FITTED_ROWS + 1]
        _, spreads, axes = np.linalg.svd(residuals, full_matrices=False)
        variances = spreads**2 / max(float(spreads @ spreads) / vectors.shape[1], 1e-12)
        return cls(vectors.mean(axis=0), axes, (1 + variances * (1 / SHRINKAGE - 1)) ** -0.5 - 1)

    @property
    def matrix(self) -> Floats:
        return np.eye(len(self.mean)) + self.axes.T * self.gains @ self.axes

    @property
    def tensors(self) -> Tensors:
        return {MEAN_KEY: self.mean, MATRIX_KEY: self.matrix}

    def apply(self, vectors: Vectors) -> Vectors:
        centred = vectors - self.mean
        projected = centred + centred @ self.axes.T * self.gains @ self.axes
        return (projected / np.linalg.norm(projected, axis=1, keepdims=True).clip(1e-12)).astype(
            np.float32
        )


@dataclass(frozen=True)
class Validation:
    scores: Floats  # (images,): each one's average precision at R; NaN without a classmate
    units: Indices
    trials: Trials

    @property
    def score(self) -> float:
        return float(np.nanmean(self.scores))

    def is_clearly_better(self, other: Self) -> bool:
        """Say whether it leads in nine tenths of the resamples."""
        leads = self.scores - other.scores
        is_known = ~np.isnan(leads)
        return bool(np.quantile(resample_means(leads[is_known], self.units[is_known]), 0.1) > 0)


def score_images(vectors: Vectors, labels: Indices) -> Floats:
    """Return each image's average precision at R among the others; NaN without a classmate."""
    scores = np.full(len(labels), np.nan)
    if (has_classmate := np.bincount(labels)[labels] > 1).any():
        scores[has_classmate] = evaluate_retrieval(vectors, labels, "cosine").precision_at_r
    return scores


def cross_validate(
    fit_and_embed: Callable[[Indices, Indices], Vectors], labels: Indices, unit: ResamplingUnit
) -> Validation:
    """Each pair of folds is compared under an adaptation that was fitted to the other folds.

    `fit_and_embed` takes the rows to fit to, and returns the vectors of the second rows.
    """
    folds, pairs = _assign_folds(labels, unit), enumerate_pairs(labels, len(labels))
    distances, totals = np.zeros(len(pairs), np.float32), np.zeros((2, len(labels)))
    for held_out_folds in combinations(range(FOLD_COUNT), 2):
        rows = np.flatnonzero(is_held_out := np.isin(folds, held_out_folds))
        vectors = fit_and_embed(np.flatnonzero(~is_held_out), rows)
        selected = is_held_out[pairs.first] & is_held_out[pairs.second]
        local_pairs = pairs[selected].reindex(is_held_out.cumsum() - 1)
        distances[selected] = Trials.measure(vectors, local_pairs, "cosine").distances
        precisions = score_images(vectors, labels[rows])
        totals[:, rows] += [np.nan_to_num(precisions), ~np.isnan(precisions)]
    scores = np.divide(totals[0], totals[1], out=np.full(len(labels), np.nan), where=totals[1] > 0)
    return Validation(scores, get_unit_ids(labels, unit), Trials(pairs, distances))


def _assign_folds(labels: Indices, unit: ResamplingUnit) -> Indices:
    """Deal out the classes or, where those are few, the images of each."""
    rng = np.random.default_rng(0)
    if unit == "classes":
        classes = np.unique(labels, return_inverse=True)[1]
        return rng.permutation(classes.max() + 1)[classes] % FOLD_COUNT
    return np.argsort(np.lexsort([rng.random(len(labels)), labels])) % FOLD_COUNT
