"""Generated alterations: they train the change detector, and test what a check would catch."""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from lookalike.core.arrays import Floats, Mask, PixelBox, Pixels

# From a (height, width, 3) window to its altered copy, of which only the middle is used
type Alteration = Callable[[Pixels, Generator], np.ndarray]


def _erase(window: Pixels, rng: Generator) -> np.ndarray:
    if rng.random() < 0.5:
        return np.broadcast_to(np.median(window[::2, ::2], axis=(0, 1)), window.shape)
    small = cv2.resize(window, (16, 16), interpolation=cv2.INTER_AREA)
    filled = cv2.inpaint(small, np.pad(np.ones((10, 10), np.uint8), 3), 2, cv2.INPAINT_TELEA)
    return cv2.resize(filled, window.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _rotate_hue(window: Pixels, rng: Generator) -> np.ndarray:
    values = cv2.cvtColor(window, cv2.COLOR_RGB2HSV).astype(np.int16)
    values[..., 0] = (values[..., 0] + rng.integers(20, 160)) % 180
    values[..., 1] = (values[..., 1] * rng.uniform(0.7, 1.4) + rng.choice([0, 60])).clip(0, 255)
    return cv2.cvtColor(values.astype(np.uint8), cv2.COLOR_HSV2RGB)


def _replace_ink(window: Pixels, rng: Generator) -> np.ndarray:
    ink = _find_ink(window, rng)
    distances = np.linalg.norm(window - ink, axis=2, keepdims=True)
    weights = (1.3 - distances / rng.uniform(50, 110)).clip(0, 1)
    return window + weights * (rng.integers(0, 256, 3) - ink)


def _change_tone(window: Pixels, rng: Generator) -> np.ndarray:
    grey = window.mean(axis=2, keepdims=True)
    tint = rng.permutation([1.1, 0.35, rng.uniform(0.3, 1)])
    options = 255 - window, grey.repeat(3, axis=2), grey * tint, window[..., rng.permutation(3)]
    return options[rng.integers(len(options))]


def _warp(window: Pixels, linear: np.ndarray, offset: Floats | float = 0) -> np.ndarray:
    size = np.array(window.shape[1::-1])
    matrix = np.column_stack([linear, size / 2 - linear @ (size / 2) + offset])
    return cv2.warpAffine(window, matrix, size.tolist(), borderMode=cv2.BORDER_REFLECT)


def _shift(window: Pixels, rng: Generator) -> np.ndarray:
    angle, length = rng.uniform(0, 2 * np.pi), max(rng.uniform(0.04, 0.25) * len(window), 3.5)
    return _warp(window, np.eye(2), length * np.array([np.cos(angle), np.sin(angle)]))


def _rescale(window: Pixels, rng: Generator) -> np.ndarray:
    axes = [(1, 1), (1, 1), (1, 0), (0, 1)][rng.integers(4)]
    exponents = rng.choice([-1, 1, 1]) * np.array(axes)
    return _warp(window, np.diag(rng.uniform(1.18, 1.7) ** exponents))


def _rotate(window: Pixels, rng: Generator) -> np.ndarray:
    degrees = rng.choice([-1, 1]) * rng.choice([rng.uniform(12, 45), 90, 180])
    return _warp(window, cv2.getRotationMatrix2D((0, 0), float(degrees), 1)[:, :2])


def _mirror(window: Pixels, rng: Generator) -> np.ndarray:
    return np.flip(window, int(rng.integers(2)))


def _add_text(window: Pixels, rng: Generator, colour: Floats | None = None) -> np.ndarray:
    text = "".join(rng.choice(list(string.ascii_letters + string.digits), 12))
    stencil = np.zeros((48, 48 * window.shape[1] // len(window) + 1), np.uint8)
    font, thickness = int(rng.integers(5)), int(rng.integers(1, 4))
    cv2.putText(stencil, text, (0, 31), font, rng.uniform(0.5, 1), 255, thickness, cv2.LINE_AA)
    weights = cv2.resize(stencil, window.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None]
    colour = rng.uniform(0, 255, 3) if colour is None else colour
    return window + weights / 255 * (colour - window)


def _replace_text(window: Pixels, rng: Generator) -> np.ndarray:
    return _add_text(_erase(window, rng).astype(np.uint8), rng, _find_ink(window, rng))


def _add_sticker(window: Pixels, rng: Generator) -> np.ndarray:
    return _add_text(np.full_like(window, rng.integers(0, 256, 3)), rng)


def _change_weight(window: Pixels, rng: Generator) -> np.ndarray:
    kernel = np.ones([int(rng.integers(4, 7))] * 2, np.uint8)
    return cv2.dilate(window, kernel) if rng.random() < 0.5 else cv2.erode(window, kernel)


def _find_ink(window: Pixels, rng: Generator) -> Floats:
    """Return a colour that stands out from the window's usual one."""
    colours = window.reshape(-1, 3)[rng.integers(window.size // 3, size=64)].astype(np.float32)
    order = np.argsort(np.abs(colours - np.median(colours, axis=0)).sum(axis=1))
    return colours[order[-rng.integers(1, 12)]]


ALTERATIONS: dict[str, Alteration] = {
    "erase": _erase,
    "replace ink": _replace_ink,
    "mirror": _mirror,
    "replace text": _replace_text,
    "shift": _shift,
    "rescale": _rescale,
    "rotate hue": _rotate_hue,
    "rotate": _rotate,
    "add text": _add_text,
    "add sticker": _add_sticker,
    "change tone": _change_tone,
    "change weight": _change_weight,
}


def plant_alteration(
    pixels: Pixels, box: PixelBox, alteration: Alteration, rng: Generator
) -> Pixels:
    """Return a copy of (height, width, 3) `pixels` that is altered inside `box`."""
    left, top, right, bottom = box
    x_margin, y_margin = max((right - left) // 4, 2), max((bottom - top) // 4, 2)
    rows = slice(max(top - y_margin, 0), bottom + y_margin)
    columns = slice(max(left - x_margin, 0), right + x_margin)
    window = np.ascontiguousarray(pixels[rows, columns])
    weights = np.zeros(window.shape[:2], np.float32)
    centre = (left + right) / 2 - columns.start, (top + bottom) / 2 - rows.start
    shape = centre, (right - left, bottom - top), float(rng.choice([0, rng.normal(0, 20)]))
    if rng.random() < 0.35:
        cv2.ellipse(weights, shape, 1, -1)
    else:
        cv2.fillConvexPoly(weights, cv2.boxPoints(shape).round().astype(np.int32), 1)
    softness = rng.choice([0.4, rng.uniform(0.5, 0.5 + min(weights.shape) / 14)])
    blend = cv2.GaussianBlur(weights, (0, 0), softness)[..., None]
    altered = pixels.copy()
    replacement = alteration(window, rng).astype(np.float32)
    altered[rows, columns] = (window + blend * (replacement - window)).round().clip(0, 255)
    return altered


def choose_box(pixels: Pixels, mask: Mask, area: float, rng: Generator) -> PixelBox:
    """Return a box of about `area` pixels, centred in `mask`, that probably has print in it."""
    ratio = np.exp(rng.normal(0.2, 0.35))
    half_width, half_height = (max(round(np.sqrt(area) * f / 2), 2) for f in (ratio, 1 / ratio))
    size = 2 * half_width, 2 * half_height
    edges = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    detail = cv2.blur(cv2.cvtColor(edges, cv2.COLOR_RGB2GRAY), size)[::4, ::4] + 1.0
    coverage = cv2.blur(mask.astype(np.float32), size, borderType=cv2.BORDER_CONSTANT)[::4, ::4]
    weights = (detail**2 * coverage.clip(0) ** 12).ravel() + 1e-12
    y, x = np.unravel_index(rng.choice(weights.size, p=weights / weights.sum()), detail.shape)
    left, top = max(4 * int(x) - half_width, 0), max(4 * int(y) - half_height, 0)
    return left, top, min(left + size[0], mask.shape[1]), min(top + size[1], mask.shape[0])


def _add_scratch(window: Pixels, rng: Generator) -> np.ndarray:
    start, end = rng.permutation([(0.0, rng.random()), (1.0, rng.random())])
    points = np.linspace(start, end, 7) + rng.normal(0, 0.04, (7, 2))
    points = points[:, rng.permutation(2)] * window.shape[1::-1]
    stencil = np.zeros(window.shape[:2], np.uint8)
    thickness = max(len(window) // 20, 1)
    cv2.polylines(stencil, [points.astype(np.int32)], False, 255, thickness, cv2.LINE_AA)
    return window + stencil[..., None] / 255 * (_add_stain(window, rng) - window)


def _add_stain(window: Pixels, rng: Generator) -> np.ndarray:
    is_dark = rng.random() < 0.7 and window.mean() > 30
    return window * rng.uniform(0.45, 0.7) if is_dark else window + rng.uniform(30, 60)


# For things without print
FLAWS: list[Alteration] = [_add_scratch, _add_stain, _erase, _add_scratch, _rotate, _shift]
