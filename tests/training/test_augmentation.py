import numpy as np
import torch
from support.helpers import draw_characters

from lookalike.training.gradient.augmentation import augment_batch
from lookalike.training.recipe import Recipe


def test_the_eight_views_are_the_rotations_and_reflections():
    image = draw_characters(1, 1)[0][0]
    views = augment_batch(
        np.stack([image[..., None]] * 8),
        np.arange(8),
        np.arange(8),
        (24, 24),
        Recipe(),
        torch.device("cpu"),
    )
    actual = {(view[0] * 255).round().to(torch.uint8).numpy().tobytes() for view in views}
    assert actual == {
        np.rot90(side, rotation_count).tobytes()
        for side in (image, image.T)
        for rotation_count in range(4)
    }


def test_another_pen_changes_the_strokes_and_leaves_the_paper():
    pixels = np.full((32, 24, 24, 3), 255, np.uint8)
    pixels[:, :, 12] = 0
    torch.manual_seed(0)
    rows, views = np.arange(32), np.zeros(32, np.int64)
    images = augment_batch(pixels, views, rows, (24, 24), Recipe(pen=1), torch.device("cpu"))
    stroke_widths = (1 - images[:, 0, 12]).sum(dim=1)
    assert (stroke_widths.min() < 1.3, stroke_widths.max() > 2.5) == (True, True)
    assert (images[..., :6].min(), images[..., 12].max() < 0.05) == (1, True)
