"""Where one image lies on another, from their signatures alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats
from lookalike.duplicates.signatures import KEYPOINT_SIDE, THUMBNAIL_SIDE, Signature
from lookalike.matching.homography import find_correspondences

MIN_INLIER_COUNT = 4
MIN_CORRELATION = 0.65  # of the thumbnails' detail
MIN_OVERLAP = 0.6  # of the image that is more covered
MAX_TILT = np.radians(8)
# The eight mirrors and quarter turns of the unit square, about its centre
SYMMETRIES = [
    np.vstack([np.column_stack([linear, 0.5 - linear.sum(axis=1) / 2]), [0, 0, 1]])
    for axes in (np.eye(2), np.eye(2)[::-1])
    for linear in (axes * signs for signs in ((1, 1), (1, -1), (-1, 1), (-1, -1)))
]


@dataclass(frozen=True)
class Placement:
    matrix: Floats  # (3, 3), from the first file to the second; a pixel's corner is an integer
    correlation: float


def place_image(first: Signature, second: Signature) -> Placement | None:
    """Return the transform under which the thumbnails agree, if there is one."""
    details, best = [_extract_detail(s.thumbnail) for s in (first, second)], None
    for matrix in _propose_transforms(first, second, details):
        correlation = _correlate(details[0], details[1], matrix)
        if correlation > (best.correlation if best else MIN_CORRELATION):
            in_pixels = _map_unit_square(second) @ matrix @ np.linalg.inv(_map_unit_square(first))
            best = Placement(in_pixels, correlation)
        if correlation > 0.95:
            break
    return best


def _map_unit_square(signature: Signature) -> Floats:
    (left, top), (width, height) = signature.content_box[0], signature.content_size
    return np.array([[width, 0, left], [0, height, top], [0, 0, 1]])


def _extract_detail(thumbnail: np.ndarray) -> Floats:
    """Compressed contrast keeps a watermark or a highlight from dominating."""
    values = thumbnail.astype(np.float32)
    return np.tanh(
        (
            cv2.blur(values, (2, 2), anchor=(0, 0))
            + cv2.blur(values, (2, 2))
            - 2 * cv2.blur(values, (7, 7))
        )
        / 40
    )


def _propose_transforms(
    first: Signature, second: Signature, details: list[Floats]
) -> Iterator[Floats]:
    """Yield transforms between the unit squares of the two contents."""
    views = [
        view[::y, ::x] for view in (details[1], details[1].T) for x in (1, -1) for y in (1, -1)
    ]
    yield SYMMETRIES[int(np.argmax([np.vdot(details[0], view) for view in views]))]
    source, target = first.keypoints, second.keypoints
    extents = [s.content_size / s.content_size.max() for s in (first, second)]
    for is_mirrored in (False, True):
        view = source.mirror(extents[0][0] - 1 / KEYPOINT_SIDE) if is_mirrored else source
        rows, columns = find_correspondences(view, target)
        if len(rows) < MIN_INLIER_COUNT:
            continue
        points = [
            k.geometry[i, :2] + 0.25 / KEYPOINT_SIDE for k, i in ((view, rows), (target, columns))
        ]
        affine, inliers = cv2.estimateAffinePartial2D(
            points[0], points[1], ransacReprojThreshold=0.015, maxIters=100
        )
        if affine is None or inliers.sum() < MIN_INLIER_COUNT:
            continue
        if np.cos(4 * np.arctan2(affine[1, 0], affine[0, 0])) > np.cos(4 * MAX_TILT):
            flip = SYMMETRIES[2 * is_mirrored]
            scaled = np.vstack([affine, [0, 0, 1]]) @ np.diag([*extents[0], 1]) @ flip
            yield np.diag([*(1 / extents[1]), 1]) @ scaled


def _correlate(first: Floats, second: Floats, matrix: Floats) -> float:
    """Compare on the grid of the image that is magnified less."""
    area = abs(np.linalg.det(matrix))
    if not 0.04 < area < 25:
        return 0
    if area < 1:
        first, second, matrix, area = second, first, np.linalg.inv(matrix), 1 / area
    if area > 1.5:
        second = cv2.GaussianBlur(second, (0, 0), 0.5 * (area - 1) ** 0.5)  # type: ignore[assignment]
    to_cells = np.array([[THUMBNAIL_SIDE, 0, -0.5], [0, THUMBNAIL_SIDE, -0.5], [0, 0, 1]])
    affine = (to_cells @ matrix @ np.linalg.inv(to_cells))[:2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(second, affine, first.shape, flags=flags, borderValue=[np.nan])
    is_shared = ~np.isnan(warped)
    if is_shared.mean() * area < MIN_OVERLAP:
        return 0
    a, b = first[is_shared], warped[is_shared]
    return float((a @ b + 0.01) / np.sqrt((a @ a + 0.01) * (b @ b + 0.01)))
