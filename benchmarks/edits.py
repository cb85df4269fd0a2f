"""The edits with which copies are planted."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps


def crop(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    size = np.array(image.size) * 0.7
    corner = rng.random(2) * (image.size - size)
    return image.crop((*corner, *(corner + size)))


def add_border(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    colour = ("white", "black", "navy")[rng.integers(3)]
    return ImageOps.expand(image, round(image.width * rng.uniform(0.04, 0.15)), colour)


def take_screenshot(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image = ImageOps.contain(image, (520, 600))
    screen = Image.new("RGB", (560, 1000), ("white", "#111")[rng.integers(2)])
    screen.paste(image, (20, top := int(rng.integers(110, 250))))
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 560, 80), "#2a5db0")
    draw.text(
        (20, 25), f"{rng.integers(24)}:{rng.integers(10, 60)}   Listing", "white", font_size=28
    )
    for line in range(3):
        text = " ".join(map(str, rng.integers(10**5, size=5)))
        draw.text((20, top + image.height + 20 + 34 * line), text, "grey", font_size=24)
    return screen


def change_tone(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    enhancer = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)[rng.integers(3)]
    return enhancer(image).enhance(rng.choice([0.7, 1.3]))


def add_watermark(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    layer = Image.new("RGBA", image.size)
    position, fill = tuple(rng.uniform(0.35, 0.65, 2) * image.size), (255, 255, 255, 170)
    style = {"font_size": image.width / 7, "stroke_width": 1, "stroke_fill": (0, 0, 0, 170)}
    ImageDraw.Draw(layer).text(position, "© SAMPLE", fill, anchor="mm", **style)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


EDITS = {
    "crop": crop,
    "border": add_border,
    "screenshot": take_screenshot,
    "mirror": lambda image, rng: ImageOps.mirror(image),
    "turn": lambda image, rng: image.rotate(90, expand=True),
    "tone": change_tone,
    "watermark": add_watermark,
    "fifth": lambda image, rng: image.resize((image.width // 5, image.height // 5)),
}
