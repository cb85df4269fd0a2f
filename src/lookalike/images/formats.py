"""The file formats that are read, and opening them with Pillow."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import pillow_heif
from PIL import Image, TiffImagePlugin

# Pillow would also hand PostScript to Ghostscript, so the formats are listed.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
RAW_SUFFIXES = frozenset(
    {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"}
)
DNG_VERSION_TAG = 50706
MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.

pillow_heif.register_heif_opener()


def has_image_header(path: Path) -> bool:
    try:
        Image.open(path, formats=FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError:
        return False
    return True


def validate_pixel_count(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    return image


def load_file(file: BinaryIO, name: str, min_side: int | None) -> Image.Image:
    """Decode the primary frame. A JPEG may be scaled down towards `min_side` while decoding."""
    image = None if Path(name).suffix.lower() in RAW_SUFFIXES else _open_file(file, min_side)
    # Pillow would return a raw file's small preview.
    if image is None or (
        isinstance(image, TiffImagePlugin.TiffImageFile) and DNG_VERSION_TAG in image.tag_v2
    ):
        raise ValueError("it is a camera's raw file; export it as JPEG or TIFF")
    try:
        # A phone's JPEG holds a depth or gain map as its second frame.
        frame_count = 1 if image.format == "MPO" else _count_frames(image)
        image.load()
        image.info["frame_count"] = frame_count
    except OSError:
        if image.format in ("JPEG", "MPO") and (
            complete := _load_without_end_marker(file, min_side)
        ):
            return complete
        raise
    # Pillow widens a 16-bit PGM to 32 bits, which hides its range.
    return image.convert("I;16") if (image.format, image.mode) == ("PPM", "I") else image


def _open_file(file: BinaryIO, min_side: int | None) -> Image.Image:
    image = validate_pixel_count(Image.open(file, formats=FORMATS))
    image.info["full_size"] = image.size
    if min_side and image.format != "HEIF":  # There, `draft` selects the embedded thumbnail.
        # JPEG's own scaling is too coarse for the last step, so it stops at 1.5 times the size.
        image.draft(None, (min_side * 3 // 2, min_side * 3 // 2))
    return image


def _count_frames(image: Image.Image) -> int:
    """A damaged later frame does not spoil the first."""
    try:
        return getattr(image, "n_frames", 1)
    except OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, struct.error:
        image.seek(0)
        return 2


def _load_without_end_marker(file: BinaryIO, min_side: int | None) -> Image.Image | None:
    """A JPEG's pixel data is complete if the result does not depend on the bytes that follow it."""
    file.seek(0)
    content, results = file.read(), []
    for filler in (b"\x00", b"\xa5"):
        # Restart markers make the decoder read the filler even at the boundary of an interval.
        padding = b"".join(filler * 64 + bytes([0xFF, 0xD0 + index]) for index in range(8))
        image = _open_file(io.BytesIO(content + padding + filler * 64 + b"\xff\xd9"), min_side)
        results.append((image, image.tobytes()))
    (image, first), (_, second) = results
    return image if first == second else None
