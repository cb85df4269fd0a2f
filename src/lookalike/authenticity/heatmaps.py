"""Where two images differ."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from lookalike.authenticity.reference_cache import encode_all_rotations, encode_references
from lookalike.authenticity.results import Finding
from lookalike.core.arrays import Vectors
from lookalike.images import ImageSource, decode_image
from lookalike.matching.patches import PatchBank
from lookalike.models import Model, load_patch_encoder

DISPLAY_SIDE = 480
NOISE_DISTANCE, CLEAR_DISTANCE = 0.1, 0.25  # between the patches of two images


@dataclass(frozen=True)
class Heatmap:
    image: Image.Image
    grid: Vectors  # (rows, columns) over the whole image, from 0 (alike) to 1 (different)


def load_display_image(source: ImageSource, model: Model) -> Image.Image:
    """Return what the model looks at: the photo, or the crop of the face or ink."""
    if model.preprocess.subject == "photo":
        return decode_image(source, DISPLAY_SIDE)
    return decode_image(model.preprocess(source))


def compute_difference_heatmaps(a: ImageSource, b: ImageSource, model: Model) -> list[Heatmap]:
    """Mark the patches of each image that the other has nothing like."""
    first, second = (load_display_image(source, model) for source in (a, b))
    return [_compare_images(first, second, model), _compare_images(second, first, model)]


def compute_finding_heatmap(finding: Finding, model: Model) -> Heatmap:
    """Show the patches behind a verdict or, where none were compared, those unlike the nearest."""
    image = load_display_image(finding.image, model)
    if (deviations := finding.judgement.patch_deviations) is None:
        return _compare_images(
            image, load_display_image(finding.judgement.nearest.source, model), model
        )
    return Heatmap(image, _rescale(deviations, 0.7, max(1.2, float(deviations.max()))))


def _compare_images(image: Image.Image, other: Image.Image, model: Model) -> Heatmap:
    encoder = load_patch_encoder(model.device)
    if model.preprocess.subject == "photo":
        views = encode_all_rotations(encoder, other)
    else:
        views = encode_references(encoder, [other])[0][None]
    distances = PatchBank(views[None]).match(encode_references(encoder, [image])[0]).distances
    low = max(NOISE_DISTANCE, float(np.quantile(distances, 0.6)))
    return Heatmap(image, _rescale(distances, low, max(CLEAR_DISTANCE, float(distances.max()))))


def _rescale(values: Vectors, low: float, high: float) -> Vectors:
    return ((values - low) / max(high - low, 1e-6)).clip(0, 1)
