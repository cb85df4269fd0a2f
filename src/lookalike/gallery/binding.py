"""The link between a gallery and the model that embedded it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from lookalike.core.exceptions import GalleryError, ModelError
from lookalike.gallery.storage import Repository, Settings
from lookalike.models import Model, load
from lookalike.models.loading import load_by_alias
from lookalike.models.registry import BUILT_IN_MODELS

# Format 1 stored fingerprints for these that depended on the machine, so their name counts too.
IDENTIFIED_BY_NAME = ("general", "faces")

_open_models = WeakValueDictionary[tuple[Path, str | None, str, str], Model]()


def describe_binding(model: Model, gallery_path: Path) -> dict[str, Any]:
    """A directory is also stored relative to the gallery, so that the two can move together."""
    relative_path = None
    if not model.alias:
        with suppress(ValueError):  # They are on different Windows drives.
            relative_path = os.path.relpath(model.directory.resolve(), gallery_path.parent)
    return {
        "model": model.name,
        "model_nearby": relative_path,
        "fingerprint": model.fingerprint,
        "distance": model.manifest.distance,
    }


def is_bound_to(settings: Settings, model: Model) -> bool:
    return model.fingerprint == settings.fingerprint or (
        settings.model in IDENTIFIED_BY_NAME
        and model.fingerprint == BUILT_IN_MODELS[settings.model].fingerprint
    )


def require_binding(settings: Settings, model: Model, gallery_path: Path) -> None:
    if not is_bound_to(settings, model):
        raise GalleryError(
            f"{gallery_path} was made with a different model, {settings.model}. "
            "Leave out `model`, or switch with 'lookalike gallery upgrade'."
        )


@contextmanager
def begin_write(repository: Repository, model: Model) -> Iterator[None]:
    with repository.transaction(write=True):
        # Another process may have upgraded the gallery.
        require_binding(repository.read_settings(), model, repository.path)
        yield


def load_bound_model(settings: Settings, gallery_path: Path, device: str) -> Model:
    """Open galleries share a model, since its compiled networks take up to a gigabyte."""
    model = _find_bound_model(settings, gallery_path, device)
    key = model.directory, model.alias, model.manifest.model_dump_json(), device
    return _open_models.setdefault(key, model)


def _find_bound_model(settings: Settings, gallery_path: Path, device: str) -> Model:
    if settings.model_nearby or Path(settings.model).is_absolute():
        nearby = [gallery_path.parent / settings.model_nearby] if settings.model_nearby else []
        for directory in (*nearby, Path(settings.model)):
            with suppress(ModelError):
                if is_bound_to(settings, model := load(directory, device)):
                    return model
    elif is_bound_to(
        settings, model := load_by_alias(settings.model, settings.fingerprint, device)
    ):
        return model
    raise GalleryError(
        f"The model of {gallery_path} is no longer at {settings.model}, or was changed. Name it "
        "with `model`, or move to a new one with 'lookalike gallery upgrade'."
    )
