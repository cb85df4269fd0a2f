"""Everything that decides how a model is trained, read from a short TOML file."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from lookalike.core.exceptions import SettingError, format_suggestion
from lookalike.core.files import StrPath
from lookalike.images import Subject
from lookalike.scoring import Distance

LossName = Literal[
    "contrastive",
    "anchored-contrastive",
    "triplet",
    "bce",
    "sigmoid-bce",
    "sigmoid-contrastive",
    "probabilistic-triplet",
    "global",
    "cosine-mse",
    "multi-similarity",
    "supcon",
    "arcface",
]
UnitInterval = Annotated[float, Field(ge=0, le=1)]

_ALL_DISTANCES: tuple[Distance, ...] = ("euclidean", "cosine", "correlation", "weighted-l1")
_ANGULAR_DISTANCES: tuple[Distance, ...] = ("cosine", "correlation")
# For each loss, the distances that it is defined on (the default first) and its default margin.
LOSS_DEFAULTS: dict[LossName, tuple[tuple[Distance, ...], float]] = {
    "contrastive": (_ALL_DISTANCES, 1.0),
    "anchored-contrastive": (_ALL_DISTANCES, 1.0),
    "triplet": (_ALL_DISTANCES, 0.2),
    "bce": (("weighted-l1",), 0.0),
    "sigmoid-bce": (_ALL_DISTANCES, 0.0),
    "sigmoid-contrastive": (_ALL_DISTANCES, 1.0),
    "probabilistic-triplet": (("cosine", "correlation", "euclidean", "weighted-l1"), 0.0),
    "global": (("euclidean",), 0.4),
    "cosine-mse": (_ANGULAR_DISTANCES, 0.0),
    "multi-similarity": (_ANGULAR_DISTANCES, 0.1),
    "supcon": (_ANGULAR_DISTANCES, 0.0),
    "arcface": (_ANGULAR_DISTANCES, 0.5),
}


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """docs/recipes.md explains each setting."""

    subject: Subject = "photo"
    backbone: str = "dinov2"
    tune: UnitInterval = 1.0
    size: Annotated[int, Field(ge=16, le=1024)] | None = None
    height: Annotated[int, Field(ge=16, le=1024)] | None = None
    grey: bool = False
    head: tuple[Annotated[int, Field(ge=2, le=8192)], ...] = ()
    distance: Distance | None = None
    normalise: bool = True

    loss: LossName = "supcon"
    margin: NonNegativeFloat | None = None
    mining: Literal["all", "semi-hard", "hard"] = "semi-hard"
    temperature: PositiveFloat = 0.1

    batches: Literal["classes", "neighbours", "pairs", "fixed-pairs"] = "classes"
    batch_size: Annotated[int, Field(ge=4, le=4096)] = 32
    images_per_class: Annotated[int, Field(ge=2)] = 4
    epochs: PositiveInt = 10
    most_epochs: PositiveInt | None = None
    epoch_steps: tuple[PositiveInt, PositiveInt] = (1, 10**6)
    start_size: UnitInterval = 1.0
    end_size: UnitInterval = 1.0

    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    head_learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.0
    blend: UnitInterval = 1.0
    schedule: Literal["constant", "triangle"] = "triangle"

    crop: Annotated[float, Field(gt=0, le=1)] = 1.0
    flip: bool = False
    turn: Annotated[float, Field(ge=0, le=180)] = 0.0
    warp: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    light: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    clahe: UnitInterval = 0.0
    pen: UnitInterval = 0.0
    turned_classes: bool = False

    drop_grey: bool = False
    most_per_class: Annotated[int, Field(ge=2)] | None = None
    trust_labels: bool = False

    @classmethod
    def load(cls, recipe: StrPath, changes: dict[str, Any] | None = None) -> Self:
        """Read a built-in recipe or a TOML file, and apply changes to it."""
        changes = changes or {}
        try:
            settings = tomllib.loads(read_recipe_text(recipe))
        except tomllib.TOMLDecodeError as error:
            raise SettingError(f"{recipe} is not valid TOML: {error}.") from None
        if changes.get("loss", settings.get("loss")) != settings.get("loss"):
            for key in ("distance", "margin", "normalise"):  # They suited the loss it replaces.
                settings.pop(key, None)
        try:
            return cls.model_validate(settings | changes)._apply_loss_defaults()
        except ValidationError as error:
            details = error.errors()[0]
            key = str(details["loc"][0])
            prefix = "" if key in changes else f"In {recipe}: "
            raise SettingError(prefix + _describe_validation_error(key, details)) from None

    def _apply_loss_defaults(self) -> Self:
        distances, margin = LOSS_DEFAULTS[self.loss]
        if self.distance not in (None, *distances):
            raise SettingError(f"The loss {self.loss} needs the distance {' or '.join(distances)}.")
        if self.loss == "global" and not self.normalise:
            raise SettingError("The loss global needs normalise = true.")
        margin = margin if self.margin is None else self.margin
        return self.model_copy(update={"distance": self.distance or distances[0], "margin": margin})


def describe_unknown_setting(key: str) -> str:
    return f"'{key}' is not a setting. {format_suggestion(key, Recipe.model_fields)}"


def _describe_validation_error(key: str, details: Any) -> str:
    if details["type"] == "extra_forbidden":
        return describe_unknown_setting(key)
    if choices := {"loss": LossName, "subject": Subject}.get(key):
        hint = format_suggestion(str(details["input"]), get_args(choices))
        return f"`{key}` '{details['input']}' is not known. {hint}"
    return f"'{key}' cannot be {details['input']!r}. {details['msg']}."


def list_built_in_recipes() -> dict[str, str]:
    """Return the text of each built-in recipe, by name."""
    files = sorted((resources.files(__package__) / "recipes").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_text(encoding="utf-8") for file in files}


def read_recipe_text(recipe: StrPath) -> str:
    built_in = list_built_in_recipes()
    if isinstance(recipe, str) and recipe in built_in:
        return built_in[recipe]
    if not Path(recipe).is_file():
        hint = format_suggestion(str(recipe), built_in)
        raise SettingError(f"`recipe` '{recipe}' is neither a recipe nor a file. {hint}")
    try:
        return Path(recipe).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{recipe} is not UTF-8 text. Save it as UTF-8.") from None
