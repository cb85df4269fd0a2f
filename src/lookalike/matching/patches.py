"""Matching each patch of an image with the most similar patches of the references."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Floats, Indices, Mask, Vectors

LAYER_COUNT = 3  # A patch is this many vectors side by side. The first finds its neighbours.
MAX_SEARCHED_VIEWS = 12
NEIGHBOUR_COUNT = 3  # Their mean has less noise than the nearest alone.
POSITION_TOLERANCE = 0.085  # of a side, for references that agree on where each part is
CLEAR_ROTATION_RATIO = 0.85  # of a rotated view's distance to the upright one's
ANOMALY_WINDOW_COUNT = 3  # A flaw is small, so only this many windows of 2 x 2 patches count.


@dataclass(frozen=True)
class PatchMatch:
    patches: Vectors  # (rows, columns, dimensions), of the first layer
    distances: Vectors  # (rows, columns): to the nearest patch of any reference
    layer_distances: Vectors  # (layers, rows, columns): to the mean of the nearest patches
    displacement_cost: float  # how much the distances grow if patches must stay in position
    view_indices: Indices  # (rows, columns): the view that holds the nearest patch
    best_view: int  # the one with the best matches overall
    best_reference: int

    @property
    def border_distance(self) -> float:
        """How much the image's border differs, unless only a short stretch of it does."""
        return float(np.quantile(self.distances[make_border_mask(self.distances.shape)], 0.75))


def make_border_mask(shape: tuple[int, ...]) -> Mask:
    return np.pad(np.zeros((shape[0] - 2, shape[1] - 2), bool), 1, constant_values=True)


def average_windows(distances: Floats) -> Floats:
    return (distances[1:, 1:] + distances[1:, :-1] + distances[:-1, 1:] + distances[:-1, :-1]) / 4


def compute_anomaly_score(distances: Floats) -> float:
    """Reduce (rows, columns) distances to the mean of the most distant windows."""
    return float(np.sort(average_windows(distances), axis=None)[-ANOMALY_WINDOW_COUNT:].mean())


class PatchBank:
    def __init__(self, references: Floats) -> None:
        """`references` is (references, rotations, rows, columns, dimensions)."""
        self.rotation_count = references.shape[1]
        self._layers = references.reshape(
            -1, references[0, 0, ..., 0].size, LAYER_COUNT, references.shape[-1] // LAYER_COUNT
        )
        self._flat_views = _normalize(self._layers[:, :, 0])
        self.views = self._flat_views.reshape(len(self._layers), *references.shape[2:4], -1)
        self._view_means = _normalize(self._flat_views.mean(axis=1))

    def match(
        self,
        patches: Floats,
        excluded_references: Collection[int] = (),
        max_displacement_cost: float = 0,
    ) -> PatchMatch:
        """Match (rows, columns, dimensions) patches with the most similar views.

        Where it costs less than `max_displacement_cost`, a patch is matched only near its own
        position, so that a missing or misplaced part shows.
        """
        grid_shape = patches.shape[:2]
        layers = _normalize(patches.reshape(-1, *self._layers.shape[2:]))
        first, rows = np.ascontiguousarray(layers[:, 0]), np.arange(len(layers))
        order = np.argsort(-self._view_means @ first.mean(axis=0))
        is_allowed = ~np.isin(order // self.rotation_count, list(excluded_references))
        views, window = order[is_allowed][:MAX_SEARCHED_VIEWS], _list_nearby_patches(*grid_shape)
        # The axes are: anywhere or nearby, the view, and the patch.
        nearest = np.empty((2, len(views), len(rows)), np.int64)
        cosines = np.empty(nearest.shape, np.float32)
        for slot, view in enumerate(views):
            products = first @ self._flat_views[view].T
            nearby = window[rows, np.take_along_axis(products, window, axis=1).argmax(axis=1)]
            nearest[:, slot] = products.argmax(axis=1), nearby
            cosines[:, slot] = products[rows, nearest[:, slot]]
        anywhere, in_position = (1 - cosines.max(axis=1)).clip(min=0)
        cost = float((in_position.mean() + 1e-3) / (anywhere.mean() + 1e-3))
        mode = int(cost < max_displacement_cost)
        slots = np.argsort(-cosines[mode], axis=0)[:NEIGHBOUR_COUNT]
        neighbours = self._layers[views[slots], nearest[mode][slots, rows]]
        expected = _normalize(neighbours.sum(axis=0, dtype=np.float32))
        layer_distances = 1 - np.einsum("pld,pld->lp", layers, expected)
        best_view = int(views[cosines[0].mean(axis=1).argmax()])
        return PatchMatch(
            first.reshape(*grid_shape, -1),
            anywhere.reshape(grid_shape),
            layer_distances.clip(min=0).reshape(-1, *grid_shape),
            cost,
            views[cosines[0].argmax(axis=0)].reshape(grid_shape),
            best_view,
            best_view // self.rotation_count,
        )

    def find_rotation(self, patches: Floats) -> int:
        """Return the first reference's view that is clearly most like an image, or else 0."""
        first = _normalize(patches[::2, ::2].reshape(-1, *self._layers.shape[2:])[:, 0])
        views = self._flat_views[: self.rotation_count]
        distances = np.array([1 - (first @ view.T).max(axis=1) for view in views])
        # A plain background fits every view, and counts little in a root mean square.
        errors = np.sqrt(np.square(distances).mean(axis=1))
        return int(errors.argmin()) if errors.min() < CLEAR_ROTATION_RATIO * errors[0] else 0


@functools.cache
def _list_nearby_patches(row_count: int, column_count: int) -> Indices:
    """Return (patches, window) indices. At the border, some are repeated."""
    radius = round(POSITION_TOLERANCE * max(row_count, column_count))
    indices = np.arange(row_count * column_count).reshape(row_count, column_count)
    padded, side = np.pad(indices, radius, "edge"), 2 * radius + 1
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side)).reshape(indices.size, -1)


def _normalize(vectors: Floats) -> Vectors:
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.sqrt(np.einsum("...d,...d", vectors, vectors) + 1e-12)[..., None]
