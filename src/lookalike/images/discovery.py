"""Finding the images in directories, lists and arrays."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import DataError
from lookalike.images.formats import RAW_SUFFIXES, has_image_header
from lookalike.images.sources import Images, ImageSource

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".hif", ".avif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm", ".jp2"}
    | {".jxl", ".psd", *RAW_SUFFIXES}  # These cannot be decoded, and are found to be reported.
)
FILE_TYPE_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,9}")
# The recycle bins, snapshots and thumbnails of operating systems and network storage, in lower case
SYSTEM_DIRECTORIES = frozenset(
    {"$recycle.bin", "recycler", "#recycle", "@recycle", "network trash folder", "lost+found"}
    | {"#snapshot", "@recently-snapshot", "__macosx", "@eadir", "system volume information"}
)


def find_images(directory: Path, _ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the image files at any depth in name order, without hidden and system files."""
    if (resolved := directory.resolve()) in _ancestors:  # A symbolic link forms a cycle.
        return
    with os.scandir(directory) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in SYSTEM_DIRECTORIES:
            continue
        path = directory / entry.name
        try:
            if entry.is_dir():
                yield from find_images(path, _ancestors | {resolved})
            elif _is_image_entry(entry, path):
                yield path
        except OSError as error:
            log.warning("Skipped: %s cannot be opened (%s).", path, error.strerror)


def _is_image_entry(entry: os.DirEntry[str], path: Path) -> bool:
    if (suffix := path.suffix.lower()) in IMAGE_SUFFIXES:
        return entry.is_file() or entry.is_symlink()  # A broken link is found to be reported.
    return not FILE_TYPE_SUFFIX.fullmatch(suffix) and entry.is_file() and has_image_header(path)


def split_sources(sources: Images, grey: bool = False) -> list[Any]:
    """Return one source, or many, as a list. `grey` says that the model takes one channel."""
    shape = getattr(sources, "shape", None)
    if shape is None:
        is_single = isinstance(sources, str | bytes) or not isinstance(sources, Iterable)
    elif len(shape) == 3 and shape[0] in (3, 4) and shape[2] > 4 and not grey:
        raise DataError(
            f"An array of shape {tuple(shape)} may be {shape[0]} grey images, or one image with "
            "its channels first. Pass list(array) for the former, or [array] for the latter."
        )
    else:
        is_single = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    return [sources] if is_single else list(sources)  # type: ignore[arg-type]


def expand_sources(sources: Images, grey: bool = False) -> list[ImageSource]:
    """As `split_sources`, with each directory replaced by the images in it."""
    images: list[ImageSource] = []
    for source in split_sources(sources, grey):
        if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
            images.append(source)
        elif paths := list(find_images(Path(source))):
            images += paths
        else:
            raise DataError(f"{source} holds no images. Check the path.")
    return images
