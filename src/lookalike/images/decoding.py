"""The one decoder: any image source to an upright 8-bit sRGB image, as a viewer would show it."""

import contextlib
import io
import os
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from lookalike.core.exceptions import ImageError
from lookalike.images.colour import convert_to_srgb, convert_to_uint8, flatten_transparency
from lookalike.images.formats import MAX_PIXELS, load_file, validate_pixel_count
from lookalike.images.sources import ImageSource, Region, get_source_name

__all__ = ["MAX_PIXELS", "decode_image"]

HIGH_DEPTH_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")

_pixel_limit_lock = threading.Lock()


def decode_image(source: ImageSource, min_side: int | None = None) -> Image.Image:
    """Return an RGB image. A large one may be reduced, but not below `min_side` pixels a side.

    Its `info` describes the source: `full_size` is the upright width and height before any
    reduction, and there are `has_transparency` and `frame_count`.
    """
    name = get_source_name(source)
    try:
        try:
            return _decode_source(source, min_side)
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            with _raise_pixel_limit():
                return _decode_source(source, min_side)
    except FileNotFoundError:
        raise ImageError(f"{name} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise ImageError(f"{name} is a directory. Give an image file.") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        limit = MAX_PIXELS // 10**6
        raise ImageError(f"{name} has more than {limit} megapixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise ImageError(f"{name} is empty or not an image. Save it as JPEG or PNG.") from None
    # Pillow's plug-ins report damage in all of these ways.
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise ImageError(f"{name} cannot be read ({error}). Replace it or remove it.") from None


def iterate_frames(source: ImageSource) -> Iterator[Image.Image]:
    """Yield each frame or page of a file whose first one has been decoded."""
    assert isinstance(source, bytes | str | os.PathLike)
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            yield from map(decode_image, ImageSequence.Iterator(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError(
            f"{get_source_name(source)} cannot be read to its end ({error})."
        ) from None


@contextlib.contextmanager
def _raise_pixel_limit() -> Iterator[None]:
    """Pillow's limit is global and refuses real photos, so it is raised for those alone."""
    with _pixel_limit_lock:
        host_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = host_limit


def _decode_source(source: ImageSource, min_side: int | None) -> Image.Image:
    if isinstance(source, Region):
        return _crop_region(_decode_source(source.path, None), source)
    if isinstance(source, Image.Image):
        image = validate_pixel_count(source).copy()
        for key in ("full_size", "frame_count"):
            image.info.pop(key, None)
    elif isinstance(source, bytes | str | os.PathLike):
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            image = load_file(file, get_source_name(source), min_side)
            return _normalize_image(image, min_side)  # A TIFF's tags are read from the open file.
    else:
        image = validate_pixel_count(_convert_array(np.asarray(source)))
    return _normalize_image(image, min_side)


def _crop_region(image: Image.Image, region: Region) -> Image.Image:
    left, top, right, bottom = region.box
    left, top = max(left, 0), max(top, 0)
    right, bottom = min(right, image.width), min(bottom, image.height)
    if right - left < 1 or bottom - top < 1:
        raise ValueError(f"the box {region.box} is outside its {image.size} pixels")
    cropped = validate_pixel_count(image.crop((left, top, right, bottom)))
    del cropped.info["full_size"], cropped.info["frame_count"]
    return cropped


def _convert_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)  # PyTorch puts the channels first.
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not is_image or array.dtype.kind not in "biuf":
        raise ValueError(f"an array of {array.dtype} with shape {array.shape} is not an image")
    return Image.fromarray(convert_to_uint8(array))


def _normalize_image(image: Image.Image, min_side: int | None) -> Image.Image:
    file_info, stored_size = image.info, image.size
    full_size = file_info.get("full_size", stored_size)
    # Pillow rotates the pixels and then writes every tag back, which fails for malformed tags.
    with contextlib.suppress(LookupError, TypeError, ValueError, SyntaxError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    full_size = full_size if image.size == stored_size else full_size[::-1]
    if image.mode in HIGH_DEPTH_MODES:
        image = Image.fromarray(convert_to_uint8(np.asarray(image)))
    if has_transparency := image.has_transparency_data:
        image = image.convert("RGBA")
        has_transparency = image.getchannel("A").getextrema() != (255, 255)
        image = flatten_transparency(image)
    elif image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if min_side and (factor := min(image.size) // (3 * min_side)) > 1:
        image = image.reduce(factor)
    image = convert_to_srgb(image, file_info)
    for key in ("icc_profile", "nclx_profile", "exif", "xmp", "comment"):
        image.info.pop(key, None)  # None may be applied twice, or be copied into a thumbnail.
    image.info |= {"full_size": full_size, "has_transparency": has_transparency}
    image.info["frame_count"] = file_info.get("frame_count", 1)
    return image
