"""Whether two aligned images are one picture: their pixels must agree, up to tone and noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookalike.core.arrays import Floats, Mask, Pixels

CELL_SIDE = 8
MIN_TEXTURE = 4  # the mean gradient of a cell that can show a difference, out of 255
# A pixel's tolerance is a constant plus a fraction of the gradient. Both grow with the noise.
BASE_TOLERANCE, MAX_BASE_TOLERANCE = 7, 20
GRADIENT_TOLERANCE, MAX_GRADIENT_TOLERANCE = 0.12, 0.45
CHROMA_TOLERANCE = 11
MAX_CELL_ERROR = 0.13  # of the cell's gradient. Another photo has parallax, which exceeds this.
SATURATION_RANGE, GAIN_RANGE = (0.4, 2.2), (0.8, 1.25)
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
CHROMA_WEIGHTS = np.eye(3, dtype=np.float32)[::2] - LUMA_WEIGHTS  # red and blue, less luma
SAMPLE_COUNT = 2500


@dataclass(frozen=True)
class PixelComparison:
    agreeing_fraction: float  # of the cells with detail
    is_different: Mask  # (height, width)


def compare_pixels(first: Pixels, second: Pixels, is_shared: Mask) -> PixelComparison:
    """Both are (height, width, 3) RGB, at one resolution."""
    rows = np.flatnonzero(is_shared)
    rows = rows[:: len(rows) // SAMPLE_COUNT + 1 | 1]
    # A brightened image has lost its highlights, so it is predicted from the other.
    candidates = [(_fit_tone(a, b, rows), a, b) for a, b in ((first, second), (second, first))]
    (_, curve, matrix), source, target = min(candidates, key=lambda candidate: candidate[0][0])
    predicted = cv2.transform(cv2.LUT(source, curve), matrix).clip(0, 255)
    expected, actual = (
        cv2.GaussianBlur(image.astype(np.float32, copy=False), (7, 7), 1.2)
        for image in (predicted, target)
    )
    residual = expected - actual
    luma_residual, luma = residual @ LUMA_WEIGHTS, np.maximum(expected, actual) @ LUMA_WEIGHTS
    error, gradient = np.abs(luma_residual), _measure_gradient(luma)
    errors, gradients = error.ravel()[rows], gradient.ravel()[rows]
    is_edge = gradients > 20
    noise = np.quantile(errors[~is_edge], 0.8) if not is_edge.all() else 0
    blur = np.quantile(errors[is_edge] / gradients[is_edge], 0.7) if is_edge.any() else 0
    base = min(BASE_TOLERANCE + 3 * noise, MAX_BASE_TOLERANCE)
    slope = min(GRADIENT_TOLERANCE + 4 * blur, MAX_GRADIENT_TOLERANCE)
    is_different = error > base + slope * gradient
    # JPEG keeps colour coarsely, so that is compared over a wider area.
    chroma, colours = (
        cv2.blur(cv2.transform(image, CHROMA_WEIGHTS), (7, 7)) for image in (residual, actual)
    )
    excess = np.abs(chroma) - slope * _measure_gradient(colours)
    is_different |= (
        np.maximum(excess[..., 0], excess[..., 1]) > CHROMA_TOLERANCE + 2 * base - BASE_TOLERANCE
    )
    least, most = sorted(np.ptp(_sample_channels(p, rows), axis=0).mean() for p in (first, second))
    is_different |= most > 4 * least + 3  # One has lost its colours.
    size = tuple(max(side // CELL_SIDE, 1) for side in error.shape[::-1])
    cell_error, cell_gradient, coverage = (
        cv2.resize(values.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)
        for values in (
            np.abs(luma_residual - cv2.blur(luma_residual, (15, 15))),
            gradient,
            is_shared,
        )
    )
    has_detail = (coverage > 0.5) & (cell_gradient > min(MIN_TEXTURE, cell_gradient.max() / 2))
    agrees = cell_error <= 0.6 + MAX_CELL_ERROR * cell_gradient
    fraction = agrees[has_detail].mean() if has_detail.any() else agrees.mean()
    return PixelComparison(float(fraction), is_different & is_shared)


def _measure_gradient(values: np.ndarray) -> Floats:
    """Return the range within 3 x 3 pixels."""
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3))).astype(
        np.float32, copy=False
    )


def _sample_channels(image: Pixels, rows: np.ndarray) -> Pixels:
    """Return (3, count) values: NumPy reduces a long axis far faster than a short one."""
    return np.ascontiguousarray(image.reshape(-1, 3).take(rows, axis=0).T)


def _fit_tone(source: Pixels, target: Pixels, rows: np.ndarray) -> tuple[float, Floats, Floats]:
    """Return the error, one rising curve for all channels, and a (3, 3) matrix to apply after it.

    The matrix changes only saturation and white balance: another hue is another product.
    """
    inputs, outputs = (_sample_channels(image, rows) for image in (source, target))
    bins, grey = (inputs.ravel() // 8).astype(np.intp), np.tile(LUMA_WEIGHTS, (3, 1))
    weights, chroma = np.ones(len(rows), np.float32), outputs - grey @ outputs
    for _ in range(2):  # The second fit ignores what the first could not explain.
        totals = np.bincount(bins, np.tile(weights, 3))
        is_used = totals > 0
        levels, values = (
            np.bincount(bins, (weights * samples).ravel())[is_used] / totals[is_used]
            for samples in (inputs, outputs)
        )
        offsets = np.interp(np.arange(256), levels, np.maximum.accumulate(values) - levels)
        curve = (np.arange(256) + offsets.clip(-110, 110)).astype(np.float32)
        mapped = curve.take(inputs)
        mapped_chroma = mapped - grey @ mapped
        energy = (mapped_chroma**2 @ weights).sum() + len(rows)
        saturation = (((mapped_chroma * chroma) @ weights).sum() + len(rows)) / energy
        matrix = grey + np.clip(saturation, *SATURATION_RANGE) * (np.eye(3, dtype="f") - grey)
        mixed = matrix @ mapped
        gains = ((mixed * outputs) @ weights + 1) / (mixed**2 @ weights + 1)
        matrix *= gains.clip(*GAIN_RANGE)[:, None]
        errors = np.abs(matrix @ mapped - outputs).mean(axis=0)
        median = np.median(errors)
        weights = 1 / (1 + np.square(np.square(errors / (2 * median + 1))))
    return float(median + errors.mean()), curve, matrix
