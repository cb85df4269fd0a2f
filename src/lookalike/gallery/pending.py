"""An image on its way into a gallery."""

import io
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from lookalike.core.arrays import Pixels
from lookalike.gallery.entries import Entry
from lookalike.gallery.features import extract_features
from lookalike.gallery.storage.features import ItemFeatures
from lookalike.images import ImageSource, Preprocess, Upload, Url, decode_image, encode_thumbnail
from lookalike.models.views import stack_views


@dataclass(slots=True)
class PendingImage:
    """One image, with all the entries that name it."""

    entries: list[Entry]
    path: bytes | None  # or its URL
    box: str | None
    stamp: str | None = None  # read before the content, so that a later edit is noticed
    hash: bytes = b""
    has_moved: bool = False
    content: Upload | None = None  # of a URL, between its download and its embedding

    @property
    def is_remote(self) -> bool:
        return isinstance(self.entries[0].image, Url)

    @property
    def source(self) -> ImageSource:
        image = self.entries[0].image
        return self.content or Upload(b"", image.text) if isinstance(image, Url) else image

    def encode_original(self) -> bytes | None:
        """Return what an upgrade will embed, where no file holds it."""
        if self.content:
            from lookalike.gallery.remote_images import encode_copy

            return encode_copy(self.content)
        if self.path:
            return None
        if isinstance(source := self.source, bytes):
            return bytes(source)
        decode_image(source).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()


@dataclass(frozen=True)
class ImageData:
    thumbnail: bytes
    face_count: int
    face_problem: str  # what the crop itself shows
    features: ItemFeatures | None


def group_entries(entries: Iterable[Entry]) -> Iterable[PendingImage]:
    images: dict[Hashable, PendingImage] = {}
    for index, entry in enumerate(entries):
        path, box = entry.path, entry.box
        key = (path, box) if path else index
        images.setdefault(key, PendingImage([], path, box)).entries.append(entry)
    return images.values()


def prepare_image(
    preprocess: Preprocess, source: ImageSource, with_features: bool
) -> tuple[Pixels, ImageData]:
    (crop,) = preprocess.extract_crops(source)
    features = extract_features(source, crop.image) if with_features else None
    data = ImageData(encode_thumbnail(crop.image), crop.face_count, crop.problem, features)
    return stack_views([crop]), data
