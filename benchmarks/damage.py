"""Ways to spoil a 250 px portrait."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps


def cover(image: Image.Image, outline: list[int], colour: object) -> Image.Image:
    ImageDraw.Draw(image := image.copy()).polygon(outline, colour)
    return image


def add_noise(image: Image.Image, deviation: float) -> Image.Image:
    pixels = np.asarray(image)
    noise = np.random.default_rng(pixels.sum()).normal(0, deviation, pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def compress(image: Image.Image, side: int, quality: int) -> Image.Image:
    image.resize((side, side)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).resize(image.size)


# The quality bound was chosen on these.
TUNING_DAMAGE = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "soft": lambda image: image.filter(ImageFilter.GaussianBlur(2.5)),
    "masked": lambda i: cover(
        i, [80, 132, 125, 124, 170, 132, 162, 172, 125, 194, 88, 172], "#a0c8e6"
    ),
    "sunglasses": lambda image: cover(image, [85, 102, 165, 102, 162, 126, 88, 126], "#111"),
    "noisy": lambda image: add_noise(image, 35),
    "compressed": lambda image: compress(image, 125, 7),
    "tilted": lambda image: image.rotate(35),
    "sideways": lambda image: image.rotate(90),
    "upside down": lambda image: image.rotate(180),
    "pixelated": lambda i: i.resize((42, 42)).resize(i.size, Image.Resampling.NEAREST),
    "motion": lambda image: image.filter(ImageFilter.BoxBlur((8, 0))),
    "half covered": lambda image: cover(image, [135, 60, 200, 60, 200, 200, 135, 200], "#c89678"),
}
HELD_OUT_DAMAGE = {
    "vertical motion": lambda image: image.filter(ImageFilter.BoxBlur((0, 7))),
    "hat": lambda image: cover(image, [60, 30, 190, 30, 200, 108, 50, 108], "#402a18"),
    "painted": lambda image: image.filter(ImageFilter.MedianFilter(9)),
    "dark": lambda image: add_noise(ImageEnhance.Brightness(image).enhance(0.12), 5),
    "overexposed": lambda image: ImageEnhance.Brightness(image).enhance(2.6),
    "posterized": lambda image: ImageOps.posterize(image, 2),
    "tilted back": lambda image: image.rotate(-130),
}
