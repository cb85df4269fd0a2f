"""Comparing a reference's pixels with those of the query that lie on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Mask, Pixels
from lookalike.matching.homography import Alignment

COMPARISON_SIDE = 96  # coarse enough to tolerate a surface that is not quite flat
WINDOW_SIDE = 11
MIN_CONTRAST = 6  # the standard deviation of lightness, out of 255, in a window with print on it
MARGIN_TOLERANCE = 12  # the largest difference from the border's colour, out of 255
MIN_EDGE_GRADIENT, MIN_OPAQUE_DIFFERENCE = 30, 80


@dataclass(frozen=True)
class Appearance:
    structure: float  # the mean correlation of lightness in local windows
    colour: float  # the correlation of chroma over the whole object
    visible: float  # the fraction of the object that is inside the query
    outline: Floats  # (count, 2): the object's convex hull in the query, as in `Keypoints`


def has_plain_background(pixels: Pixels) -> bool:
    """Say whether most of the border is one colour, as in a studio picture or an artwork."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    differences = np.abs(border - _get_background(pixels)).max(axis=1)
    return bool((differences <= MARGIN_TOLERANCE).mean() > 0.5)


def _get_background(pixels: Pixels) -> Floats:
    return np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)


def find_object_mask(pixels: Pixels) -> Mask:
    """Return the convex hull of the edges on a plain background; without one, everything."""
    # A soft shadow differs from the background too, but has no edge.
    gradients = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    differences = np.abs(pixels - _get_background(pixels)).max(axis=2)
    is_object = (differences > MIN_OPAQUE_DIFFERENCE) | (
        (gradients > MIN_EDGE_GRADIENT) & (differences > MARGIN_TOLERANCE)
    )
    if not has_plain_background(pixels) or is_object.mean() < 0.02:
        return np.ones(pixels.shape[:2], bool)
    hull = cv2.convexHull(cv2.findNonZero(is_object.astype(np.uint8)))
    return cv2.fillConvexPoly(np.zeros(pixels.shape[:2], np.uint8), hull, 1) > 0


def compare_appearance(query: Pixels, reference: Pixels, alignment: Alignment) -> Appearance:
    """Both images are (height, width, 3) RGB, at any size."""
    width, height = (
        max(round(side * COMPARISON_SIDE / max(reference.shape[:2])), 2)
        for side in reference.shape[1::-1]
    )
    expected = cv2.resize(reference, (width, height), interpolation=cv2.INTER_AREA)
    # It is sampled finely and then reduced, as warping alone would skip pixels.
    to_query = np.diag([max(query.shape[:2])] * 2 + [1]) @ alignment.matrix
    to_query = to_query @ np.diag([1 / (3 * COMPARISON_SIDE)] * 2 + [1])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    opaque = cv2.cvtColor(query, cv2.COLOR_RGB2RGBA)
    warped = cv2.warpPerspective(opaque, to_query, (3 * width, 3 * height), flags=flags)
    actual = cv2.resize(warped, (width, height), interpolation=cv2.INTER_AREA)
    is_object = find_object_mask(expected)  # type: ignore[arg-type]
    hull = cv2.convexHull(cv2.findNonZero(is_object.astype(np.uint8)))[:, 0]
    outline = alignment.project((hull + 0.5) / COMPARISON_SIDE)
    is_visible = is_object & (actual[..., 3] == 255)
    interior = cv2.erode(is_visible.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    if interior.sum() < WINDOW_SIDE**2:
        return Appearance(0, 0, 0, outline)
    first, second = (
        cv2.GaussianBlur(
            cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2LAB).astype(np.float32), (0, 0), 0.8
        ).astype(np.float32, copy=False)
        for image in (expected, actual)
    )
    return Appearance(
        _correlate_locally(first[..., 0], second[..., 0], interior),
        _correlate_chroma(first[interior][:, 1:], second[interior][:, 1:]),
        float(is_visible.sum() / is_object.sum()),
        outline,
    )


def _correlate_locally(first: Floats, second: Floats, mask: Mask) -> float:
    """Local windows are unaffected by shading. Those that are blank in both images do not count."""

    def average(values: Floats) -> Floats:
        return cv2.blur(values, (WINDOW_SIDE, WINDOW_SIDE))[mask]  # type: ignore[return-value]

    first_mean, second_mean = average(first), average(second)
    first_variance = (average(first * first) - first_mean**2).clip(0)
    second_variance = (average(second * second) - second_mean**2).clip(0)
    covariance = average(first * second) - first_mean * second_mean
    correlations = covariance / np.sqrt((first_variance + 1) * (second_variance + 1))
    has_print = np.maximum(first_variance, second_variance) > MIN_CONTRAST**2
    return float(correlations[has_print].mean()) if has_print.any() else 0.0


def _correlate_chroma(first: Floats, second: Floats) -> float:
    """Each is (count, 2). Centring removes the white balance; two grey images correlate fully."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    noise = 4 * len(first)
    energies = [float(np.sum(values * values)) + noise for values in (first, second)]
    return float((np.sum(first * second) + noise) / np.sqrt(energies[0] * energies[1]))
