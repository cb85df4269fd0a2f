"""Testing a comparison of prints: would it have noticed an alteration of a given size?"""

from dataclasses import replace

import cv2
import numpy as np

from lookalike.matching.changes import STRIDE, detect_changes
from lookalike.matching.planting import ALTERATIONS, choose_box, plant_alteration
from lookalike.matching.prints import UNCHANGED_BELOW, PrintComparison, resize_mask

TEST_FRACTIONS = (0.0025, 0.005, 0.01, 0.02, 0.04)  # of the object's area
# These change only the detail, so they go unnoticed in a blurred image or on a blank object.
TEST_KINDS = ("erase", "mirror", "rescale", "shift")
MIN_CAUGHT_COUNT = 3


def is_alteration_caught(comparison: PrintComparison, fraction: float, seed: int = 0) -> bool:
    """Plant one of each kind in the query, and say whether most would keep it from passing."""
    registration, rng = comparison.registration, np.random.default_rng(seed)
    is_free = resize_mask(comparison.is_seen, registration.query.shape)
    area = fraction * comparison.is_object.sum() * STRIDE**2
    altered, boxes = registration.query, []
    for kind in TEST_KINDS:
        left, top, right, bottom = box = choose_box(registration.reference, is_free, area, rng)
        altered = plant_alteration(altered, box, ALTERATIONS[kind], rng)
        is_free[max(top - 8, 0) : bottom + 8, max(left - 8, 0) : right + 8] = False
        boxes.append(np.array(box) // STRIDE + (0, 0, 1, 1))
    changed = detect_changes(registration.reference, altered, registration.is_inside)[0]
    evidence = replace(comparison, changed=changed).evidence
    peaks = [evidence[top:bottom, left:right].max() for left, top, right, bottom in boxes]
    return sum(float(peak) > UNCHANGED_BELOW for peak in peaks) >= MIN_CAUGHT_COUNT


def find_smallest_caught(comparison: PrintComparison) -> float | None:
    """Return the smallest of `TEST_FRACTIONS` that is caught in both of two trials."""
    for fraction in TEST_FRACTIONS:
        if all(is_alteration_caught(comparison, fraction, seed) for seed in (0, 1)):
            return fraction
    return None


def is_sharp_enough(comparison: PrintComparison, smallest_caught: float = 0) -> bool:
    """Test this very pair: a photo may be much poorer than the references."""
    fraction = max(smallest_caught, TEST_FRACTIONS[2])
    return any(is_alteration_caught(comparison, fraction, seed) for seed in (0, 1))


def simulate_photo(comparison: PrintComparison) -> PrintComparison:
    """A lone reference has no second image to be tested on, so it gets a blurred, dull copy."""
    blurred = cv2.GaussianBlur(comparison.registration.query, (0, 0), 0.9)
    query = cv2.convertScaleAbs(blurred, alpha=0.7, beta=25).astype(np.uint8)
    return replace(comparison, registration=replace(comparison.registration, query=query))
