"""Laying a query on a reference, pixel on pixel, also where the surface is bent or curved."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Mask, PixelBox, Pixels

# The side of a square with the canvas's area. Detail follows the poorer of the two images.
MIN_CANVAS_SIDE, MAX_CANVAS_SIDE, CANVAS_SCALE = 176, 352, 0.85
CANVAS_STEP = 16
TRACKING_SIDE = 256
MIN_TRACK_COUNT = 12
# The bend is too smooth to follow a moved or enlarged part of the print, which must stay visible.
BEND_GRID_SIDE, BEND_WIDTH, BEND_PENALTY = 5, 0.3, 0.03


@dataclass(frozen=True)
class Registration:
    """Two images on one canvas, which covers a box of the reference."""

    reference: Pixels  # (height, width, 3)
    query: Pixels  # (height, width, 3)
    query_points: Floats  # (height, width, 2): each pixel's x and y in the query's pixels
    is_inside: Mask  # (height, width): whether the query covers the pixel
    box: PixelBox  # in the reference's pixels

    def crop_mask(self, mask: Mask) -> Mask:
        """Move a mask of the reference's size onto the canvas."""
        left, top, right, bottom = self.box
        cropped = mask[top:bottom, left:right].astype(np.uint8)
        size = self.is_inside.shape[::-1]
        return cv2.resize(cropped, size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def register_images(
    query: Pixels, reference: Pixels, matrix: Floats, mask: Mask, margin: float = 0
) -> Registration:
    """Resample both images on a canvas around the object.

    Args:
        query: (height, width, 3) RGB, at any size.
        reference: Likewise.
        matrix: An `Alignment`'s matrix, from the reference to the query.
        mask: The object's pixels in `reference`.
        margin: How much around the object's box to include, as a fraction of its shorter side.
    """
    left, top, right, bottom = box = _find_box(mask, margin)
    matrix = np.diag([max(query.shape[:2])] * 2 + [1]) @ matrix
    matrix = matrix @ np.diag([1 / max(reference.shape[:2])] * 2 + [1])
    query_scale = _measure_scale(matrix, ((left + right) / 2, (top + bottom) / 2))
    box_side = float(np.sqrt((right - left) * (bottom - top)))
    side = np.clip(CANVAS_SCALE * box_side * min(query_scale, 1), MIN_CANVAS_SIDE, MAX_CANVAS_SIDE)
    width, height = (
        max(round(length * side / box_side / CANVAS_STEP), 2) * CANVAS_STEP
        for length in (right - left, bottom - top)
    )
    canvas = resize_pixels(reference[top:bottom, left:right], (width, height))
    x_step, y_step = (right - left) / width, (bottom - top) / height
    matrix = matrix @ np.array(
        [[x_step, 0, left + (x_step - 1) / 2], [0, y_step, top + (y_step - 1) / 2], [0, 0, 1]]
    )
    # Sampling alone would skip pixels of a query that is finer than the canvas.
    reduction = min(1.2 * side / (box_side * query_scale), 1)
    query_size = np.array(query.shape[1::-1])
    reduced = resize_pixels(query, tuple((query_size * reduction).round().astype(int).clip(1)))
    factors = (np.array(reduced.shape[1::-1]) / query_size).astype(np.float32)

    def sample_query(points: Floats) -> tuple[Pixels, Mask]:
        points = (points + 0.5) * factors - 0.5
        pixels = cv2.remap(reduced, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        is_inside = cv2.inRange(points, (-0.5, -0.5), np.array(reduced.shape[1::-1]) - 0.5) > 0
        return pixels.astype(np.uint8, copy=False), is_inside

    grid = np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (width, height))))
    canvas_mask = cv2.resize(mask[top:bottom, left:right].astype(np.uint8), (width, height))
    tracker = _Tracker(canvas, canvas_mask)
    if tracks := tracker.track(*sample_query(_transform(grid, matrix))):
        correction = cv2.findHomography(*tracks, cv2.USAC_DEFAULT, side / 100, maxIters=300)[0]
        if correction is not None and np.abs(_transform(grid, correction) - grid).max() < side / 4:
            matrix = matrix @ correction
    if tracks := tracker.track(*sample_query(_transform(grid, matrix))):
        grid += _fit_bend(*tracks, (width, height))
    points = _transform(grid, matrix)
    pixels, is_inside = sample_query(points)
    return Registration(canvas, pixels, points, is_inside, box)


