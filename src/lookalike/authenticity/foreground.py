"""Separating the object in a suspect from a background that the references do not show."""

import cv2
import numpy as np

from lookalike.core.arrays import Mask, Vectors
from lookalike.matching.patches import PatchMatch, make_border_mask

MAX_BORDER_COSINE = 0.6  # A reference's patch with a lower cosine to all its border is foreground.
MIN_PLAIN_BORDER_COSINE = 0.42  # the median cosine within the border of a plain background
MIN_FOREGROUND_FRACTION = 0.1
MAX_MISSING_FRACTION = 0.15  # of a reference's foreground; the suspect may then be another object
CONTEXT_KERNEL = np.ones((5, 5), np.uint8)  # Two patches around the object are affected by it.


class Foreground:
    """Where a suspect's patches match what stands out from the references' background."""

    def __init__(self, match: PatchMatch, views: Vectors, threshold: float) -> None:
        """`views` is (views, rows, columns, dimensions); `threshold` is a patch distance."""
        self._match, self._best_view, self._threshold = match, views[match.best_view], threshold
        self._border = make_border_mask(match.distances.shape)
        self._is_matched = np.zeros(match.distances.shape, bool)
        for index in np.unique(match.view_indices):
            view, selected = views[index], match.view_indices == index
            patches = view.reshape(-1, view.shape[-1])
            nearest = patches[(match.patches[selected] @ patches.T).argmax(axis=1)]
            self._is_matched[selected] = self._is_foreground(nearest, view)

    def compute_interior(self, tolerance: float = 1) -> Vectors | None:
        """Return a (rows, columns) mask without the outline, which mixes with the background."""
        hull = self._compute_hull(tolerance)
        return None if hull is None else cv2.erode(hull, np.ones((3, 3))).astype(np.float32)

    def is_complete(self, tolerance: float) -> bool:
        """Say whether the suspect shows nearly all of a reference's object."""
        expected = self._best_view[self._is_foreground(self._best_view, self._best_view)]
        patches = self._match.patches.reshape(-1, expected.shape[-1])
        is_missing = 1 - (expected @ patches.T).max(axis=1) > tolerance * self._threshold
        return bool(is_missing.sum() <= MAX_MISSING_FRACTION * len(expected))

    def has_other_objects(self) -> bool:
        """Say whether something else is on a plain background: apart, or crossing the border."""
        border = self._best_view[self._border]
        is_plain = np.median(border @ border.T) >= MIN_PLAIN_BORDER_COSINE
        if not is_plain or (hull := self._compute_hull(1)) is None:
            return False
        is_anomalous = (self._match.distances > self._threshold) & (hull == 0)
        components = cv2.connectedComponents(is_anomalous.astype(np.uint8))[1]
        is_near = cv2.dilate(hull, CONTEXT_KERNEL) > 0
        attached = np.setdiff1d(components[is_near], components[self._border])
        return bool(np.setdiff1d(components[is_anomalous & ~is_near], attached).size)

    def _compute_hull(self, tolerance: float) -> np.ndarray | None:
        """The convex hull includes the flaws, which match nothing."""
        is_close = self._match.distances <= tolerance * self._threshold
        mask = (self._is_matched & is_close).astype(np.uint8)
        opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((2, 2)))
        if opened.mean() < MIN_FOREGROUND_FRACTION:
            return None
        # The opening also erases the thin strip around a large flaw, so what it touches is kept.
        components = cv2.connectedComponents(mask)[1]
        mask &= np.isin(components, components[opened > 0])
        return cv2.fillConvexPoly(mask, cv2.convexHull(cv2.findNonZero(mask)), 1)

    def _is_foreground(self, patches: Vectors, view: Vectors) -> Mask:
        return (patches @ view[self._border].T).max(axis=-1) < MAX_BORDER_COSINE
