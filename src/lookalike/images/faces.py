"""Aligning a face on its five landmarks."""

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.core.arrays import Pixels

# Eyes, nose and mouth corners in a 112 px crop, where ArcFace and its followers expect them.
TEMPLATE = np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299]) + 1j * np.array(
    [51.6963, 51.5014, 71.7366, 92.3655, 92.2041]
)

Face = NDArray[np.float32]  # left, top, width, height, five (x, y) landmarks, confidence


def measure_roll(face: Face) -> float:
    """Return the face's clockwise angle in radians."""
    return -float(np.angle(_fit_template(face, 1)[0]))


def align_face(image: Image.Image, face: Face, width: int, height: int) -> Image.Image:
    similarity, offset = _fit_template(face, min(width, height) / 112)
    get_reduced = functools.partial(reduce_image, image)
    return Image.fromarray(warp_image(get_reduced, similarity, offset, (width, height), 0.75))


def reduce_image(image: Image.Image, factor: int) -> Pixels:
    return np.asarray(image.reduce(factor) if factor > 1 else image)


def warp_image(
    get_reduced: Callable[[int], Pixels],
    similarity: complex,
    offset: complex,
    size: tuple[int, int],
    min_scale: float = 1,
) -> Pixels:
    """Move each point z of an image to `similarity * z + offset`.

    Warping alone would skip pixels, so the image is first reduced by `min_scale / scale`.
    """
    factor = max(int(min_scale / abs(similarity)), 1)
    offset += similarity * (factor - 1) / 2 * (1 + 1j)
    a, b = (factor * similarity).real, (factor * similarity).imag
    matrix = np.array([[a, -b, offset.real], [b, a, offset.imag]])
    return cv2.warpAffine(get_reduced(factor), matrix, size).astype(np.uint8, copy=False)


def _fit_template(face: Face, scale: float) -> tuple[complex, complex]:
    """Return the scaled rotation and the offset that lay the face on it, by least squares."""
    points, target = face[4:14:2].astype(np.float64) + 1j * face[5:14:2], TEMPLATE * scale
    centred = points - points.mean()
    similarity = np.vdot(centred, target) / np.vdot(centred, centred)
    return complex(similarity), complex(target.mean() - similarity * points.mean())
