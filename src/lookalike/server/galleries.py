"""The galleries that a server has open, by name."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from lookalike.core.exceptions import GalleryError, SettingError
from lookalike.core.files import StrPath
from lookalike.gallery import Gallery
from lookalike.models import Model, load
from lookalike.models.registry import DEFAULT_GALLERY_MODEL

DEFAULT_DIRECTORY = Path("lookalike-galleries")
SUFFIX = ".gallery"
NAME_PATTERN = re.compile(r"\w([\w '&+-]{0,58}\w)?")  # It becomes a file name.


class GalleryRegistry:
    """It opens `paths`, creating the missing ones, and then the galleries in `directory`."""

    def __init__(
        self, paths: Sequence[StrPath], directory: StrPath, model: Model | None, device: str
    ) -> None:
        self.directory, self.by_name = Path(directory).resolve(), dict[str, Gallery]()
        self._model, self._device, self._lock = model, device, threading.Lock()
        for path in map(Path, paths):
            if path.stem in self.by_name:
                raise SettingError(f"Two galleries are called '{path.stem}'. Rename one.")
            if model or not path.exists():
                Gallery(path, model or DEFAULT_GALLERY_MODEL).close()
            self._open(path)
        for path in sorted(self.directory.glob(f"*{SUFFIX}")):
            if path.stem not in self.by_name:
                self._open(path)

    def create(self, name: str, model_name: str | None) -> Gallery:
        if not NAME_PATTERN.fullmatch(name):
            raise SettingError("`name` takes up to 60 letters, digits, spaces and hyphens.")
        model = load(model_name or self._model or DEFAULT_GALLERY_MODEL)
        path = self.directory / f"{name}{SUFFIX}"
        with self._lock:
            if name.casefold() in map(str.casefold, self.by_name) or path.exists():
                raise GalleryError(f"There is already a gallery called '{name}'. Choose another.")
            Gallery(path, model).close()
            return self._open(path)

    def close(self) -> None:
        for gallery in self.by_name.values():
            gallery.close()

    def _open(self, path: Path) -> Gallery:
        gallery = Gallery(path, device=self._device)  # Unbound, so that it follows an upgrade.
        gallery.model.get_runtime()  # The first request should not wait for the graph.
        self.by_name = self.by_name | {path.stem: gallery}  # Other threads may be iterating.
        return gallery


async def _get_registry(request: Request) -> GalleryRegistry:
    return request.app.state.galleries


Registry = Annotated[GalleryRegistry, Depends(_get_registry)]


async def _get_gallery(
    registry: Registry,
    gallery: Annotated[str | None, Query(description="By default, the first.")] = None,
) -> Gallery:
    if (selected := registry.by_name.get(gallery or next(iter(registry.by_name), ""))) is None:
        raise HTTPException(404, "There is no such gallery. Create one, or serve one.")
    return selected


SelectedGallery = Annotated[Gallery, Depends(_get_gallery)]
