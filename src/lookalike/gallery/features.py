"""Extracting what verification needs from an image."""

import numpy as np
from PIL import Image

from lookalike.core.arrays import Pixels
from lookalike.gallery.storage.features import ItemFeatures
from lookalike.images import ImageSource, decode_image
from lookalike.images.thumbnails import resize_to_fit

DECODE_SIDE = 427  # the shorter side of a 3:2 photo at the keypoints' working size
MAX_SIDE = 960
STYLE_SIDE = 192


def decode_for_matching(source: ImageSource) -> Pixels:
    return np.asarray(resize_to_fit(decode_image(source, DECODE_SIDE), MAX_SIDE))


def is_studio_picture(image: Image.Image) -> bool:
    from lookalike.matching.appearance import has_plain_background

    return has_plain_background(np.asarray(resize_to_fit(image, STYLE_SIDE)))


def extract_features(source: ImageSource, image: Image.Image) -> ItemFeatures:
    """`image` is `source`, decoded at any size."""
    from lookalike.matching.keypoints import MAX_STORED_COUNT, detect_keypoints

    keypoints = detect_keypoints(decode_for_matching(source), MAX_STORED_COUNT)
    return ItemFeatures(is_studio_picture(image), keypoints.encode())
