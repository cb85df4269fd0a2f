"""What is kept of each image to find its candidates: a thumbnail and a few keypoints."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Pixels
from lookalike.images import ImageSource, decode_image
from lookalike.matching.keypoints import Keypoints, detect_keypoints
from lookalike.matching.registration import resize_pixels

DECODE_SIDE, THUMBNAIL_SIDE = 96, 48
KEYPOINT_SIDE, KEYPOINT_COUNT, LAYER_COUNT = 80, 56, 2
BORDER_TOLERANCE = 6  # the standard deviation of a row or column that is blank


@dataclass(frozen=True, slots=True)
class Signature:
    size: tuple[int, int]  # the file's width and height
    content_box: Floats  # (2, 2): the corners inside any plain border, in the file's pixels
    thumbnail: Pixels  # (side, side) grey, of the content
    encoded_keypoints: bytes  # of the content
    has_transparency: bool
    frame_count: int

    @property
    def content_size(self) -> Floats:
        return self.content_box[1] - self.content_box[0]

    @property
    def keypoints(self) -> Keypoints:
        return Keypoints.decode(self.encoded_keypoints)


def compute_signature(source: ImageSource) -> Signature:
    image = decode_image(source, DECODE_SIDE)
    pixels, size = np.asarray(image), image.info["full_size"]
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    (top, bottom), (left, right) = _find_content(grey), _find_content(grey.T)
    keypoints = detect_keypoints(
        pixels[top:bottom, left:right], KEYPOINT_COUNT, KEYPOINT_SIDE, LAYER_COUNT
    )
    return Signature(
        size,
        np.array([(left, top), (right, bottom)]) * size / image.size,
        resize_pixels(grey[top:bottom, left:right], (THUMBNAIL_SIDE, THUMBNAIL_SIDE)),
        keypoints.encode(),
        image.info["has_transparency"],
        image.info["frame_count"],
    )


def _find_content(grey: np.ndarray) -> tuple[int, int]:
    """Return the first row that is not blank, and the one after the last."""
    rows = np.flatnonzero(grey[:, ::2].std(axis=1, dtype=np.float32) > BORDER_TOLERANCE)
    return (int(rows[0]), int(rows[-1]) + 1) if len(rows) > 8 else (0, len(grey))
