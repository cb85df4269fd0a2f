"""The kind of a pair, from its files at full detail."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Mask, PixelBox, Pixels
from lookalike.core.exceptions import ImageError
from lookalike.duplicates.signatures import Signature
from lookalike.images import ImageSource, decode_image
from lookalike.images.decoding import iterate_frames
from lookalike.matching.pixel_copies import PixelComparison, compare_pixels
from lookalike.matching.registration import normalize_contrast, resize_pixels

DuplicateKind = Literal["identical", "copy", "edited"]

# Most false candidates fail at the first. The second decides `copy`, so small print must show.
COARSE_SIDE, FINE_SIDE = 224, 2000
REFINEMENT_SIDE = 240
MIN_AGREEING_FRACTION = 0.75
MAX_EDGE_ERROR = 0.005  # of a side; with more, something was cut off or added
MAX_STRETCH = 1.03
MAX_FRAME_COUNT = 500
MAX_REGION_COUNT = 12


@dataclass(frozen=True)
class Relation:
    kind: DuplicateKind
    reason: str
    regions: tuple[PixelBox, ...] = ()  # where the duplicate differs, in its own pixels


IDENTICAL = Relation("identical", "The files have the same bytes.")
COPY = Relation("copy", "It differs only by size, compression, tone, a turn or a mirror.")


@dataclass(frozen=True)
class Picture:
    source: ImageSource
    signature: Signature

    def decode(self, max_side: int) -> Pixels:
        size = self.signature.size
        return np.asarray(
            decode_image(self.source, max(max_side * min(size) // max(size) * 2 // 3, 1))
        )


def verify_pair(duplicate: Picture, original: Picture, matrix: Floats) -> Relation | None:
    """`matrix` maps the duplicate's pixels to the original's. Return None for another picture."""
    # The pair is compared in the frame of the image that the other covers.
    coverage = np.prod(original.signature.size) / np.prod(duplicate.signature.size)
    is_swapped = coverage < 0.9 * abs(np.linalg.det(matrix))
    pictures = [original, duplicate] if is_swapped else [duplicate, original]
    matrix, sizes = (
        np.linalg.inv(matrix) if is_swapped else matrix,
        [p.signature.size for p in pictures],
    )
    magnification = np.sqrt(abs(np.linalg.det(matrix))) * max(sizes[0]) / max(sizes[1])
    images = [
        pictures[0].decode(COARSE_SIDE),
        pictures[1].decode(round(COARSE_SIDE / magnification)),
    ]
    comparison = PixelComparison(0, np.zeros((1, 1), bool))
    if (whole := _snap_to_whole(matrix, sizes, tolerance=0.06)) is not None:
        comparison = _compare_at(images, sizes, whole, COARSE_SIDE)
    if comparison.agreeing_fraction < 0.95:
        matrix = _refine_transform(images, sizes, matrix)
        refined = _compare_at(images, sizes, matrix, COARSE_SIDE)
        if refined.agreeing_fraction > comparison.agreeing_fraction:
            # Decoding a JPEG at a reduced size can shift it by a fraction of a pixel.
            tolerance = max(MAX_EDGE_ERROR, 1 / min(map(min, sizes)))
            whole, comparison = _snap_to_whole(matrix, sizes, tolerance), refined
    if comparison.agreeing_fraction < MIN_AGREEING_FRACTION:
        return None
    to_duplicate = (matrix if whole is None else whole) if is_swapped else np.eye(3)
    if whole is None:
        reason = "It has something added around it." if is_swapped else "It was cropped."
        return Relation(
            "edited", reason, _find_regions(comparison.is_different, sizes[0], to_duplicate)
        )
    if not comparison.is_different.any() and min(map(max, sizes)) > COARSE_SIDE:
        images = [np.asarray(decode_image(picture.source)) for picture in pictures]
        comparison = _compare_at(images, sizes, whole, FINE_SIDE)
    if regions := _find_regions(comparison.is_different, sizes[0], to_duplicate):
        return Relation("edited", "Something in it was added or changed.", regions)
    stretch = np.linalg.cond(whole[:2, :2])
    if stretch > MAX_STRETCH + 1 / min(map(min, sizes)):
        return Relation("edited", "It was stretched.")
    if duplicate.signature.has_transparency and not original.signature.has_transparency:
        return Relation("edited", "It has transparency, which the other lacks.")
    if not _have_same_frames(pictures[0], pictures[1], whole):
        return Relation("edited", "Its other frames or pages differ.")
    return COPY


def _snap_to_whole(matrix: Floats, sizes: list[tuple[int, int]], tolerance: float) -> Floats | None:
    """Return the exact transform of one whole image onto the other, if `matrix` is near it."""
    source, target = (np.diag([*size, 1]) for size in sizes)
    unit = np.linalg.inv(target) @ matrix @ source
    is_near = np.abs(unit - unit.round()).max() < tolerance
    corners = unit.round()[:2] @ [[0, 1], [0, 1], [1, 1]]
    is_whole = is_near and np.array_equal(np.sort(corners), [[0, 1], [0, 1]])
    return target @ unit.round() @ np.linalg.inv(source) if is_whole else None


def _resample(
    images: list[Pixels], sizes: list[tuple[int, int]], matrix: Floats, max_side: int
) -> tuple[Pixels, Pixels, Floats, list[Floats]]:
    """Bring both to the resolution of the poorer.

    Also return the transform between the results, and those from each file to its result.
    """
    magnification = np.sqrt(abs(np.linalg.det(matrix)))
    scale = min(1, magnification, max_side / max(sizes[0]))
    size = (np.array(sizes[0]) * scale).round().clip(1)
    is_turned = abs(matrix[0, 0]) < abs(matrix[0, 1])
    factors = (size / sizes[0] / np.linalg.norm(matrix[:2, :2], axis=0))[:: -1 if is_turned else 1]
    new_sizes = size, (factors * sizes[1]).round().clip(1)
    first, second = (
        resize_pixels(image, tuple(new.astype(int)))
        for image, new in zip(images, new_sizes, strict=True)
    )
    to_results = [
        np.array([[x, 0, -0.5], [0, y, -0.5], [0, 0, 1]]) for x, y in np.divide(new_sizes, sizes)
    ]
    return first, second, to_results[1] @ matrix @ np.linalg.inv(to_results[0]), to_results


def _compare_at(
    images: list[Pixels], sizes: list[tuple[int, int]], matrix: Floats, max_side: int
) -> PixelComparison:
    first, second, between, _ = _resample(images, sizes, matrix, max_side)
    arguments, inverse = (between[:2], first.shape[1::-1]), cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(
        second, *arguments, flags=cv2.INTER_CUBIC | inverse, borderMode=cv2.BORDER_REPLICATE
    )
    covered = cv2.warpAffine(np.ones(second.shape[:2], np.uint8), *arguments, flags=inverse)
    if not (is_shared := cv2.erode(covered, np.ones((7, 7))) > 0).any():
        return PixelComparison(0, is_shared)
    return compare_pixels(first, warped.astype(np.uint8, copy=False), is_shared)


def _refine_transform(images: list[Pixels], sizes: list[tuple[int, int]], matrix: Floats) -> Floats:
    """Refine only the scale, angle and offset: a freer fit would also align another photo."""
    left, scales, right = np.linalg.svd(matrix[:2, :2])
    linear, centre = left @ right * np.sqrt(scales.prod()), np.array(sizes[0]) / 2
    matrix = np.vstack(
        [np.column_stack([linear, matrix[:2] @ (*centre, 1) - linear @ centre]), [0, 0, 1]]
    )
    for side in (REFINEMENT_SIDE // 2, REFINEMENT_SIDE):
        *resampled, between, (to_first, to_second) = _resample(images, sizes, matrix, side)
        first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in resampled)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        second = cv2.warpAffine(
            second, between[:2], first.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        first, second = normalize_contrast(first), normalize_contrast(second)
        if (corners := cv2.goodFeaturesToTrack(first, 80, 0.02, 5)) is None:
            break
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
            first, second, corners, None, winSize=(11, 11), maxLevel=1
        )
        if is_found.sum() < 6:
            break
        correction = cv2.estimateAffinePartial2D(
            corners[is_found > 0], moved[is_found > 0], ransacReprojThreshold=0.5
        )[0]
        if correction is None or abs(np.linalg.det(correction[:, :2]) - 1) > 0.2:
            break
        matrix = np.linalg.inv(to_second) @ between @ np.vstack([correction, [0, 0, 1]]) @ to_first
    return matrix


def _find_regions(
    is_different: Mask, size: tuple[int, int], matrix: Floats
) -> tuple[PixelBox, ...]:
    """Return the boxes of the largest differences in a file of `size`, moved by `matrix`."""
    radius = max(is_different.shape) // 60 + 1
    joined = cv2.dilate(is_different.astype(np.uint8), np.ones((2 * radius + 1,) * 2))
    stats = cv2.connectedComponentsWithStats(joined)[2][1:]
    stats = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])[:MAX_REGION_COUNT]]
    boxes = (
        np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        * (size * 2)
        / (joined.shape[::-1] * 2)
    )
    corners = np.sort(boxes.reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2], axis=1)
    return tuple(map(tuple, corners.reshape(-1, 4).round().astype(int).tolist()))


def _have_same_frames(duplicate: Picture, original: Picture, matrix: Floats) -> bool:
    count = duplicate.signature.frame_count
    if count != original.signature.frame_count or count > MAX_FRAME_COUNT:
        return False
    sizes = [duplicate.signature.size, original.signature.size]
    frames = (islice(iterate_frames(picture.source), 1, None) for picture in (duplicate, original))
    try:
        return count == 1 or not any(
            _compare_at(list(map(np.asarray, pair)), sizes, matrix, FINE_SIDE).is_different.any()
            for pair in zip(*frames, strict=False)
        )
    except ImageError:
        return False