def resize_pixels(pixels: np.ndarray, size: tuple[int, ...]) -> Pixels:
    """`size` is the width and height."""
    is_reduced = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    interpolation = cv2.INTER_AREA if is_reduced else cv2.INTER_CUBIC
    return cv2.resize(pixels, size, interpolation=interpolation).astype(np.uint8, copy=False)


def _find_box(mask: Mask, margin: float) -> PixelBox:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    padding = round(margin * min(width, height))
    right, bottom = left + width + padding, top + height + padding
    return (
        max(left - padding, 0),
        max(top - padding, 0),
        min(right, mask.shape[1]),
        min(bottom, mask.shape[0]),
    )


def _transform(points: Floats, matrix: np.ndarray) -> Floats:
    return cv2.perspectiveTransform(points, matrix).astype(np.float32, copy=False)


def _measure_scale(matrix: Floats, point: tuple[float, float]) -> float:
    """Return how many pixels of the target one pixel of the source spans at `point`."""
    depth = matrix[2] @ (*point, 1)
    return float(np.sqrt(abs(np.linalg.det(matrix) / depth**3)))


class _Tracker:
    """Follows the reference's corners into a query that already lies roughly on it."""

    def __init__(self, reference: Pixels, mask: np.ndarray) -> None:
        self._scale = min(TRACKING_SIDE / np.sqrt(mask.size), 1)
        self._size = tuple(round(side * self._scale) for side in mask.shape[::-1])
        self._reference = self._prepare(reference)
        self._corners = cv2.goodFeaturesToTrack(
            self._reference, 250, 0.03, 7, mask=cv2.resize(mask, self._size)
        )

    def track(self, query: Pixels, is_inside: Mask) -> tuple[Floats, Floats] | None:
        """Return (count, 2) canvas points in the reference, and the same points in the query."""
        if self._corners is None:
            return None
        moved, is_found, errors = cv2.calcOpticalFlowPyrLK(
            self._reference,
            self._prepare(query),
            self._corners,
            None,
            winSize=(17, 17),
            maxLevel=2,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03),
        )
        factors = (np.array(is_inside.shape[::-1]) / self._size).astype(np.float32)
        source, target = ((points[:, 0] + 0.5) * factors - 0.5 for points in (self._corners, moved))
        columns, rows = source.astype(int).T
        # Unrelated windows differ by about 45 levels.
        is_valid = (is_found[:, 0] > 0) & (errors[:, 0] < 26) & is_inside[rows, columns]
        return (source[is_valid], target[is_valid]) if is_valid.sum() >= MIN_TRACK_COUNT else None

    def _prepare(self, pixels: Pixels) -> Pixels:
        return normalize_contrast(
            cv2.cvtColor(resize_pixels(pixels, self._size), cv2.COLOR_RGB2GRAY)
        )


def normalize_contrast(grey: np.ndarray) -> Pixels:
    """Keep only local detail, which light and tone do not change, for tracking."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    detail = smooth - cv2.blur(smooth, (15, 15))
    contrast = np.sqrt(cv2.blur(detail * detail, (21, 21)).clip(0) + 16)
    return (128 + 48 * detail / contrast).clip(0, 255).astype(np.uint8)


def _fit_bend(source: Floats, target: Floats, size: tuple[int, int]) -> Floats:
    """Return (height, width, 2) offsets: a robust fit of smooth bumps to the tracked points."""
    centres = np.linspace(0, 1, BEND_GRID_SIDE)

    def compute_bumps(positions: Floats, length: int) -> Floats:
        return np.exp(-0.5 * ((positions[:, None] / length - centres) / BEND_WIDTH) ** 2)

    across, down = (compute_bumps(source[:, axis], size[axis]) for axis in (0, 1))
    design = (down[:, :, None] * across[:, None]).reshape(len(source), -1)
    offsets, unit = target - source, np.sqrt(size[0] * size[1]) / 200
    residuals = offsets
    for tolerance in (4, 2, 1, 1, 0.7):
        weights = 1 / (1 + (residuals**2).sum(axis=1) / (tolerance * unit) ** 2) ** 2
        weighted = design.T * weights
        penalty = BEND_PENALTY * np.eye(design.shape[1])
        coefficients = np.linalg.solve(weighted @ design + penalty, weighted @ offsets)
        residuals = offsets - design @ coefficients
    across, down = (compute_bumps(np.arange(length, dtype=float), length) for length in size)
    planes = coefficients.T.reshape(2, BEND_GRID_SIDE, BEND_GRID_SIDE)
    return np.dstack([down @ plane @ across.T for plane in planes]).astype(np.float32)
