"""`model.json`: everything about a model except its weights."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from lookalike.core.exceptions import ModelError, SettingError
from lookalike.core.files import TEMPORARY_PREFIX, validate_parent_directory, write_file
from lookalike.images import Preprocess
from lookalike.models.registry import BUILT_IN_MODELS, find_by_fingerprint
from lookalike.scoring import Calibration, CheckCalibration, Distance, ResamplingUnit

FORMAT_VERSION = 2
MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
FLOAT_GRAPH_FILE = "float.onnx"
INT8_GRAPH_FILE = "int8.xml"
TRAINING_HASHES_FILE = "trained-on.hashes"
DETECTOR_FILE = "face-detector.onnx"
DATA_FILES = frozenset(
    {
        WEIGHTS_FILE,
        FLOAT_GRAPH_FILE,
        INT8_GRAPH_FILE,
        "int8.bin",
        TRAINING_HASHES_FILE,
        DETECTOR_FILE,
    }
)


class Epoch(BaseModel, frozen=True, extra="forbid"):
    """Accuracies are of pairs, with both types weighted equally, at the best threshold."""

    number: int
    size: int
    loss: float
    accuracy: float
    val_loss: float | None  # None where the loss knows only the training classes
    val_accuracy: float
    val_score: float

    def describe(self, metric: str) -> str:
        val_loss = "" if self.val_loss is None else f"loss {self.val_loss:.3f}, "
        return (
            f"Epoch {self.number}: loss {self.loss:.3f}, accuracy {self.accuracy:.3f}; validation "
            f"{val_loss}accuracy {self.val_accuracy:.3f}, {metric} {self.val_score:.3f}"
        )


class TrainingRecord(BaseModel, frozen=True, extra="forbid"):
    data: str
    images: int
    classes: int
    held_out: ResamplingUnit
    held_out_images: int
    held_out_classes: list[str]
    recipe: dict[str, Any]
    seed: int
    epochs: list[Epoch]
    metric: str
    before: float
    after: float
    kept: str
    seconds: float


class Int8Check(BaseModel, frozen=True, extra="forbid"):
    agreement: float  # the mean similarity, 0 to 100, of held-out images' int8 and float vectors
    passed: bool


class Architecture(BaseModel, frozen=True, extra="forbid"):
    """With the backbone's name, what is needed to load the weights into PyTorch."""

    head: tuple[int, ...]
    normalise: bool


class Base(BaseModel, frozen=True, extra="forbid"):
    """The built-in model that the stored weights adapt."""

    name: str
    ranks_hits: bool  # whether a gallery ranks and verifies with the base's own vectors


class Manifest(BaseModel, frozen=True, extra="forbid"):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    backbone: str
    preprocess: Preprocess
    distance: Distance
    dimensions: int
    files: dict[str, int]  # name and size, to detect a truncated copy
    architecture: Architecture | None = None  # for a network that a recipe trained
    base: Base | None = None
    int8: Int8Check | None = None
    calibration: Calibration | None = None
    check: CheckCalibration | None = None  # if it was calibrated on fakes
    training: TrainingRecord | None = None

    @property
    def is_ensemble(self) -> bool:
        """Say whether its vector joins those of the adapted `base` and of the tuned `backbone`."""
        return bool(self.base and self.architecture)

    @property
    def network_name(self) -> str:
        if self.base and self.is_ensemble:
            return f"{self.base.name} and {self.backbone}"
        return self.backbone

    @classmethod
    def parse(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{path.parent} is from a newer Lookalike. Upgrade to open it.")
            if content["format_version"] == 1 and content.get("int8"):
                del content["int8"]["probe"]
            manifest = cls.model_validate(content)
            if not {FLOAT_GRAPH_FILE} <= manifest.files.keys() <= DATA_FILES:
                raise ValueError
            if manifest.base and manifest.base.name not in BUILT_IN_MODELS:
                raise ValueError
        except ValueError, KeyError, TypeError:
            raise ModelError(f"{path} is damaged. Copy the model again.") from None
        return manifest

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Parse a directory's manifest, and verify it against the other files."""
        if not (directory / MANIFEST_FILE).is_file():
            raise ModelError(
                f"{directory} is not a model directory. Give one that training or an import "
                "made, or a name from 'lookalike models'."
            )
        manifest = cls.parse(directory / MANIFEST_FILE)
        for name, size in manifest.files.items():
            if not (directory / name).is_file() or (directory / name).stat().st_size != size:
                raise ModelError(f"{directory / name} is missing or truncated. Copy it again.")
        if not manifest._matches_fingerprint(directory):
            raise ModelError(
                f"{directory} does not match its fingerprint: its weights, or 'preprocess' or "
                f"'distance' in {MANIFEST_FILE}, were changed. Restore them, or train a new model."
            )
        return manifest

    def write(self, directory: Path) -> None:
        write_file(directory / MANIFEST_FILE, self.model_dump_json(indent=1))

    def _matches_fingerprint(self, directory: Path) -> bool:
        if built_in := find_by_fingerprint(self.fingerprint):
            return (self.preprocess, self.distance) == (built_in.preprocess, "cosine")
        return self.fingerprint == compute_fingerprint(directory, self.preprocess, self.distance)


def compute_fingerprint(directory: Path, preprocess: Preprocess, distance: Distance) -> str:
    """Hash a frozen list of settings, and the stored weights. int8 is derived, and left out."""
    settings = {name: getattr(preprocess, name) for name in ("width", "height", "grey", "subject")}
    digest = hashlib.sha256(f"{json.dumps(settings, separators=(',', ':'))}{distance}".encode())
    filename = WEIGHTS_FILE if (directory / WEIGHTS_FILE).exists() else FLOAT_GRAPH_FILE
    with (directory / filename).open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def validate_model_destination(out: Path, overwrite: bool) -> None:
    """Refuse a directory where a new model would destroy something, or could not be written."""
    if out.is_dir() and (out.samefile(".") or out.resolve().is_mount()):
        raise SettingError(f"`out` cannot be {out} itself. Name a new one, like {out / 'model'}.")
    validate_parent_directory(out.resolve())
    if not out.exists():
        return
    names = {path.name for path in out.iterdir()} - {".DS_Store"} if out.is_dir() else {out.name}
    names = {name for name in names if not name.startswith(TEMPORARY_PREFIX)}
    if MANIFEST_FILE in names and not overwrite:
        raise SettingError(
            f"{out} already holds a model. Choose another `out`, or set `overwrite`."
        )
    if others := names - {MANIFEST_FILE, *DATA_FILES} if MANIFEST_FILE in names else names:
        raise SettingError(f"{out} is in use: '{min(others)}' would be lost. Choose another `out`.")
