"""The steps that every training run shares: read, split, fit, validate and calibrate."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from lookalike.core.exceptions import SettingError
from lookalike.core.extras import has_extra
from lookalike.core.files import StrPath, write_atomically
from lookalike.datasets import Dataset, DataSource, load_dataset
from lookalike.models import Epoch, Model
from lookalike.models.manifest import validate_model_destination
from lookalike.scoring.calibration import DEFAULT_FALSE_ACCEPT, validate_false_accept
from lookalike.training.built_in_runs import (
    READING_PREPROCESS,
    train_on_catalogue,
    write_frozen_model,
)
from lookalike.training.catalogue import is_catalogue
from lookalike.training.ensemble import plan_tuning, write_best_model
from lookalike.training.finalization import CalibrationSet
from lookalike.training.frozen import FROZEN_BACKBONES, FrozenFit
from lookalike.training.holdout import HoldoutRun
from lookalike.training.image_cache import ImageCache
from lookalike.training.inspection import measure_character_side
from lookalike.training.options import TrainingOptions, parse_duration
from lookalike.training.projection import SUPPORTED_SETTINGS
from lookalike.training.recipe import Recipe
from lookalike.training.records import finish_manifest

log = logging.getLogger(__name__)

MIN_CROSS_FITTED_IMAGES = 20


def train(
    data: DataSource,
    out: StrPath,
    *,
    recipe: StrPath | None = None,
    backbone: Any = None,
    time: str | float | None = None,
    false_accept: float = DEFAULT_FALSE_ACCEPT,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    same_label: int | None = None,
    device: str = "auto",
    loss: Any = None,
    miner: Any = None,
    optimizer: str | Callable[..., Any] | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
    **settings: Any,
) -> Model:
    """Train a Siamese network, and calibrate it on held-out data.

    For photos in classes, it chooses a built-in backbone and adapts that; with `time`, it then
    tunes a second network, which may join or replace it. One picture of each class is enough. Under
    torchrun, every process returns the model that the first has written.

    Args:
        data: A directory, table or array file; (images, labels); or a PyTorch dataset.
        out: The model directory to write.
        recipe: A built-in recipe's name, or a TOML file. By default it is chosen for the data.
        backbone: A name (a built-in model, timm's or a small network), or a `torch.nn.Module`.
        time: A budget for the whole call, such as "10m", or seconds.
        false_accept: The fraction of different pairs that may be called the same.
        seed: The same seed repeats a run.
        resume: Continue a stopped run from its checkpoint.
        overwrite: Replace a model at `out`, or a stopped run.
        same_label: In a pair list with a bare 0/1 label, the value that means same.
        device: As for `load`.
        loss: A loss's name; a function or module of (vectors, labels) or (first, second, same);
            a `torch.nn` loss that compares vectors; or one from pytorch-metric-learning.
        miner: A pytorch-metric-learning miner for such a `loss`.
        optimizer: "adam", "adamw" or "sgd", or a function of parameter groups that returns one.
        on_epoch: Called with each finished epoch's record.
        **settings: Changes to the recipe.
    """
    started, out = monotonic(), Path(out)
    deadline = None if time is None else started + parse_duration(time)
    validate_false_accept(false_accept)
    if not 0 <= seed < 2**63:
        raise SettingError(f"`seed` is {seed}. Give a whole number from 0 up.")
    validate_model_destination(out, overwrite)
    dataset = load_dataset(data, same_label)
    named = {"loss": loss, "optimiser": optimizer}
    settings |= {key: value for key, value in named.items() if isinstance(value, str)}
    options = TrainingOptions(
        *(out, recipe, backbone, settings, deadline, seed, resume, overwrite, device),
        loss=None if isinstance(loss, str) else loss,
        miner=miner,
        optimizer=None if isinstance(optimizer, str) else optimizer,
        on_epoch=on_epoch,
    )
    if options.checkpoint_path.exists() and not (resume or overwrite):
        raise SettingError(
            f"A run into {out} was stopped. Set `resume`, or `overwrite` to redo it."
        )
    if (
        is_catalogue(dataset.select_part("train"))
        and options.subject == "photo"
        and _needs_no_recipe(options)
    ):
        return train_on_catalogue(dataset, options, started)
    dataset.require_both_pair_types()
    if not _suits_frozen_backbones(dataset, options):
        return _train_with_holdout(dataset, options, false_accept, started)
    defaults = Recipe.load("photos", settings)
    preprocess = READING_PREPROCESS.with_subject(defaults.subject)
    images = ImageCache.read(dataset.select_part("train"), preprocess, defaults)
    images.data.require_both_pair_types()
    names = [backbone] if backbone else FROZEN_BACKBONES
    fit = FrozenFit.select(images.data, names, options)
    if has_extra("train") and not backbone and (tuning_options := plan_tuning(fit, options)):
        run = HoldoutRun.fit(images.data, tuning_options)
        write_best_model(fit, images.hashes, run, options, false_accept, started)
        model = run.strategy.finish(out)
    else:
        model = write_frozen_model(fit, images.hashes, options, false_accept, started)
    if (
        fit.backbone.model.has_text_tower
        and not model.has_text_tower
        and options.subject == "photo"
    ):
        log.info("The new model has no search by words, and its hits are not verified.")
    return model


def _needs_no_recipe(options: TrainingOptions) -> bool:
    """Say whether a built-in backbone can do all that the user has asked for."""
    own_objects = options.loss, options.miner, options.optimizer, options.on_epoch
    return (
        (options.backbone is None or options.backbone in FROZEN_BACKBONES)
        and options.settings.keys() <= SUPPORTED_SETTINGS
        and options.subject != "ink"
        and not (options.recipe or "WORLD_SIZE" in os.environ)
        and all(value is None for value in own_objects)
    )


def _suits_frozen_backbones(dataset: Dataset, options: TrainingOptions) -> bool:
    is_named = options.backbone in FROZEN_BACKBONES
    is_suitable = (
        dataset.has_plain_classes
        and len(dataset) >= MIN_CROSS_FITTED_IMAGES
        and _needs_no_recipe(options)
    )
    if is_named and not is_suitable:
        raise SettingError(
            f"`backbone` {options.backbone} stays frozen, and takes at least "
            f"{MIN_CROSS_FITTED_IMAGES} photos in classes with no recipe or setting for tuning."
        )

    def are_characters() -> bool:
        return options.subject == "photo" and measure_character_side(dataset) > 0

    is_automatic = options.backbone is None and "val" not in dataset.parts
    return is_suitable and (is_named or (is_automatic and not are_characters()))


def _train_with_holdout(
    dataset: Dataset, options: TrainingOptions, false_accept: float, started: float
) -> Model:
    run = HoldoutRun.fit(dataset, options)
    if run.strategy.is_leader:
        images = CalibrationSet.select(run.training, run.held_out, run.unit, false_accept)
        with write_atomically(options.out) as directory:
            model = run.write_model(directory)
            manifest = images.calibrate(model.manifest, images.encode(model))
            finish_manifest(manifest, run.build_record(options, started), directory, options)
    return run.strategy.finish(options.out)
