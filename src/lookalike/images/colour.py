"""Converting bit depths, transparency and colour spaces to 8-bit sRGB."""

import functools
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFilter

from lookalike.core.arrays import Floats, Pixels

PRIMARIES = ("red", "green", "blue", "white")
SRGB_CHROMATICITIES = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06), (0.3127, 0.329))
HDR_TRANSFERS = (16, 18)  # PQ and HLG, as numbered in ITU-T H.273
SRGB_PRIMARIES = (1, 2)  # BT.709 and unspecified, likewise
LOOKUP_SIZE = 52  # grid points on each axis

type Chromaticities = tuple[tuple[float, float], ...]


def convert_to_uint8(values: NDArray[Any]) -> Pixels:
    """Unsigned 8 and 16 bits span their type. Others take the smallest usual range that fits."""
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    white_levels = {"f": (1, 255, 65535), "b": (1,)}.get(values.dtype.kind, (255, 65535))
    if (values.dtype.kind, values.dtype.itemsize) == ("u", 2):
        white_levels = (65535,)
    tolerance = 0.25 if values.dtype.kind == "f" else 0  # Resampling overshoots the range.
    white = next((level for level in white_levels if high <= level * (1 + tolerance)), None)
    if white is None or low < -white * tolerance:
        raise ValueError(f"its values run from {low:g} to {high:g}, not within 0..1 or 0..255")
    return (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)


def flatten_transparency(image: Image.Image) -> Image.Image:
    """Composite an RGBA image on white, or on black where white would hide all of it."""
    result = Image.new("RGB", image.size, "white")
    result.paste(image, mask=image)
    if np.min(result.getextrema()) >= 250 and image.getchannel("A").getextrema() != (0, 0):
        result = Image.new("RGB", image.size, "black")
        result.paste(image, mask=image)
    return result


def convert_to_srgb(image: Image.Image, file_info: dict[Any, Any]) -> Image.Image:
    """Apply the ICC profile in `file_info` or, failing that, a HEIF file's nclx description."""
    if (profile := file_info.get("icc_profile")) and (
        transform := _build_icc_transform(profile, image.mode)
    ):
        return transform.apply(image)
    image = image if image.mode == "RGB" else image.convert("RGB")
    if nclx := file_info.get("nclx_profile"):
        if nclx["transfer_characteristics"] in HDR_TRANSFERS:
            raise ValueError("it is PQ or HLG high dynamic range; export it as JPEG")
        if nclx["color_primaries"] not in SRGB_PRIMARIES:
            chromaticities = tuple(
                (nclx[f"color_primary_{name}_x"], nclx[f"color_primary_{name}_y"])
                for name in PRIMARIES
            )
            return image.filter(_build_gamut_lookup(chromaticities))
    return image


@functools.lru_cache(maxsize=8)
def _build_icc_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without its pixel cache a transform can be shared between threads.
        target, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=flags)
    except OSError, ImageCms.PyCMSError:
        return None  # Viewers also ignore a damaged or mismatched profile.


@functools.lru_cache(maxsize=4)
def _build_gamut_lookup(chromaticities: Chromaticities) -> ImageFilter.Color3DLUT:
    """Map other primaries to those of sRGB, assuming sRGB's transfer curve."""
    matrix = np.linalg.solve(*map(_compute_rgb_to_xyz, (SRGB_CHROMATICITIES, chromaticities)))
    encoded = np.moveaxis(np.indices([LOOKUP_SIZE] * 3)[::-1], 0, -1) / (LOOKUP_SIZE - 1)
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    linear = (linear @ matrix.T).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(LOOKUP_SIZE, encoded.astype(np.float32))


def _compute_rgb_to_xyz(chromaticities: Chromaticities) -> Floats:
    xyz = np.array([(x, y, 1 - x - y) for x, y in chromaticities]).T
    primaries, white = xyz[:, :3], xyz[:, 3] / xyz[1, 3]
    return primaries * np.linalg.solve(primaries, white)
