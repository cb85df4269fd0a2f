"""Aligned photos of one carton: they show real fingers, glare, folds and side faces."""

import itertools
from pathlib import Path

import cv2
import numpy as np
from samples import NO, UNKNOWN, YES

from lookalike.matching.appearance import find_object_mask
from lookalike.matching.homography import align_keypoints
from lookalike.matching.keypoints import detect_keypoints
from lookalike.matching.registration import Registration, register_images
from lookalike.matching.verification import verify_alignment

MIN_VERIFICATION = 0.45
HELD_OUT_BRAND = "God-Morgon"  # The `cartons` benchmark shows it.


def read_pixels(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def list_classes(data: Path) -> list[Path]:
    directories = sorted((data / "grocery" / "train").iterdir())
    return [directory for directory in directories if HELD_OUT_BRAND not in directory.name]


def _label_hidden(registration: Registration, mask: np.ndarray) -> np.ndarray:
    """Only print that agrees is surely visible, and only the scene is surely not."""
    first, second = (
        cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1)
        for image in (registration.reference, registration.query)
    )
    first, second = (image - cv2.blur(image, (15, 15)) for image in (first, second))
    products = [cv2.blur(a * b, (15, 15)) for a, b in [(first, second), [first] * 2, [second] * 2]]
    is_alike = products[0] > 0.8 * np.sqrt((products[1] + 9) * (products[2] + 9))
    is_near = cv2.dilate(mask.astype(np.uint8), np.ones((15, 15))) > 0
    return np.select([~is_near | ~registration.is_inside, is_alike & mask], [YES, NO], UNKNOWN)


def align_class(directory: Path) -> list[tuple[np.ndarray, ...]]:
    """Return (reference, query, the surely printed part, `hidden`) for a class of `grocery`."""
    studio = read_pixels(directory.parents[2] / "shop/catalogue" / directory.name / "studio.jpg")
    studio_keypoints, studio_mask = detect_keypoints(studio, 1000), find_object_mask(studio)
    views = [(studio, np.eye(3), None)]
    for path in sorted(directory.iterdir()):
        pixels = read_pixels(path)
        alignment = align_keypoints(detect_keypoints(pixels, 1500), studio_keypoints)
        if alignment and verify_alignment(pixels, studio, alignment).score > MIN_VERIFICATION:
            views.append((pixels, alignment.matrix, alignment.inliers))
    pairs = []
    for (reference, to_reference, _), (query, to_query, inliers) in itertools.combinations(
        views, 2
    ):
        scaled = np.diag([max(reference.shape[:2])] * 2 + [1]) @ to_reference
        points = cv2.perspectiveTransform(inliers[None].astype(np.float64), scaled)[0]
        core = np.zeros(reference.shape[:2], np.uint8)
        cv2.fillConvexPoly(core, cv2.convexHull(points.astype(np.int32)), 1)
        scaled = scaled @ np.diag([1 / max(studio.shape[:2])] * 2 + [1])
        mask = cv2.warpPerspective(studio_mask.astype(np.uint8), scaled, core.shape[::-1]) > 0
        matrix = to_query @ np.linalg.inv(to_reference)
        registration = register_images(query, reference, matrix, mask, margin=0.25)
        is_inside = registration.is_inside[..., None]
        images = (
            np.where(is_inside, image, np.uint8(128))
            for image in (registration.reference, registration.query)
        )
        is_core = registration.crop_mask(core > 0) & registration.is_inside
        pair = (*images, is_core, _label_hidden(registration, registration.crop_mask(mask)))
        pairs += [pair] * (4 if reference is studio else 1)
    return pairs
