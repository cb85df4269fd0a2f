"""Finding the plane transform that lays a reference on a query."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Indices, Mask
from lookalike.matching.keypoints import Keypoints

MAX_DISTANCE_RATIO = 0.85  # of the nearest descriptor to the second nearest
MIN_INLIER_COUNT = 8
MAX_REPROJECTION_ERROR = 0.012  # of the query's longer side; a carton is not quite flat
ANGLE_TOLERANCE, LOG_SCALE_TOLERANCE = np.radians(30), np.log(1.7)
MAX_ANISOTROPY = 3  # A plane that is seen at more than 70 degrees gives no true matches.
MIN_INLIER_AREA = 0.01  # as a fraction of the square on the reference's longer side


@dataclass(frozen=True)
class Alignment:
    """Coordinates are those of `Keypoints`."""

    matrix: Floats  # (3, 3), from the reference to the query
    inliers: Floats  # (count, 2), in the reference

    def project(self, points: Floats) -> Floats:
        """Map (count, 2) points from the reference to the query."""
        return cv2.perspectiveTransform(np.asarray(points, np.float64)[None], self.matrix)[0]


def find_correspondences(query: Keypoints, reference: Keypoints) -> tuple[Indices, Indices]:
    """Return the indices of distinctive matches that agree on rotation and scale."""
    if min(len(query), len(reference)) < 2:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    cosines, rows = query.descriptors @ reference.descriptors.T, np.arange(len(query))
    # The ratio is taken within the reference, as a shelf may show the same product many times.
    nearest = cosines.argmax(axis=1)
    best, cosines[rows, nearest] = cosines[rows, nearest], -1
    rows = np.flatnonzero(1 - best < MAX_DISTANCE_RATIO**2 * (1 - cosines.max(axis=1)))
    is_consistent = _find_largest_cluster(query.geometry[rows], reference.geometry[nearest[rows]])
    return rows[is_consistent], nearest[rows[is_consistent]]


def _find_largest_cluster(query: Floats, reference: Floats) -> Mask:
    """Each is the (count, 4) geometry of one side of the matches."""
    if not len(query):
        return np.zeros(0, bool)
    angles, log_scales = query[:, 3] - reference[:, 3], np.log(query[:, 2] / reference[:, 2])
    centres = slice(None, None, len(query) // 100 + 1)
    is_near = (np.cos(angles[centres, None] - angles) > np.cos(ANGLE_TOLERANCE)) & (
        np.abs(log_scales[centres, None] - log_scales) < LOG_SCALE_TOLERANCE
    )
    return is_near[is_near.sum(axis=1).argmax()]


def align_keypoints(query: Keypoints, reference: Keypoints) -> Alignment | None:
    """Return the homography that most matches support, unless it is implausible."""
    query_indices, reference_indices = find_correspondences(query, reference)
    if len(query_indices) < MIN_INLIER_COUNT:
        return None
    source, target = reference.geometry[reference_indices, :2], query.geometry[query_indices, :2]
    # OpenCV's estimators have tolerances that assume pixels.
    to_pixels = np.diag([640.0, 640.0, 1.0])
    matrix, is_inlier = cv2.findHomography(
        640 * source, 640 * target, cv2.USAC_DEFAULT, 640 * MAX_REPROJECTION_ERROR, maxIters=1000
    )
    if matrix is None:
        return None
    # SIFT repeats a point for each of its orientations.
    inliers = np.unique(source[is_inlier.ravel() > 0], axis=0)
    alignment = Alignment(np.linalg.inv(to_pixels) @ matrix @ to_pixels, inliers)
    return alignment if len(inliers) >= MIN_INLIER_COUNT and _is_plausible(alignment) else None


def _is_plausible(alignment: Alignment) -> bool:
    """Around its inliers it must not mirror, collapse or cross the horizon."""
    hull = cv2.convexHull(alignment.inliers.astype(np.float32))[:, 0].astype(np.float32)
    if cv2.contourArea(hull) < MIN_INLIER_AREA:
        return False
    matrix = alignment.matrix
    depths = hull @ matrix[2, :2] + matrix[2, 2]
    if not (np.all(depths > 0) or np.all(depths < 0)):
        return False
    jacobians = matrix[:2, :2] - alignment.project(hull)[:, :, None] * matrix[2, :2]
    jacobians /= depths[:, None, None]
    scales = np.linalg.svd(jacobians, compute_uv=False)
    return bool(
        np.all(np.linalg.det(jacobians) > 0) and scales.max() < MAX_ANISOTROPY * scales.min()
    )
