import numpy as np
import pytest
from PIL import Image, ImageDraw

from lookalike.core.exceptions import ImageError
from lookalike.images import Preprocess


def test_ink_ignores_paper_scale_and_margins_but_keeps_proportions():
    def draw_signature(paper, ink, scale=1, offset=0):
        page = Image.new("RGB", (600 * scale, 300 * scale), paper)
        points = np.array([60, 150, 120, 60, 180, 170, 260, 80, 360, 160]) + offset
        ImageDraw.Draw(page).line((scale * points).tolist(), ink, 4 * scale)
        return page

    preprocess = Preprocess(width=128, height=128, grey=True, subject="ink")
    clean = preprocess(draw_signature("white", "black")).astype(int)
    shadow = np.asarray(draw_signature("white", "navy")) * np.linspace(0.5, 1, 600)[:, None] / 255
    for other in (
        draw_signature("#b8ab90", "#334"),
        draw_signature("white", "blue", 3, 90),
        draw_signature("black", "white"),
        shadow,
    ):
        assert np.abs(preprocess(other) - clean).mean() < 2
    rows, columns, _ = np.nonzero(clean < 128)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(300 / 110, rel=0.1)
    with pytest.raises(ImageError, match="blank"):
        preprocess(draw_signature("white", "white"))


@pytest.mark.parametrize("size", [(2000, 1), (1, 2000)])
def test_a_very_thin_image_has_no_ink(size):
    with pytest.raises(ImageError, match="blank"):
        Preprocess(width=32, height=32, subject="ink")(Image.new("L", size, "white"))
