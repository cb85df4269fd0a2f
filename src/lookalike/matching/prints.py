"""Comparing printed things: locate the reference in the query, align them, and detect changes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Indices, Mask, PixelBox, Pixels
from lookalike.matching.appearance import find_object_mask
from lookalike.matching.changes import STRIDE, detect_changes, reduce_mask
from lookalike.matching.homography import Alignment, align_keypoints
from lookalike.matching.keypoints import MAX_QUERY_COUNT, detect_keypoints
from lookalike.matching.registration import Registration, register_images

# The detector's log odds, averaged over 3 x 3 cells
CHANGED_ABOVE, UNCHANGED_BELOW, NO_EVIDENCE = 3.0, 0.7, -10.0
SURELY_SEEN_BELOW = -1.0
COVERING_EVIDENCE = 2.0  # enough to withhold `consistent`, but not for `suspect`
MIN_COVERING_FRACTION, MAX_GLARE_SATURATION = 0.004, 0.3
MIN_INLIER_COUNT = 12
MIN_AGREEING_FRACTION = 0.25  # With less, the two share only a logo or a backdrop.
MIN_SEEN_FRACTION = 0.7
MIN_EXTENT_FRACTION = 0.04  # of a photo, for the object in it
PLANE_GAP = 0.03  # of the longer side, between the keypoints of two planes
MAX_CENTRE_DISTANCE = 0.12
SCENE_MARGIN = 0.2  # The detector needs to see where an object in a scene ends.


class PrintImage:
    """An image with its keypoints, and with the object's extent where that is known.

    Args:
        pixels: (height, width, 3) RGB.
        full_size: The width and height of the file, which `pixels` may be reduced from.
    """

    def __init__(self, pixels: Pixels, full_size: tuple[int, int]) -> None:
        self.pixels, self.full_size = pixels, full_size
        self.keypoints = detect_keypoints(pixels, MAX_QUERY_COUNT)
        self.is_in_scene = False

    @functools.cached_property
    def extent(self) -> Mask | None:
        """None without a plain background: the object may fill the image, or be in a scene."""
        step = max(self.pixels.shape[:2]) // 500 + 1
        mask = find_object_mask(np.ascontiguousarray(self.pixels[::step, ::step]))
        return None if mask.all() else resize_mask(mask, self.pixels.shape)

    @functools.cached_property
    def mirrored(self) -> Self:
        return type(self)(np.ascontiguousarray(self.pixels[:, ::-1]), self.full_size)

    def measure_box(self, points: Floats, is_mirrored: bool = False) -> PixelBox:
        """Return the box around (count, 2) points of `pixels`, in the pixels of the file."""
        fractions = ((points + 0.5) / self.pixels.shape[1::-1]).clip(0, 1)
        if is_mirrored:
            fractions[:, 0] = 1 - fractions[:, 0]
        corners = np.array([fractions.min(axis=0), fractions.max(axis=0)]) * self.full_size
        return tuple(corners.round().astype(int).ravel().tolist())

    def set_extent_in_scene(self, extent: Mask) -> None:
        """Also drop the scene's keypoints, which could align with a query's scene."""
        self.extent, self.is_in_scene = extent, True
        height, width = extent.shape
        points = self.keypoints.geometry[:, :2] * max(height, width)
        columns, rows = points.astype(int).clip(0, (width - 1, height - 1)).T
        self.keypoints = self.keypoints.select(extent[rows, columns])


@dataclass(frozen=True)
class PrintComparison:
    """The arrays are (rows, columns) cells of the registration's canvas."""

    registration: Registration
    changed: Floats  # log odds
    is_object: Mask
    is_seen: Mask  # the part of the object that both images show
    hidden: Floats  # log odds
    extent_is_inferred: bool = False

    @functools.cached_property
    def evidence(self) -> Floats:
        """A single cell is no evidence, and nor is one outside the object."""
        smooth = cv2.blur(self.changed.clip(NO_EVIDENCE), (3, 3))
        return np.where(self.is_object, smooth, NO_EVIDENCE)

    @property
    def score(self) -> float:
        return float(self.evidence.max())

    @property
    def seen_fraction(self) -> float:
        return float(self.is_seen.sum() / max(int(self.is_object.sum()), 1))

    @property
    def agreeing_fraction(self) -> float:
        return float((self.is_seen & (self.evidence < 0)).sum() / max(int(self.is_object.sum()), 1))

    @property
    def query_points(self) -> Floats:
        """(rows, columns, 2): the x and y of each cell in the query's pixels."""
        return self.registration.query_points[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]

    @property
    def reference_points(self) -> Floats:
        (left, top, right, bottom), (rows, columns) = self.registration.box, self.changed.shape
        return np.dstack(
            np.meshgrid(np.linspace(left, right, columns), np.linspace(top, bottom, rows))
        )

    def find_outline(self) -> tuple[Indices, Indices]:
        """Return the rows and columns of the object's convex hull."""
        columns, rows = cv2.convexHull(cv2.findNonZero(self.is_object.astype(np.uint8)))[:, 0].T
        return rows, columns

    def find_regions(self) -> list[Mask]:
        """Return the cells of each difference, strongest first. Faint ones yield to clear ones."""
        floor = CHANGED_ABOVE if self.score > CHANGED_ABOVE else UNCHANGED_BELOW
        is_marked = (self.evidence > UNCHANGED_BELOW).astype(np.uint8)
        count, components = cv2.connectedComponents(cv2.dilate(is_marked, np.ones((3, 3))))
        regions = [components == label for label in range(1, count)]
        regions.sort(key=lambda cells: -self.evidence[cells].max())
        return [cells for cells in regions if self.evidence[cells].max() > floor]

    def move_to_reference(self, cells: Mask, shape: tuple[int, ...]) -> Mask:
        """Return a mask of the reference's `shape`."""
        left, top, right, bottom = self.registration.box
        mask = np.zeros(shape[:2], bool)
        mask[top:bottom, left:right] = resize_mask(cells, (bottom - top, right - left))
        return mask

    def move_to_cells(self, mask: Mask) -> Mask:
        return reduce_mask(self.registration.crop_mask(mask))

    def merge(self, others: Sequence[Self]) -> Self:
        """Average with comparisons of the same query and other references, where those see it."""
        weights = self.is_seen + 0.05
        total, is_seen = self.changed.clip(NO_EVIDENCE) * weights, self.is_seen.copy()
        for other in others:
            to_own = np.linalg.inv(self._fit_cells_to_query()) @ other._fit_cells_to_query()
            changed, weight = (
                cv2.warpPerspective(values.astype(np.float32), to_own, is_seen.shape[::-1])
                for values in (other.changed.clip(NO_EVIDENCE), other.is_seen)
            )
            total, weights = total + changed * weight, weights + weight
            is_seen |= (weight > 0.5) & self.is_object
        return replace(self, changed=total / weights, is_seen=is_seen)

    def _fit_cells_to_query(self) -> Floats:
        cells = np.argwhere(self.is_object)
        cells = cells[:: len(cells) // 150 + 1]
        points = self.query_points[cells[:, 0], cells[:, 1]]
        return np.asarray(cv2.findHomography(cells[:, ::-1].astype(np.float32), points)[0], float)


@dataclass(frozen=True)
class PrintPair:
    comparison: PrintComparison
    reference: PrintImage
    query: PrintImage


def measure_canvas_box(cells: Mask) -> PixelBox:
    left, top, width, height = (STRIDE * n for n in cv2.boundingRect(cells.astype(np.uint8)))
    return left, top, left + width, top + height


def is_near_centre(points: Floats) -> bool:
    """Say whether any of (count, 2) points, as fractions of the sides, is in the middle."""
    return bool(np.abs(points - 0.5).max(axis=1).min() < MAX_CENTRE_DISTANCE)


def resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    return cv2.resize(255 * mask.astype(np.uint8), shape[1::-1]) > 127


def locate_print(query: PrintImage, reference: PrintImage) -> Alignment | None:
    """Two photos from one spot share their scene too. The more central plane is the object."""
    alignment = align_keypoints(query.keypoints, reference.keypoints)
    if not alignment or len(alignment.inliers) < MIN_INLIER_COUNT:
        return None
    if reference.extent is not None:
        return alignment
    keypoints, shape = reference.keypoints, reference.pixels.shape
    gaps = np.abs(keypoints.geometry[:, None, :2] - alignment.inliers[None, ::3]).max(axis=2)
    other = align_keypoints(query.keypoints, keypoints.select(gaps.min(axis=1) > PLANE_GAP))
    if not other or len(other.inliers) < 1.5 * MIN_INLIER_COUNT:
        return alignment
    planes = [plane.inliers * max(shape[:2]) / shape[1::-1] for plane in (alignment, other)]
    first, second = (np.median(np.linalg.norm(points - 0.5, axis=1)) for points in planes)
    area = cv2.contourArea(cv2.convexHull(planes[1].astype(np.float32)))
    return other if second < 0.7 * first and area > MIN_EXTENT_FRACTION / 1.5 else alignment


def compare_prints(
    query: PrintImage, reference: PrintImage, alignment: Alignment
) -> PrintComparison | None:
    """Return None if too little agrees for the query to show the reference's object."""
    margin = SCENE_MARGIN * reference.is_in_scene
    comparison = _compare_within(query, reference, alignment, reference.extent, margin)
    if reference.extent is None:
        extent = _find_object_in_scene(comparison, alignment, reference)
        if extent is not None:
            comparison = _compare_within(query, reference, alignment, extent, SCENE_MARGIN)
            comparison = replace(comparison, extent_is_inferred=True)
    return comparison if comparison.agreeing_fraction >= MIN_AGREEING_FRACTION else None


def infer_extent(
    views: Sequence[tuple[PrintImage, Alignment]], reference: PrintImage
) -> Mask | None:
    """Return where other photos of the object agree with a reference, whose scene they lack."""
    extents = []
    for view, alignment in views:
        comparison = _compare_within(view, reference, alignment)
        agreeing = replace(comparison, is_seen=comparison.is_seen & (comparison.evidence < 0))
        extents.append(_find_object_in_scene(agreeing, alignment, reference))
    known = [extent for extent in extents if extent is not None]
    majority = 2 * np.sum(known, axis=0, dtype=np.uint8) >= len(known)
    return _fill_hull(majority) if known and majority.mean() > MIN_EXTENT_FRACTION else None


def compare_pair(a: PrintImage, b: PrintImage) -> PrintPair | None:
    """The result does not depend on the order: a studio picture serves as the reference."""
    reference, query = sorted(
        (a, b), key=lambda image: (image.extent is None, -len(image.keypoints), image.pixels.sum())
    )
    alignment = locate_print(query, reference)
    comparison = alignment and compare_prints(query, reference, alignment)
    return PrintPair(comparison, reference, query) if comparison else None


def _compare_within(
    query: PrintImage,
    reference: PrintImage,
    alignment: Alignment,
    extent: Mask | None = None,
    margin: float = 0,
) -> PrintComparison:
    extent = np.ones(reference.pixels.shape[:2], bool) if extent is None else extent
    registration = register_images(query.pixels, reference.pixels, alignment.matrix, extent, margin)
    changed, hidden = detect_changes(
        registration.reference, registration.query, registration.is_inside
    )
    is_object = reduce_mask(registration.crop_mask(extent))
    is_covered = _find_coverings(registration, is_object, hidden)
    changed = np.where(is_covered, changed.clip(COVERING_EVIDENCE), changed)
    return PrintComparison(registration, changed, is_object, is_object & (hidden < 0), hidden)


def _find_coverings(registration: Registration, is_object: Mask, hidden: Floats) -> Mask:
    """Return the hidden regions that may be stickers: a finger reaches the edge; glare is pale."""
    is_inner = is_object & np.isfinite(hidden)
    is_inner = cv2.erode(is_inner.astype(np.uint8), np.ones((5, 5)), borderValue=0) > 0
    pixels = registration.query[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
    saturations = np.ptp(pixels, axis=2) / pixels.max(axis=2).clip(1)
    count, components = cv2.connectedComponents((hidden > 0).astype(np.uint8))
    is_covered = np.zeros_like(is_object)
    for cells in (components == label for label in range(1, count)):
        is_island = is_inner[cells].all() and cells.sum() > MIN_COVERING_FRACTION * is_object.sum()
        if is_island and np.median(saturations[cells]) > MAX_GLARE_SATURATION:
            is_covered |= cells
    return is_covered


def _fill_hull(mask: Mask) -> Mask:
    filled = mask.astype(np.uint8)
    return cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(filled)), 1) > 0


