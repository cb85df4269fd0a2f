"""What a network is shown of one crop, where a verdict will rest on it."""

import logging
from collections.abc import Sequence

import numpy as np

from lookalike.core.arrays import Pixels
from lookalike.images import Crop

log = logging.getLogger(__name__)


def stack_views(crops: Sequence[Crop]) -> Pixels:
    """Each face is followed by its controls, which show its quality."""
    if not crops[0].face_count:
        return np.stack([crop.pixels for crop in crops])
    from lookalike.models.face_quality import add_controls

    return np.concatenate([add_controls(crop.pixels) for crop in crops])


def warn_about_multiple_faces(names: Sequence[str]) -> None:
    if names:
        others = f"and {len(names) - 1} more have" if len(names) > 1 else "has"
        log.warning("%s %s several faces. The most prominent one is used.", names[0], others)
