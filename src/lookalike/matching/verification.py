"""Whether a query shows a reference's object: align the two, then compare their pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Pixels
from lookalike.matching.appearance import compare_appearance
from lookalike.matching.homography import MIN_INLIER_COUNT, Alignment

STRUCTURE_WEIGHT = 0.6  # The rest of the agreement is that of colour.
AMPLE_INLIER_COUNT = 32
AMPLE_VISIBLE_FRACTION = 0.75
OFF_CENTRE_WEIGHT = 0.75  # An object beside the middle of a photo may be only its neighbour.
CENTRE_TOLERANCE = 0.05  # of the query's longer side


@dataclass(frozen=True)
class Verification:
    score: float  # up to 1. Inliers alone prove a layout, which sister products share.
    inlier_count: int
    outline: Floats  # (count, 2): the object's convex hull, as fractions of the query's sides


def verify_alignment(query: Pixels, reference: Pixels, alignment: Alignment) -> Verification:
    """Both images are (height, width, 3) RGB, at any size."""
    appearance, inlier_count = (
        compare_appearance(query, reference, alignment),
        len(alignment.inliers),
    )
    score = STRUCTURE_WEIGHT * appearance.structure + (1 - STRUCTURE_WEIGHT) * appearance.colour
    score *= min((inlier_count - MIN_INLIER_COUNT) / (AMPLE_INLIER_COUNT - MIN_INLIER_COUNT), 1)
    score *= min(appearance.visible / AMPLE_VISIBLE_FRACTION, 1)
    extent = np.array(query.shape[1::-1]) / max(query.shape[:2])
    outline = appearance.outline.astype(np.float32)
    if cv2.pointPolygonTest(outline, (extent / 2).tolist(), True) < -CENTRE_TOLERANCE:
        score *= OFF_CENTRE_WEIGHT
    return Verification(max(score, 0), inlier_count, outline / extent)
