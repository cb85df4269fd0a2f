"""What a user passes to `add`, as images with their labels and metadata."""

import functools
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import escape_surrogates
from lookalike.datasets import Catalogue
from lookalike.datasets.tables import is_table
from lookalike.images import ImageSource, Region, Url, expand_sources


@dataclass(frozen=True, slots=True)
class Entry:
    image: ImageSource | Url
    label: str | None
    label_is_explicit: bool  # A directory's name is not, and never replaces an explicit label.
    metadata: Mapping[str, Any]  # Keys that it does not mention keep their stored values.
    cleared_keys: tuple[str, ...] = ()  # the columns of its table, which a blank cell clears
    is_row: bool = False  # Each row of a table is an item, even if rows share an image.

    @property
    def path(self) -> bytes | None:
        if isinstance(self.image, Url):
            return self.image.text.encode()
        path = self.image.path if isinstance(self.image, Region) else self.image
        return os.fsencode(path) if isinstance(path, Path) else None

    @property
    def box(self) -> str | None:
        return json.dumps(self.image.box) if isinstance(self.image, Region) else None


def normalize_label(label: object) -> str | None:
    """Return one spelling for what looks the same: macOS decomposes accents in file names."""
    text = "" if label is None else escape_surrogates(str(label))
    return unicodedata.normalize("NFC", text.replace("\0", "")).strip() or None


def encode_metadata(metadata: Mapping[str, Any] | None) -> str:
    try:
        return json.dumps(dict(metadata), allow_nan=False, sort_keys=True) if metadata else "{}"
    except (TypeError, ValueError) as error:
        raise SettingError(f"Metadata must be a dictionary that JSON can hold ({error}).") from None


def read_entries(
    sources: Iterable[ImageSource], label: str | None, metadata: Mapping[str, Any] | None
) -> Iterator[Entry]:
    """Unless `label` is given, an image has that of its table row or of its subdirectory."""
    label, shared_metadata = normalize_label(label), json.loads(encode_metadata(metadata))
    for source in map(resolve_source, sources):
        if isinstance(source, Path) and not source.exists():
            raise DataError(f"{source} does not exist. Check the path.")
        if isinstance(source, Path) and source.is_dir():
            yield from _read_directory(source, label, shared_metadata)
        elif is_table(source):
            yield from read_listings(Catalogue(source), label, shared_metadata)
        else:
            yield Entry(source, label, label is not None, shared_metadata)


def _read_directory(root: Path, label: str | None, metadata: dict[str, Any]) -> Iterator[Entry]:
    @functools.cache
    def get_directory_label(directory: str) -> str | None:
        return normalize_label("/".join(Path(directory).relative_to(root).parts))

    for image in expand_sources(root):
        directory = str(image).rpartition(os.sep)[0]  # `parent` is slow for 100,000 paths.
        yield Entry(image, label or get_directory_label(directory), label is not None, metadata)


def read_listings(
    catalogue: Catalogue, label: str | None, metadata: Mapping[str, Any] | None
) -> Iterator[Entry]:
    label, shared_metadata = normalize_label(label), json.loads(encode_metadata(metadata))
    keys, resolve_directory = tuple(catalogue.keys), functools.cache(Path.resolve)
    for listing in catalogue.listings:
        values = listing.metadata | shared_metadata if shared_metadata else listing.metadata
        is_explicit = label is not None or listing.label is not None
        for image in listing.images:
            if isinstance(image, Path):
                source = resolve_directory(image.parent) / image.name
            else:
                source = resolve_source(image)
            yield Entry(
                source, label or normalize_label(listing.label), is_explicit, values, keys, True
            )


def resolve_source(source: Any) -> Any:
    """Make a path absolute. A file that is a symbolic link keeps its own name."""
    if isinstance(source, Region):
        return Region(resolve_source(source.path), source.box)
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
