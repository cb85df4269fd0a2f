"""Generated hand-held photos of the products in a catalogue."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageFilter

from lookalike.core.arrays import Pixels
from lookalike.images import ImageSource, decode_image, resize_to_fit
from lookalike.matching.appearance import find_object_mask

SIDE = 256
PILE_PROBABILITY = 0.35


def cut_out_product(source: ImageSource) -> Image.Image:
    """Return an RGBA image, in which a plain background is transparent and cropped away."""
    image = resize_to_fit(decode_image(source, SIDE), SIDE, enlarge=True)
    pixels = np.asarray(image)
    alpha = 255 * find_object_mask(pixels).astype(np.uint8)
    cutout = Image.fromarray(np.dstack([pixels, alpha]))
    return cutout.crop(cutout.getbbox())


def render_handheld_view(
    product: Image.Image, others: Sequence[Image.Image], rng: np.random.Generator
) -> Pixels:
    """Return (SIDE, SIDE, 3): the product in front of `others`, or a pile of it."""
    scene = Image.new("RGB", (SIDE, SIDE), tuple(rng.integers(40, 150) + rng.integers(0, 50, 3)))
    for index in rng.integers(len(others), size=rng.integers(3, 14)):
        _paste_warped(scene, others[index], rng, rng.uniform(0.25, 0.6), 0.6, 10)
    scene = scene.filter(ImageFilter.GaussianBlur(rng.uniform(1, 6)))
    if rng.random() < PILE_PROBABILITY:
        scale = rng.uniform(0.25, 0.5)
        for _ in range(round(2 / scale**2)):
            _paste_warped(scene, product, rng, scale, 0.45, 180)
    else:
        _paste_warped(scene, product, rng, rng.uniform(0.6, 1.05), 0.1, 15)
    light = cv2.resize(rng.normal(-0.15, 0.2, (3, 3)), scene.size, interpolation=cv2.INTER_CUBIC)
    gain = np.exp(light[..., None] + rng.normal(0, 0.06, 3))
    blurred = np.asarray(scene.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.3))))
    noise = rng.normal(rng.uniform(0, 20), rng.uniform(0, 5), blurred.shape)
    return (blurred * gain + noise).clip(0, 255).astype(np.uint8)


def _paste_warped(
    scene: Image.Image,
    cutout: Image.Image,
    rng: np.random.Generator,
    scale: float,
    max_shift: float,
    max_degrees: float,
) -> None:
    """`scale` and `max_shift` are fractions of the scene's side."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * cutout.size
    target = (corners - corners.mean(axis=0)) / max(cutout.size) * rng.normal(1, 0.1, (4, 2))
    angle = np.radians(rng.uniform(-max_degrees, max_degrees))
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    target = SIDE * (scale * target @ rotation + 0.5 + rng.uniform(-max_shift, max_shift, 2))
    matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), target.astype(np.float32))
    warped = Image.fromarray(cv2.warpPerspective(np.asarray(cutout), matrix, scene.size))
    scene.paste(warped, mask=warped)
