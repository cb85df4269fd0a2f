"""What a model records of its training."""

from pathlib import Path
from time import monotonic
from typing import Any

from lookalike.datasets import Dataset
from lookalike.models import TrainingRecord
from lookalike.models.manifest import Manifest, validate_model_destination
from lookalike.training.options import TrainingOptions


def build_record(
    data: Dataset, options: TrainingOptions, started: float, **fields: Any
) -> TrainingRecord:
    common = {
        "data": Path(data.name).name,
        "images": len(data),
        "classes": len(data.class_names),
        "held_out_classes": [],
        "epochs": [],
        "seed": options.seed,
        "seconds": monotonic() - started,
    }
    return TrainingRecord.model_validate(common | fields)


def finish_manifest(
    manifest: Manifest, record: TrainingRecord, directory: Path, options: TrainingOptions
) -> None:
    manifest.model_copy(update={"training": record}).write(directory)
    validate_model_destination(options.out, options.overwrite)  # It may have changed meanwhile.
