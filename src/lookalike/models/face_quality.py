"""How much of a face's vector is the person, and how much is the damage to the image.

A control is the crop with its identity destroyed and its damage kept. Whatever likeness survives
that is no evidence. This needs no knowledge of the embedder, or of the kind of damage.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Pixels, Vectors
from lookalike.images import Preprocess
from lookalike.images.faces import align_face
from lookalike.models.agreement import load_sample_portrait
from lookalike.scoring import Distance, compute_paired_distances

VIEW_COUNT = 4  # the crop, and its controls: upside down, with other proportions, and smeared
WARP_AMPLITUDE, WARP_PERIOD, SMEAR_LENGTH = 0.08, 0.45, 0.19  # of the crop's side
# Likeness is 1 for equal vectors and 0 for unrelated ones. This much of a clear face's survives in
# a good embedder, and a face is poor if more than the margin beyond that does.
USUAL_RESIDUE, POOR_MARGIN = 0.21, 0.14
PENALTY_WEIGHT, TRUE_PAIR_RESIDUE = 2.6, 0.14  # This fraction of a true likeness is no penalty.
PORTRAIT_FACE = np.array(
    [185, 128, 166, 205, 228, 194, 308, 195, 266, 239, 229, 265, 304, 267, 1], np.float32
)
SHARED_DAMAGE = "Their likeness may come from what spoils both images, such as blur or a mask."


@dataclass(frozen=True)
class FaceQuality:
    problem: str  # empty unless the face is poor
    controls: Vectors  # (VIEW_COUNT - 1, dimensions)


def add_controls(pixels: Pixels) -> Pixels:
    """From a (height, width, channels) crop to (VIEW_COUNT, height, width, channels)."""
    side = min(pixels.shape[:2])
    columns, rows = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in pixels.shape[1::-1]))
    rows += WARP_AMPLITUDE * side * np.sin(2 * np.pi * rows / (WARP_PERIOD * side))
    warped = cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    smeared = cv2.blur(pixels, (round(SMEAR_LENGTH * side), 1))
    views = pixels, pixels[::-1], warped, smeared
    return np.stack([view.reshape(pixels.shape) for view in views]).astype(np.uint8)


def crop_sample_face(preprocess: Preprocess) -> Pixels:
    """Return a clear face, which shows how much a given embedder keeps in the controls."""
    aligned = align_face(load_sample_portrait(), PORTRAIT_FACE, preprocess.width, preprocess.height)
    return preprocess.with_subject("photo")(aligned)


@dataclass(frozen=True)
class FaceAssessor:
    metric: Distance
    unrelated_distance: float
    sample_vectors: Vectors  # (VIEW_COUNT, dimensions), of a clear face

    def assess(self, vectors: Vectors, crop_problem: str) -> FaceQuality:
        """`vectors` is (VIEW_COUNT, dimensions)."""
        residue = self._measure_likeness(vectors[1:], vectors[0])
        is_poor = residue > USUAL_RESIDUE + POOR_MARGIN + self._excess_residue
        return FaceQuality(crop_problem or "too blurred, covered or damaged" * is_poor, vectors[1:])

    def compute_penalty(self, quality: FaceQuality, other: Vectors, distance: float) -> float:
        """Return the distance to add, for the likeness to `other` that the controls have too."""
        likeness = 1 - distance / self.unrelated_distance
        expected = (TRUE_PAIR_RESIDUE + self._excess_residue) * likeness
        shared = self._measure_likeness(quality.controls, other) - expected
        return PENALTY_WEIGHT * self.unrelated_distance * max(shared, 0)

    @property
    def _excess_residue(self) -> float:
        residue = self._measure_likeness(self.sample_vectors[1:], self.sample_vectors[0])
        return max(residue - USUAL_RESIDUE, 0)

    def _measure_likeness(self, controls: Vectors, vector: Vectors) -> float:
        distances = compute_paired_distances(controls, vector, self.metric)
        return 1 - float(distances.mean()) / self.unrelated_distance


def describe_poor_face(quality: FaceQuality, subject: str = "The face") -> str:
    return f"{subject} is {quality.problem} to tell people apart. Use a sharp, uncovered one."
