"""The forms in which an image may be given."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.core.exceptions import ImageError

HASH_PREFIX_BYTES = 8  # A model stores this much of each training image's hash.
URL_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


@dataclass(frozen=True)
class Region:
    """A box in an image file, in pixels of the upright image."""

    path: Path
    box: tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, slots=True)
class Url:
    """The address of an image, from a table. It is no `ImageSource` until it is downloaded."""

    text: str

    @staticmethod
    def is_url(text: str) -> bool:
        return bool(URL_SCHEME.match(text))

    @property
    def without_credentials(self) -> str:
        return re.sub(r"(?<=://)[^/]*@", "", self.text, count=1)


class Upload(bytes):
    """A file's content, with a name for results and messages."""

    name: str

    def __new__(cls, content: bytes, name: str = "<bytes>") -> Self:
        upload = super().__new__(cls, content)
        upload.name = name
        return upload


type ImageSource = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Region
type Images = ImageSource | Iterable[ImageSource]  # A path may also be a directory.


def get_source_name(source: ImageSource) -> str:
    """Return the name of an image in results and messages."""
    if isinstance(source, Region):
        return str(source.path)
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return source.name if isinstance(source, Upload) else f"<{type(source).__name__}>"


def iterate_source_paths(sources: Iterable[ImageSource]) -> Iterator[str]:
    """Yield the path of each source that is stored in a file."""
    for source in sources:
        if isinstance(source, str | os.PathLike | Region):
            yield get_source_name(source)


def compute_content_hash(source: ImageSource) -> bytes:
    """Return 32 bytes that identify an image's content. For a file, they are its SHA-256."""
    if isinstance(source, Region):
        file_hash = compute_content_hash(source.path)
        return hashlib.sha256(file_hash + repr(source.box).encode()).digest()
    if isinstance(source, bytes):
        return hashlib.sha256(source).digest()
    if isinstance(source, str | os.PathLike):
        try:
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise ImageError(
                f"{source} cannot be read ({error.strerror}). Check the path."
            ) from None
    return _hash_pixels(source)


def _hash_pixels(source: Image.Image | NDArray[Any]) -> bytes:
    """The prefix covers the raw values alone, as in the training hashes of stored models."""
    array = np.asarray(source)
    interpretation: list[object] = [array.shape, array.dtype.str]
    if isinstance(source, Image.Image):
        metadata = [source.info.get(key) for key in ("transparency", "icc_profile", "exif")]
        if source.mode not in ("L", "RGB", "RGBA") or any(value is not None for value in metadata):
            interpretation += [source.mode, source.getpalette(None), *metadata]
    digest = hashlib.sha256(array.tobytes())
    prefix = digest.digest()[:HASH_PREFIX_BYTES]
    digest.update(repr(interpretation).encode())
    return prefix + digest.digest()[HASH_PREFIX_BYTES:]
