"""Heat maps and regions, drawn over their images."""

import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageOps

from lookalike.authenticity import Heatmap, compute_difference_heatmaps
from lookalike.authenticity.heatmaps import DISPLAY_SIDE
from lookalike.core.arrays import Floats
from lookalike.core.files import StrPath, validate_output_file, write_file
from lookalike.images import ImageSource, iterate_source_paths, resize_to_fit
from lookalike.matching.prints import compare_pair
from lookalike.models import Model, load
from lookalike.models.comparison import decode_print

GAP_PIXELS = 12


def plot_comparison(
    a: ImageSource, b: ImageSource, out: StrPath, model: StrPath | Model = "general"
) -> None:
    """Draw two images side by side, marked where they differ.

    Args:
        a: A path, bytes, a PIL image or an RGB array.
        b: Another.
        out: The `.png` file to write.
        model: A model, or what `load` takes. It decides the crop.
    """
    validate_output_file(out, (".png",), iterate_source_paths([a, b]))
    write_file(out, render_comparison(a, b, load(model)))


def render_comparison(a: ImageSource, b: ImageSource, model: Model) -> bytes:
    """Return the PNG that `plot_comparison` writes."""
    first, second = (model.preprocess.subject == "photo" and _mark_prints(a, b)) or map(
        overlay_heatmap, compute_difference_heatmaps(a, b, model)
    )
    height, second_left = max(first.height, second.height), first.width + GAP_PIXELS
    canvas = Image.new("RGBA", (second_left + second.width, height))
    for image, left in ((first, 0), (second, second_left)):
        canvas.paste(image, (left, (height - image.height) // 2))
    canvas.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _mark_prints(a: ImageSource, b: ImageSource) -> list[Image.Image]:
    """Outline the print in both images, and box its differences. It is empty if none aligns."""
    prints = decode_print(a), decode_print(b)
    if not (pair := compare_pair(*prints)):
        return []
    comparison, images = pair.comparison, []
    for image in prints:
        points = comparison.reference_points if image is pair.reference else comparison.query_points
        points = points / image.pixels.shape[1::-1]
        corners = [points[cells] for cells in comparison.find_regions()]
        boxes = [(*region.min(axis=0), *region.max(axis=0)) for region in corners]
        outline = points[comparison.find_outline()]
        images.append(mark_regions(Image.fromarray(image.pixels), boxes, outline))
    return images


def mark_regions(
    image: Image.Image, boxes: ArrayLike, outline: Floats | None = None
) -> Image.Image:
    """Draw boxes, and dim all outside the (count, 2) `outline`. Both are fractions of the sides."""
    image = resize_to_fit(image, DISPLAY_SIDE, Image.Resampling.BICUBIC, enlarge=True).copy()
    if outline is not None:
        veil = Image.new("L", image.size, 170)
        ImageDraw.Draw(veil).polygon((outline * image.size).ravel().tolist(), 0)
        image.paste("#808080", mask=veil)
    for box in np.reshape(boxes, (-1, 4)) * (image.size * 2):
        for colour, width in (("white", 4), ("#f00020", 2)):
            ImageDraw.Draw(image).rectangle(box.tolist(), outline=colour, width=width)
    return image


def overlay_heatmap(heatmap: Heatmap) -> Image.Image:
    """Tint from yellow to red, thinly enough that the flaw stays visible under it."""
    image = resize_to_fit(heatmap.image, DISPLAY_SIDE, Image.Resampling.BICUBIC, enlarge=True)
    grid = Image.fromarray((255 * heatmap.grid).astype(np.uint8))
    strength = grid.resize(image.size, Image.Resampling.BICUBIC)
    colour = ImageOps.colorize(strength, "#ffe000", "#f00020")
    return Image.composite(colour, image, strength.point(lambda level: min(level, 140)))
