"""Spending `time` on a tuned network, which replaces or joins the frozen fit if that is better."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.files import TEMPORARY_PREFIX, write_atomically
from lookalike.models import Manifest, Model
from lookalike.models.ensembles import write_ensemble
from lookalike.scoring import Trials, get_unit_ids
from lookalike.training.built_in_runs import write_frozen_model
from lookalike.training.cross_fitting import Validation, score_images
from lookalike.training.finalization import CalibrationSet
from lookalike.training.frozen import RATE_TOLERANCE, FrozenFit, write_adapted_model
from lookalike.training.holdout import HoldoutRun
from lookalike.training.image_cache import ImageCache
from lookalike.training.options import TrainingOptions
from lookalike.training.records import finish_manifest

log = logging.getLogger(__name__)

MIN_TUNING_SECONDS = 60
FINISHING_COST = 200  # Refitting and writing the frozen fit take as long as this many images.
TUNED_BACKBONES = {"imagenet": "resnet50"}  # After any other, the default recipe's is tuned.
FROZEN, TUNED, ENSEMBLE = "the frozen fit", "the tuned network", "an ensemble of both"


def plan_tuning(fit: FrozenFit, options: TrainingOptions) -> TrainingOptions | None:
    """Return the options of the tuned network, or None without time or a stopped run."""
    deadline = options.deadline and options.deadline - FINISHING_COST / fit.backbone.rate
    has_time = deadline and deadline - monotonic() > MIN_TUNING_SECONDS
    if not (has_time or (options.resume and options.checkpoint_path.exists())):
        return None
    size = fit.backbone.model.preprocess.width  # An ensemble's members share their input.
    backbone, settings = TUNED_BACKBONES.get(fit.backbone.name), options.settings | {"size": size}
    return replace(options, backbone=backbone, settings=settings, deadline=deadline)


def write_best_model(
    fit: FrozenFit,
    hashes: list[bytes],
    run: HoldoutRun,
    options: TrainingOptions,
    false_accept: float,
    started: float,
) -> None:
    """`hashes` are those of the frozen fit's images, among which `run` has its own."""
    if not len(run.training):
        write_frozen_model(fit, hashes, options, false_accept, started)
        return
    images = CalibrationSet.select(run.training, run.held_out, run.unit, false_accept)
    parent_directory = options.out.resolve().parent  # A model is renamed within its file system.
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=parent_directory) as scratch_directory:
        tuned = run.write_model(Path(scratch_directory, "tuned"))
        members = [_embed_unseen(fit, hashes, run.training, images), images.encode(tuned)]
        scales = _compute_scales(members, images)
        vectors = _list_candidates(members, scales)
        validations = {name: _validate(vectors[name], images) for name in vectors}
        if (kept := _select_best(validations)) == FROZEN:
            write_frozen_model(fit, hashes, options, false_accept, started)
            return
        with write_atomically(options.out) as directory:
            if kept == TUNED:
                tuned.directory.rename(directory)
                manifest, changes = images.calibrate(tuned.manifest, vectors[kept]), {}
            else:
                manifest = _write_members(fit, hashes, tuned, scales, directory)
                manifest = images.calibrate(manifest, vectors[kept], RATE_TOLERANCE)
                changes = {
                    "images": len(hashes),
                    "classes": len(fit.backbone.data.class_names),
                    "before": validations[FROZEN].score,
                    "after": validations[ENSEMBLE].score,
                    "kept": f"an ensemble of {fit.kept.name} and {run.best.name}",
                }
            record = run.build_record(options, started).model_copy(update=changes)
            finish_manifest(manifest, record, directory, options)


def _embed_unseen(
    fit: FrozenFit, hashes: list[bytes], training: ImageCache, images: CalibrationSet
) -> Vectors:
    """The adaptation is fitted again, to the images that the network was tuned on."""
    indices = {digest: index for index, digest in enumerate(hashes)}
    fitted = np.array([indices[digest] for digest in training.hashes])
    applied = np.array([indices[digest] for part in images.parts for digest in part.hashes])
    return fit.kept.fit(fitted).embed(applied)


def _compute_scales(members: list[Vectors], images: CalibrationSet) -> Vectors:
    """Each member adds equally to the median distance of different pairs. Lengths stay 1."""
    different = images.pairs[~images.pairs.same]
    medians = [np.median(Trials.measure(part, different, "cosine").distances) for part in members]
    weights = 1 / np.clip(medians, 1e-6, None)
    return np.sqrt(weights / weights.sum()).astype(np.float32)


def _list_candidates(members: list[Vectors], scales: Vectors) -> dict[str, Vectors]:
    joined = np.hstack([scale * part for scale, part in zip(scales, members, strict=True)])
    return {FROZEN: members[0], TUNED: members[1], ENSEMBLE: joined}


def _validate(vectors: Vectors, images: CalibrationSet) -> Validation:
    """The held-out images are the queries. Without the impostors, every model would be perfect."""
    labels, query_count = images.data.labels, len(images.parts[0])
    scores = score_images(vectors, labels)[:query_count]
    units = get_unit_ids(labels[:query_count], images.unit)
    return Validation(scores, units, Trials.measure(vectors, images.pairs, "cosine"))


def _select_best(validations: dict[str, Validation]) -> str:
    kept = FROZEN
    for name in (TUNED, ENSEMBLE):
        kept = name if validations[name].is_clearly_better(validations[kept]) else kept
    scores = ", ".join(f"{result.score:.3f} for {name}" for name, result in validations.items())
    log.info("On held-out images, MAP@R is %s. Kept %s.", scores, kept)
    return kept


def _write_members(
    fit: FrozenFit, hashes: list[bytes], tuned: Model, scales: Vectors, directory: Path
) -> Manifest:
    """The frozen member learns from every class, as it does alone."""
    frozen_directory = tuned.directory.with_name("frozen")
    tensors = fit.kept.fit(np.arange(len(hashes))).tensors()
    write_adapted_model(fit.backbone.model, frozen_directory, tensors, hashes)
    frozen = Model(frozen_directory, "cpu")
    return write_ensemble(directory, fit.backbone.name, frozen, tuned, scales, hashes)
