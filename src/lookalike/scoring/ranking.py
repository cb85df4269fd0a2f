"""Ranking a shortlist by several kinds of evidence, for a model with a cosine distance.

An image is of one of two styles: a studio picture on a plain background, or a scene. Every array
has one entry for each candidate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.core.arrays import Floats, Indices, Mask, Vectors

HUBNESS_WEIGHT, HUBNESS_NEIGHBOUR_COUNT = 0.5, 10
# Words help most where the images are of different styles.
CROSS_STYLE_TEXT_WEIGHT, SAME_STYLE_TEXT_WEIGHT = 1.0, 0.5
VERIFICATION_WEIGHT, MIN_VERIFICATION = 0.8, 0.3
MAX_STYLE_GAP = 0.16
UNRELATED_SCORE, SIMILARITY_SCALE = 0.62, 0.35
STYLE_GAP_SCALE = 1.5  # The gap between the nearest items exceeds that between typical ones.


def compute_style_corrections(
    vectors: Vectors, labels: Indices, is_cross_style: Mask, query_is_studio: bool
) -> Floats:
    """Return what to add to the cosines, so that no candidate is favoured by its style."""
    if not is_cross_style.any():
        return np.zeros(len(vectors))
    cosines, is_other_label = vectors @ vectors.T, labels[:, None] != labels
    # How much more alike two images of the query's style are than two of different styles.
    within, across = (
        cosines[is_other_label & ~is_cross_style[:, None] & columns]
        for columns in (~is_cross_style, is_cross_style)
    )
    gap = MAX_STYLE_GAP
    if len(within) and len(across):
        gap = float(np.clip(STYLE_GAP_SCALE * (within.mean() - across.mean()), 0, gap))
    corrections = gap * is_cross_style
    if not query_is_studio:  # A studio picture that is near many others attracts every scene.
        hubness = compute_hubness(vectors[is_cross_style], labels[is_cross_style])
        corrections[is_cross_style] -= HUBNESS_WEIGHT * hubness
    return corrections


def compute_hubness(vectors: Vectors, labels: Indices) -> Floats:
    """Return each vector's mean cosine to its nearest of other labels, less the mean of all."""
    cosines = np.where(labels[:, None] == labels, -np.inf, vectors @ vectors.T)
    nearest = np.sort(cosines, axis=1)[:, -HUBNESS_NEIGHBOUR_COUNT:]
    is_valid = np.isfinite(nearest)
    hubness = nearest.sum(axis=1, where=is_valid) / is_valid.sum(axis=1).clip(1)
    return hubness - hubness.mean()


def add_text_evidence(scores: Floats, text_cosines: Floats, is_cross_style: Mask) -> Floats:
    """A candidate without words, whose cosine is NaN, gets that of the best one with words."""
    if (has_text := ~np.isnan(text_cosines)).any():
        weight = CROSS_STYLE_TEXT_WEIGHT if is_cross_style.any() else SAME_STYLE_TEXT_WEIGHT
        neutral = text_cosines[has_text][scores[has_text].argmax()]
        return scores + weight * (np.where(has_text, text_cosines, neutral) - neutral)
    return scores


def add_verification(scores: Floats, verification: Floats) -> Floats:
    return scores + VERIFICATION_WEIGHT * (verification - MIN_VERIFICATION).clip(0)


def convert_to_similarities(scores: Floats) -> Floats:
    """Map scores to percentages in the same order: about 0 for unrelated images."""
    return 100 * np.tanh((scores - UNRELATED_SCORE).clip(0) / SIMILARITY_SCALE)


@dataclass(frozen=True)
class SearchEvidence:
    """What is known of the first hit, and of the shortlist behind it."""

    cosine: float
    lead: float  # of its score over that of any other label
    verification: float  # 0 without an alignment, up to 1 for equal pixels
    is_cross_style: bool
    label_count: int  # in the shortlist
    nearest_distance: float  # of any candidate

    @property
    def is_verified(self) -> bool:
        return self.verification > MIN_VERIFICATION

    @classmethod
    def summarize(
        cls,
        scores: Floats,
        labels: Indices,
        cosines: Floats,
        verification: Floats,
        is_cross_style: Mask,
    ) -> Self:
        best = int(scores.argmax())
        rivals = scores[labels != labels[best]]
        return cls(
            float(cosines[best]),
            float(scores[best] - rivals.max()) if len(rivals) else 0.0,
            float(verification[best]),
            bool(is_cross_style[best]),
            len(np.unique(labels)),
            1 - float(cosines.max()),
        )