def _find_object_in_scene(
    comparison: PrintComparison, alignment: Alignment, reference: PrintImage
) -> Mask | None:
    """Return the hull of what both images show, unless that spans the image, as an artwork does."""
    is_seen = cv2.morphologyEx(
        (comparison.is_seen & (comparison.hidden < SURELY_SEEN_BELOW)).astype(np.uint8),
        cv2.MORPH_OPEN,
        np.ones((3, 3)),
    )
    count, labels = cv2.connectedComponents(is_seen)
    components = labels.astype(np.int64)
    size = np.array(is_seen.shape[::-1])
    points = alignment.inliers * max(reference.pixels.shape[:2]) / reference.pixels.shape[1::-1]
    columns, rows = (points * size).astype(int).clip(0, size - 1).T
    votes = np.bincount(components[rows, columns], minlength=count)
    is_supported = (votes >= 0.15 * len(rows)) & (np.arange(count) > 0)
    if is_supported[components].mean() < MIN_EXTENT_FRACTION:
        return None
    hull = _fill_hull(is_supported[components])
    if not is_near_centre(np.argwhere(hull)[:, ::-1] / size):  # It is a shelf behind the object.
        return None
    is_outside = ~reduce_mask(comparison.registration.is_inside)
    # Where the query's frame cuts the object, the object may go on.
    is_cut = cv2.dilate(is_outside.astype(np.uint8), np.ones((5, 5))) > 0
    ends = hull | (is_outside if (hull & is_cut).sum() > 0.04 * hull.sum() else False)
    borders = ends[:3], ends[-3:], ends[:, :3].T, ends[:, -3:].T
    if sum(border.any(axis=0).mean() > 0.3 for border in borders) > 2:
        return None
    return comparison.move_to_reference(hull, reference.pixels.shape)
