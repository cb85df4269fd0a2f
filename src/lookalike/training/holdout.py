"""Training a network on one part of the data, and choosing its weights on the rest."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lookalike.core.extras import has_extra, require_extra
from lookalike.datasets import Dataset, split_holdout
from lookalike.models import Model, TrainingRecord
from lookalike.scoring import ResamplingUnit, select_resampling_unit
from lookalike.training.candidates import Candidate, Strategy, select_candidate
from lookalike.training.finalization import write_served_model
from lookalike.training.image_cache import ImageCache
from lookalike.training.options import TrainingOptions
from lookalike.training.projection import SUPPORTED_SETTINGS, ProjectionStrategy
from lookalike.training.recipe import Recipe
from lookalike.training.records import build_record
from lookalike.training.validation import get_metric_name, validate_polarity

log = logging.getLogger(__name__)

MAX_HELD_OUT_IMAGES = 800  # More would slow every epoch and add little precision.


@dataclass(frozen=True)
class HoldoutRun:
    strategy: Strategy
    training: ImageCache
    held_out: ImageCache
    unit: ResamplingUnit
    untrained: Candidate
    best: Candidate
    before: float
    after: float

    @classmethod
    def fit(cls, dataset: Dataset, options: TrainingOptions) -> Self:
        strategy, rng = _select_strategy(dataset, options), np.random.default_rng(options.seed)
        images = ImageCache.read(dataset, strategy.preprocess, strategy.recipe)
        images.data.require_both_pair_types()
        if not strategy.recipe.trust_labels:
            validate_polarity(images, lambda sample: strategy.embed_untrained(sample).vectors, rng)
        training, held_out, unit = _split_images(images, rng)

        untrained, metric = strategy.embed_untrained(held_out), get_metric_name(held_out.data)
        before = untrained.compute_score(held_out.data)
        log.info("Before training: %s %.3f.", metric, before)
        trained = strategy.fit(training, held_out) if len(training) else ()
        best = select_candidate(untrained, trained, held_out.data)
        after = best.compute_score(held_out.data)
        log.info("%s: %.3f before, %.3f after. Kept %s.", metric, before, after, best.name)
        return cls(strategy, training, held_out, unit, untrained, best, before, after)

    def write_model(self, directory: Path) -> Model:
        """Write the best candidate into a new directory, without a calibration."""
        hashes = [] if self.best is self.untrained else self.training.hashes
        return write_served_model(directory, self.best, self.training, self.held_out, hashes)

    def build_record(self, options: TrainingOptions, started: float) -> TrainingRecord:
        held_out = self.held_out.data
        return build_record(
            self.training.data,
            options,
            started,
            held_out=self.unit,
            held_out_images=len(held_out),
            held_out_classes=held_out.class_names if held_out.pairs is None else [],
            recipe=self.strategy.recorded_settings,
            epochs=self.strategy.epochs,
            metric=get_metric_name(held_out),
            before=self.before,
            after=self.after,
            kept=self.best.name,
        )


def _select_strategy(dataset: Dataset, options: TrainingOptions) -> Strategy:
    if has_extra("train"):
        from lookalike.training.gradient.strategy import GradientStrategy

        return GradientStrategy(dataset, options)
    Recipe.load("photos", options.settings)  # A misspelt setting is reported as such.
    needs_gradients = {
        "recipe": options.recipe,
        "backbone": options.backbone not in (None, "dinov2"),
        "resume": options.resume,
        **{name: getattr(options, name) for name in ("loss", "miner", "optimizer", "on_epoch")},
        **{name: name not in SUPPORTED_SETTINGS for name in options.settings},
    }
    for name in filter(needs_gradients.get, needs_gradients):
        require_extra("train", f"`{name}`")
    return ProjectionStrategy(options.settings, options.device)


def _split_images(
    images: ImageCache, rng: np.random.Generator
) -> tuple[ImageCache, ImageCache, ResamplingUnit]:
    """Return the images to train on, those held out, and the unit in which they were held out."""
    parts = images.data.parts
    training = images.take(np.flatnonzero((parts == "train") | (parts == "")))
    held_out = images.take(np.flatnonzero(parts == "val"))
    if training.data.has_both_pair_types() and held_out.data.has_both_pair_types():
        shares_classes = np.isin(held_out.data.labels, training.data.labels).any()
        log.info("Validating on the %d images given as val.", len(held_out))
        return training, held_out, "images" if shares_classes else "classes"
    if len(held_out):
        log.warning("The val part lacks same or different pairs, so it is not used.")
    training.data.require_both_pair_types()
    if (split := split_holdout(training.data, rng, max_images=MAX_HELD_OUT_IMAGES)) is None:
        log.warning("Too few images to both train and validate: all go to calibrate the backbone.")
        unit = select_resampling_unit(training.data.labels, may_be_known_classes=True)
        return training.take(np.arange(0)), training, unit
    held_out = training.take(split.held_out)
    names = held_out.data.class_names
    description = f"{len(held_out)} images for validation, as classes are few"
    if split.unit == "classes":
        description = f"{len(names)} classes ({len(held_out)} images) for validation"
        if images.data.pairs is None:
            description += f": {', '.join(names[:10])}{', ...' * (len(names) > 10)}"
    log.info("Training on %d images. Set aside %s.", len(split.train), description)
    return training.take(split.train), held_out, split.unit
