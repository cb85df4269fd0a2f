"""Properties of the file, not of the object, that separate genuine images from fakes."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np
from PIL import Image

from lookalike.core.parallel import ignore_error, map_images
from lookalike.datasets import Dataset
from lookalike.images import ImageSource, decode_image

FEATURE_NAMES = ("brightness", "border tone", "image size", "aspect ratio", "JPEG quality")
MIN_SHORTCUT_AUC = 0.8
MAX_IMAGES = 1000  # genuine images and fakes each


def find_shortcuts(data: Dataset) -> Iterator[tuple[str, float]]:
    """Yield each feature that alone separates fakes from genuine images, and its AUC."""
    from scipy.stats import mannwhitneyu

    assert data.fake is not None
    rng = np.random.default_rng(0)
    samples = [
        rng.permutation(np.flatnonzero(data.fake == is_fake))[:MAX_IMAGES]
        for is_fake in (False, True)
    ]
    data = data.take(np.concatenate(samples))
    features = dict(map_images(_measure_features, data.images, ignore_error))
    data, values = data.take(np.fromiter(features, np.int64)), np.array(list(features.values()))
    assert data.fake is not None
    u_statistics, pair_count, variance = np.zeros(len(FEATURE_NAMES)), 0, 0.0
    for members in data.group_by_class():
        fakes, genuine = values[members[data.fake[members]]], values[members[~data.fake[members]]]
        if len(fakes) and len(genuine):
            u_statistics += mannwhitneyu(fakes, genuine, method="asymptotic").statistic
            pair_count += len(fakes) * len(genuine)
            variance += len(fakes) * len(genuine) * (len(members) + 1) / 12
    for name, u_statistic in zip(FEATURE_NAMES, u_statistics, strict=True):
        excess = abs(u_statistic - pair_count / 2)
        if excess > 2.8 * variance**0.5 and (auc := 0.5 + excess / pair_count) >= MIN_SHORTCUT_AUC:
            yield name, float(auc)


def _measure_features(source: ImageSource) -> list[float]:
    image = decode_image(source, 64)
    (width, height), mean_quantization = image.size, 0.0
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(Image.DecompressionBombError), Image.open(source) as file:
            width, height = file.size
            mean_quantization = float(np.mean(getattr(file, "quantization", {}).get(0, 0)))
    grey = np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX), float)
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    return [
        float(np.median(grey)),
        float(np.median(border)),
        width * height,
        width / height,
        mean_quantization,
    ]
