"""Setting a model's thresholds again, on new data."""

import logging
import shutil
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import StrPath, write_atomically
from lookalike.datasets import Dataset, DataSource, load_dataset
from lookalike.evaluation.embedded_dataset import EmbeddedDataset
from lookalike.models import Manifest, Model, load
from lookalike.models.manifest import FORMAT_VERSION, validate_model_destination
from lookalike.scoring import (
    Calibration,
    CheckCalibration,
    Pairs,
    ResamplingUnit,
    Trials,
    fit_calibration,
    select_resampling_unit,
)
from lookalike.scoring.calibration import DEFAULT_FALSE_ACCEPT, validate_false_accept

log = logging.getLogger(__name__)


def calibrate(
    data: DataSource,
    model: StrPath | Model = "general",
    *,
    against: DataSource | None = None,
    false_accept: float | None = None,
    out: StrPath | None = None,
    same_label: int | None = None,
) -> Model:
    """Set a model's thresholds from images that it was not trained on.

    Args:
        data: Labelled images, as for `train`.
        model: A model, or what `load` takes.
        against: Further labelled images to pair them with.
        false_accept: The fraction of different pairs that may be called the same; by default,
            the model's current rate, or else 0.01.
        out: A directory for a calibrated copy. Without it, the model is changed in place.
        same_label: As for `train`.
    """
    model = load(model)
    previous_calibration = model.manifest.calibration
    if false_accept is None:
        false_accept = (
            previous_calibration.false_accept if previous_calibration else DEFAULT_FALSE_ACCEPT
        )
    validate_false_accept(false_accept)
    if out is not None:
        validate_model_destination(Path(out), overwrite=False)
    elif model.alias:
        raise SettingError(
            f"'{model.alias}' cannot be changed. Set `out` to save a calibrated copy."
        )
    dataset = load_dataset(data, same_label).select_part("val", "test")
    if against is not None:
        dataset = dataset.join_known(load_dataset(against).select_part("val", "test"))
    embedded = EmbeddedDataset.from_dataset(dataset, model).deduplicate()
    is_trained_on = np.array(model.is_trained_on(embedded.hashes))
    if is_trained_on.any():
        embedded = embedded.take(np.flatnonzero(~is_trained_on))
        if not embedded.data.has_both_pair_types():
            raise DataError(f"The model was trained on {dataset.name}. Calibrate on other images.")
        log.warning("Left out %d images that the model was trained on.", is_trained_on.sum())
    pairs = embedded.data.list_known_pairs()
    training = model.manifest.training
    is_closed_set = training is not None and training.held_out == "images"
    unit = select_resampling_unit(embedded.data.labels, may_be_known_classes=is_closed_set)
    manifest = calibrate_manifest(
        model.manifest, embedded.vectors, embedded.data, pairs, unit, false_accept
    )
    if out is None:
        manifest.write(model.directory)
        model.manifest = manifest
        return model
    with write_atomically(out) as temporary_path:
        temporary_path.mkdir()
        for name in manifest.files:
            shutil.copyfile(model.directory / name, temporary_path / name)
        manifest.write(temporary_path)
    return Model(Path(out))


def calibrate_manifest(
    manifest: Manifest,
    vectors: Vectors,
    data: Dataset,
    pairs: Pairs,
    unit: ResamplingUnit,
    false_accept: float,
    tolerance: float = 1,
) -> Manifest:
    """Return the manifest with thresholds for pairs and, if the data has fakes, for checks.

    `vectors` is (images, dimensions), in the order of `data`. `fit_calibration` has `tolerance`.
    """
    trials = Trials.measure(vectors, pairs, manifest.distance)
    fitted: dict[str, Calibration | CheckCalibration]
    fitted = {"calibration": fit_calibration(trials, data.labels, unit, false_accept, tolerance)}
    if data.fake is not None:
        fitted["check"] = CheckCalibration.fit(
            vectors, data.labels, data.fake, manifest.distance, unit, false_accept
        )
    log.info("%s", fitted.get("check", fitted["calibration"]).describe())
    return manifest.model_copy(update={**fitted, "format_version": FORMAT_VERSION})
