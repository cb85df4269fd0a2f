"""Array types that the packages share, and a lookup in sorted ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.floating[Any]]
type Vectors = NDArray[np.float32]  # (dimensions,) or (count, dimensions)
type Pixels = NDArray[np.uint8]  # (height, width, channels) or (count, height, width, channels)
type PixelBox = tuple[int, int, int, int]  # left, top, right, bottom


def is_among(ids: Indices, ascending_ids: Indices) -> Mask:
    """As `np.isin`, at a cost that hardly grows with `ascending_ids`."""
    if not len(ascending_ids):
        return np.zeros(len(ids), bool)
    return ascending_ids[np.searchsorted(ascending_ids[:-1], ids)] == ids
