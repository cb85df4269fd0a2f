"""Measuring how closely two graphs of one network agree."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from lookalike.core.arrays import Pixels, Vectors
from lookalike.images import Preprocess, decode_image
from lookalike.scoring import Distance, compute_agreement

PORTRAIT_FILE = "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
MIN_AGREEMENT = 98.5  # similarity of int8 to float, where unrelated images score 0
# A small network loses more by rounding, and is fast in float.
SMALL_GRAPH_BYTES, MIN_SMALL_AGREEMENT = 20_000_000, 99.8
SAMPLES_PER_PHOTO = 6  # One of them is a drawing.


def get_min_agreement(float_path: Path) -> float:
    return MIN_SMALL_AGREEMENT if float_path.stat().st_size < SMALL_GRAPH_BYTES else MIN_AGREEMENT


def compare_outputs(actual: Vectors, expected: Vectors, distance: Distance) -> float:
    """Return the agreement, 0 to 100, of two (count, ..., dimensions) arrays."""
    # This joins an image's unit-length patches into one unit-length vector.
    scale = np.float32(np.prod(expected.shape[1:-1]) ** -0.5)
    actual, expected = (scale * values.reshape(len(values), -1) for values in (actual, expected))
    return compute_agreement(actual, expected, distance)


def load_sample_portrait() -> Image.Image:
    """Matplotlib ships it, and takes long to import."""
    return decode_image(str(distribution("matplotlib").locate_file(PORTRAIT_FILE)))


def load_sample_pixels(preprocess: Preprocess, for_quantization: bool = False) -> Pixels:
    """Return (count, height, width, channels): crops of real photos, and line drawings.

    Quantization sees one photo and the checks two others, so that a graph fitted to it fails.
    """
    from sklearn.datasets import load_sample_image

    portrait = np.asarray(load_sample_portrait())
    photos = [load_sample_image("flower.jpg"), portrait]
    photos = [load_sample_image("china.jpg")] if for_quantization else photos
    uncropped, rng = preprocess.with_subject("photo"), np.random.default_rng(int(for_quantization))
    samples = []
    for index in range(SAMPLES_PER_PHOTO * len(photos)):
        if index % SAMPLES_PER_PHOTO:
            photo, side = photos[index % len(photos)], rng.integers(100, 420)
            top, left = rng.integers(np.array(photo.shape[:2]) - side)
            samples.append(uncropped(photo[top : top + side, left : left + side]))
        else:
            page = Image.new("L", (200, 200), "white")
            ImageDraw.Draw(page).line(rng.integers(20, 180, 16).tolist(), width=3, joint="curve")
            samples.append(uncropped(page))
    return np.stack(samples)
