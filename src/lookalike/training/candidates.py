"""The networks that compete to be served, and the strategies that produce them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.datasets import Dataset
from lookalike.images import Preprocess
from lookalike.models import Epoch, Model
from lookalike.scoring import Distance
from lookalike.training.image_cache import ImageCache
from lookalike.training.recipe import Recipe
from lookalike.training.validation import compute_score, resample_scores

UNTRAINED_NAME = "the untrained backbone"
PROJECTED_NAME = "a projection of the frozen backbone"


@dataclass(frozen=True)
class Candidate:
    name: str
    distance: Distance
    vectors: Vectors  # (held-out images, dimensions)
    # Writes the float graph and any weights into a directory; returns fields of the manifest.
    save: Callable[[Path], dict[str, Any]]

    def compute_score(self, held_out: Dataset) -> float:
        return compute_score(self.vectors, held_out, self.distance)


class Strategy(Protocol):
    recipe: Recipe
    recorded_settings: dict[str, Any]  # the part of the recipe that it uses
    preprocess: Preprocess
    epochs: list[Epoch]
    is_leader: bool  # Under torchrun, only one process writes the model.

    def embed_untrained(self, images: ImageCache) -> Candidate: ...

    def fit(self, training: ImageCache, held_out: ImageCache) -> Iterator[Candidate]:
        """Train, and yield candidates, the most conservative first."""

    def finish(self, out: Path) -> Model:
        """Return the model that the leader has written."""


def select_candidate(
    untrained: Candidate, trained: Iterable[Candidate], held_out: Dataset
) -> Candidate:
    """Return the best scorer, which is never below the untrained backbone.

    With few held-out classes a small lead is chance, so a trained candidate replaces an earlier
    one only if it wins by more than resampling noise.
    """
    best = untrained
    for candidate in trained:
        if candidate.compute_score(held_out) >= best.compute_score(held_out) and (
            best is untrained or is_significantly_better(candidate, best, held_out)
        ):
            best = candidate
    return best


def is_significantly_better(candidate: Candidate, other: Candidate, held_out: Dataset) -> bool:
    scores = resample_scores(candidate.vectors, held_out, candidate.distance)
    other_scores = resample_scores(other.vectors, held_out, other.distance)
    return bool(np.quantile(np.subtract(scores, other_scores), 0.025) > 0)
