"""Small copies of images, for galleries and reports."""

import io

from PIL import Image


def resize_to_fit(
    image: Image.Image,
    max_side: int,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
    enlarge: bool = False,
) -> Image.Image:
    """Keep the aspect ratio, but at least one pixel a side, which Pillow's helpers do not."""
    scale = max_side / max(image.size)
    if scale >= 1 and not enlarge:
        return image
    width, height = (max(round(side * scale), 1) for side in image.size)
    return image.resize((width, height), resample, reducing_gap=2)


def encode_thumbnail(image: Image.Image, max_side: int = 192) -> bytes:
    """Return a JPEG of a decoded image. It has none of the original's metadata."""
    resize_to_fit(image, max_side).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()
