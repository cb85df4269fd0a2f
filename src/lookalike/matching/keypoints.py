"""RootSIFT keypoints, and their compact stored form."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Mask, Pixels, Vectors

WORKING_SIDE = 640  # Larger images are reduced to this, and smaller ones enlarged up to twice.
MAX_STORED_COUNT = 700
MAX_QUERY_COUNT = 1500  # A query spends many of its keypoints on the scene around the object.
CONTRAST_THRESHOLD = 0.02
CODE_STEP = 0.02  # Each value of a descriptor is stored as a multiple of this, in 4 bits.
# A descriptor is 4 x 4 cells of 8 directions, all relative to the keypoint's own direction.
MIRRORED_ORDER = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
RECORD = np.dtype([("geometry", "<f2", 4), ("codes", "u1", 64)])


@dataclass(frozen=True)
class Keypoints:
    """The strongest come first. Lengths are fractions of the image's longer side."""

    geometry: Vectors  # (count, 4): x, y, diameter, and angle in radians
    descriptors: Vectors  # (count, 128), each of length 1

    def __len__(self) -> int:
        return len(self.geometry)

    def take_strongest(self, count: int) -> Self:
        return type(self)(self.geometry[:count], self.descriptors[:count])

    def select(self, mask: Mask) -> Self:
        return type(self)(self.geometry[mask], self.descriptors[mask])

    def mirror(self, width: float) -> Self:
        """Return the keypoints of the image flipped left to right. `width` is in their unit."""
        geometry = self.geometry * np.array([-1, 1, 1, -1], np.float32) + np.array(
            [width, 0, 0, np.pi], np.float32
        )
        return type(self)(geometry, self.descriptors[:, MIRRORED_ORDER])

    def encode(self) -> bytes:
        records = np.empty(len(self), RECORD)
        codes = (self.descriptors / CODE_STEP).round().clip(max=15).astype(np.uint8)
        records["geometry"], records["codes"] = self.geometry, codes[:, :64] << 4 | codes[:, 64:]
        return records.tobytes()

    @classmethod
    def decode(cls, content: bytes, max_count: int | None = None) -> Self:
        records = np.frombuffer(content, RECORD)[:max_count]
        codes = np.hstack([records["codes"] >> 4, records["codes"] & 15]).astype(np.float32)
        return cls(records["geometry"].astype(np.float32), _normalize(codes))


def detect_keypoints(
    pixels: Pixels, max_count: int, max_side: int = WORKING_SIDE, layer_count: int = 3
) -> Keypoints:
    """`pixels` is (height, width, 3) RGB. `layer_count` is the scales searched in each octave."""
    grey, longer_side = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), max(pixels.shape[:2])
    side = min(max_side, 2 * longer_side)
    width, height = (max(round(length * side / longer_side), 1) for length in grey.shape[::-1])
    interpolation = cv2.INTER_AREA if side < longer_side else cv2.INTER_CUBIC
    grey = cv2.resize(grey, (width, height), interpolation=interpolation)
    detector = cv2.SIFT.create(max_count, layer_count, contrastThreshold=CONTRAST_THRESHOLD)
    points, descriptors = detector.detectAndCompute(grey, None)
    if not points:
        return Keypoints(np.zeros((0, 4), np.float32), np.zeros((0, 128), np.float32))
    values = np.array([(*point.pt, point.size, point.angle, point.response) for point in points])
    order = np.argsort(-values[:, 4], kind="stable")[:max_count]
    geometry = values[order, :4] * [1 / side, 1 / side, 1 / side, np.pi / 180]
    return Keypoints(geometry.astype(np.float32), _normalize(np.sqrt(descriptors[order])))


def _normalize(descriptors: NDArray[np.floating]) -> Vectors:
    lengths = np.sqrt(np.einsum("ij,ij->i", descriptors, descriptors))
    return (descriptors / lengths[:, None].clip(1e-9)).astype(np.float32, copy=False)
