"""What kind of images a data set holds."""

import numpy as np

from lookalike.core.parallel import ignore_error, map_images
from lookalike.datasets import Dataset
from lookalike.images import decode_image
from lookalike.training.image_cache import is_grey

MAX_CHARACTER_SIDE = 48  # too small for a pretrained backbone, whatever the images show
MAX_DRAWING_SIDE = 128  # only for two-tone drawings; small grey photos still gain from pretraining


def measure_character_side(data: Dataset) -> int:
    """Return the median side if the images are small and grey, as characters are; else 0."""
    sources = [data.images[int(i)] for i in np.linspace(0, len(data) - 1, min(len(data), 24))]
    decoded = map_images(
        lambda source: decode_image(source, 2 * MAX_DRAWING_SIDE), sources, ignore_error
    )
    samples = [np.asarray(image) for _, image in decoded]
    if not samples or not all(map(is_grey, samples)):
        return 0
    side = int(np.median([max(pixels.shape) for pixels in samples]))
    is_two_tone = np.mean([((pixels < 48) | (pixels > 207)).mean() for pixels in samples]) > 0.85
    return side if side <= (MAX_DRAWING_SIDE if is_two_tone else MAX_CHARACTER_SIDE) else 0
