"""The images of a table that are URLs: asking whether they changed, and keeping a copy."""

import hashlib
import io
from collections.abc import Generator, Sequence

from lookalike.core.exceptions import ImageError
from lookalike.gallery.pending import PendingImage
from lookalike.gallery.storage import StoredItem
from lookalike.images import Url, compute_content_hash, decode_image, resize_to_fit
from lookalike.images.downloads import Downloader, Validators

# An upgrade embeds this copy again, so it needs no network and no URL that still works.
MAX_COPY_BYTES, MAX_COPY_SIDE = 150_000, 960


def download_images(
    images: Sequence[tuple[PendingImage, StoredItem | None]], allow_private: bool
) -> Generator[tuple[PendingImage, ImageError | None]]:
    """Fill in each image's hash, stamp and, unless its stored item is current, its content."""

    def build_request(image: PendingImage, item: StoredItem | None) -> tuple[Url, Validators]:
        url = image.entries[0].image
        assert isinstance(url, Url)
        return url, Validators.model_validate_json((item and item.stamp) or "{}")

    with Downloader(allow_private) as downloader:
        outcomes = downloader.stream(build_request(*pair) for pair in images)
        for (image, item), outcome in zip(images, outcomes, strict=True):
            if item:
                image.hash, image.stamp = item.hash or b"", item.stamp
            if isinstance(outcome, ImageError):
                yield image, outcome
                continue
            image.stamp, image.content = outcome.validators.model_dump_json(), outcome.content
            image.hash = compute_content_hash(outcome.content) if outcome.content else image.hash
            yield image, None


def assume_content(image: PendingImage) -> PendingImage:
    """A dry run does not download a new URL."""
    image.hash = hashlib.sha256(image.path or b"").digest()
    return image


def encode_copy(content: bytes) -> bytes:
    if len(content) <= MAX_COPY_BYTES:
        return bytes(content)
    image = resize_to_fit(decode_image(content, MAX_COPY_SIDE // 2), MAX_COPY_SIDE)
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()
