"""The runs that end in an adapted built-in model, from classes or from a catalogue."""

import logging

import numpy as np

from lookalike.core.exceptions import DataError
from lookalike.core.files import write_atomically
from lookalike.datasets import Dataset
from lookalike.images import Preprocess
from lookalike.models import Model, load
from lookalike.models.registry import DEFAULT_GALLERY_MODEL
from lookalike.training.candidates import (
    PROJECTED_NAME,
    UNTRAINED_NAME,
)
from lookalike.training.catalogue import MIN_PRODUCT_COUNT, CatalogueFit, is_catalogue
from lookalike.training.frozen import FrozenFit, write_adapted_model
from lookalike.training.image_cache import ImageCache
from lookalike.training.options import TrainingOptions
from lookalike.training.recipe import Recipe
from lookalike.training.records import build_record, finish_manifest

log = logging.getLogger(__name__)

READING_PREPROCESS = Preprocess(width=32, height=32)  # only to find unreadable files and copies


def write_frozen_model(
    fit: FrozenFit,
    hashes: list[bytes],
    options: TrainingOptions,
    false_accept: float,
    started: float,
) -> Model:
    data, name, kept = fit.backbone.data, fit.backbone.name, fit.kept.name
    before, after = fit.untrained.validation.score, fit.kept.validation.score
    log.info("MAP@R: %.3f before, %.3f after. Kept %s, %s.", before, after, kept, name)
    with write_atomically(options.out) as directory:
        manifest = fit.write_model(directory, hashes, false_accept)
        record = build_record(
            data,
            options,
            started,
            held_out=fit.unit,
            held_out_images=len(fit.validated),
            recipe={"backbone": name, "tried": fit.tried, **options.settings},
            metric="MAP@R",
            before=before,
            after=after,
            kept=kept,
        )
        finish_manifest(manifest, record, directory, options)
    return Model(options.out, options.device)


def train_on_catalogue(dataset: Dataset, options: TrainingOptions, started: float) -> Model:
    """The model is left uncalibrated: generated views cannot show a rate for real photos."""
    name, recipe = (
        options.backbone or DEFAULT_GALLERY_MODEL,
        Recipe.load("photos", options.settings),
    )
    images = ImageCache.read(dataset.select_part("train"), READING_PREPROCESS, recipe, "tiny-class")
    if not is_catalogue(images.data):
        raise DataError(f"{dataset.name} has fewer than {MIN_PRODUCT_COUNT} usable products.")
    log.info("Most classes have one image, so %s learns from generated hand-held views.", name)
    model, photos = load(name, options.device), dataset.take(np.flatnonzero(dataset.parts == "val"))
    fit = CatalogueFit.fit(model, images.data, photos, options.seed, options.deadline)
    log.info("%s", fit.describe())
    with write_atomically(options.out) as directory:
        # No image is recorded as trained on: a gallery calibrates itself on these very pictures.
        manifest = write_adapted_model(model, directory, fit.tensors, [], ranks_hits=True)
        record = build_record(
            images.data,
            options,
            started,
            held_out="images" if fit.is_real else "classes",
            held_out_images=fit.query_count,
            recipe={"backbone": name, **options.settings},
            metric="top-1" if fit.is_real else "top-1 of generated views",
            before=fit.before,
            after=fit.after if fit.tensors else fit.before,
            kept=PROJECTED_NAME if fit.tensors else UNTRAINED_NAME,
        )
        finish_manifest(manifest, record, directory, options)
    return Model(options.out, options.device)
