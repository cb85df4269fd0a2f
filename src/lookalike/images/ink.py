"""Signatures and handwriting: the ink alone, whatever the paper and the scanner."""

import cv2
import numpy as np
from PIL import Image

from lookalike.images.decoding import decode_image
from lookalike.images.sources import ImageSource
from lookalike.images.thumbnails import resize_to_fit

WORKING_SIDE = 768
MIN_INK_DARKNESS = 0.08  # as a fraction of the paper's brightness
NOISE_FLOOR = 0.15  # anything fainter than this fraction of the ink's darkness is paper
MAX_STROKE_COUNT = 16


def extract_ink(image: Image.Image, width: int, height: int) -> Image.Image | None:
    """Return black ink on white, cropped and centred in its own proportions; None if blank."""
    page = np.asarray(resize_to_fit(image.convert("L"), WORKING_SIDE, Image.Resampling.LANCZOS))
    low, median, high = np.percentile(page, [0.2, 50, 99.8])
    if high - median > 2 * (median - low):  # Light ink on a dark page.
        page = 255 - page
    # Closing removes the strokes and leaves the paper, with its shadows and stains.
    kernel_side = max(page.shape) // 25 | 1
    smooth = cv2.medianBlur(page, 3)
    background = cv2.morphologyEx(
        smooth, cv2.MORPH_CLOSE, np.ones((kernel_side, kernel_side), np.uint8)
    )
    darkness = (
        1 - page / np.maximum(cv2.blur(background, (kernel_side, kernel_side)), np.float32(1))
    ).clip(0)
    strokes = darkness > max(MIN_INK_DARKNESS, float(np.percentile(darkness, 99.8)) / 3)
    _, components, stats, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if not len(areas) or areas.max() < 12:
        return None
    ink_mask = np.isin(components, 1 + np.flatnonzero(areas >= min(areas.sum() / 200, areas.max())))
    # The mask excludes specks, so they do not widen the crop.
    left, top, ink_width, ink_height = cv2.boundingRect(ink_mask.astype(np.uint8))
    ink = (darkness / np.percentile(darkness[ink_mask], 95) - NOISE_FLOOR).clip(0) / (
        1 - NOISE_FLOOR
    )
    crop = Image.fromarray((255 * (1 - ink.clip(max=1))).astype(np.uint8))
    crop = crop.crop((left, top, left + ink_width, top + ink_height))
    scale = 0.96 * min(width / ink_width, height / ink_height)
    size = max(round(ink_width * scale), 1), max(round(ink_height * scale), 1)
    canvas = Image.new("L", (width, height), "white")
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    canvas.paste(crop.resize(size, Image.Resampling.BICUBIC), corner)
    return canvas


def is_handwriting(source: ImageSource) -> bool:
    """Say whether an image shows a few long, thin strokes on plain paper, and nothing else."""
    page = np.asarray(resize_to_fit(decode_image(source, 256).convert("L"), 384))
    paper = cv2.blur(cv2.morphologyEx(page, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8)), (11, 11))
    darkness = 1 - page / np.maximum(paper, np.float32(1))
    is_ink = darkness > max(1.5 * MIN_INK_DARKNESS, float(np.percentile(darkness, 99.8)) / 3)
    low, median, high = np.percentile(paper, [1, 50, 99])
    if median < 110 or high - low > 0.45 * median or not 0.002 < is_ink.mean() < 0.25:
        return False
    areas = cv2.connectedComponentsWithStats(is_ink.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    # Type has many small letters, and a rough surface many specks.
    return bool(np.sort(areas)[-MAX_STROKE_COUNT:].sum() > 0.8 * areas.sum())
