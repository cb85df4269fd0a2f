"""Generated product photos, for trying Lookalike with no data at hand."""

import colorsys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

SIDE = 256
BRANDS = ("NOVA", "ORBO", "ZEST", "KIVA", "LUMA", "VELO", "FARO", "MIKO")
SMALL_PRINT = ("Net weight", "Recipe no.", "Energy kJ", "Since", "Batch", "Blend", "Article")


def draw_products(directory: Path, products: range, photos: int, seed: int = 1) -> None:
    """Write one directory for each product, with photos of it on varied shelves."""
    for product in products:
        packet, rng = (
            _draw_packet(np.random.default_rng(product)),
            np.random.default_rng([product, seed]),
        )
        product_directory = directory / f"product-{product:02}"
        product_directory.mkdir(parents=True, exist_ok=True)
        for photo_index in range(photos):
            render_photo(packet, rng).save(product_directory / f"{photo_index:02}.jpg", quality=90)


def draw_check_case(genuine: Path, suspects: Path) -> None:
    """Write references of one packet, and as suspects one more of it and one with a wrong logo."""
    (packet, fake), rng = draw_genuine_and_fake(), np.random.default_rng(0)
    packets_by_path = {genuine / f"{index:02}.jpg": packet for index in range(12)}
    packets_by_path |= {suspects / "from-the-maker.jpg": packet, suspects / "drawn-fake.jpg": fake}
    for path, subject in packets_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        render_photo(subject, rng, clutter=0).save(path, quality=90)


def draw_shop(directory: Path, products: range) -> None:
    """Write `catalogue` with each product's artwork, `photos`, and `suspects` of the first one."""
    rng = np.random.default_rng(0)
    for product in products:
        artwork = _draw_artwork(np.random.default_rng(product))
        pictures = {
            f"catalogue/product-{product:02}/artwork.png": artwork,
            f"photos/product-{product:02}.jpg": render_photo(artwork, rng),
        }
        if product == products[0]:
            ImageDraw.Draw(fake := artwork.copy()).regular_polygon((SIDE, 330, 44), 6, 0, "blue")
            pictures["suspects/from-the-maker.jpg"] = render_photo(artwork, rng)
            pictures["suspects/drawn-fake.jpg"] = render_photo(fake, rng)
        for name, picture in pictures.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(directory / name, quality=92)


def _draw_artwork(rng: np.random.Generator) -> Image.Image:
    """A packet at twice the size, with the small print that aligning needs."""
    artwork = _draw_packet(rng).resize((2 * SIDE, 2 * SIDE), Image.Resampling.BICUBIC)
    draw, font = ImageDraw.Draw(artwork), ImageFont.load_default(19)
    for y in (100, 126, 246, 408, 448):
        line = f"{rng.choice(SMALL_PRINT)} {rng.integers(100, 9999)}"
        draw.text((SIDE, y), line, "white", font, anchor="mm", stroke_width=2, stroke_fill="#222")
    return artwork


def draw_genuine_and_fake() -> tuple[Image.Image, Image.Image]:
    fake = (packet := _draw_packet(np.random.default_rng(3))).copy()
    ImageDraw.Draw(fake).circle((SIDE // 2, 165), 20, "gold", "black", 4)
    return packet, fake


def _sample_colour(rng: np.random.Generator, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(
        round(255 * channel) for channel in colorsys.hsv_to_rgb(rng.random(), saturation, value)
    )


def _draw_packet(rng: np.random.Generator) -> Image.Image:
    packet = Image.new("RGBA", (SIDE, SIDE))
    draw, half_width = ImageDraw.Draw(packet), int(rng.integers(50, 75))
    left, right, centre = SIDE // 2 - half_width, SIDE // 2 + half_width, SIDE // 2
    body, accent = _sample_colour(rng, 0.75, 0.85), _sample_colour(rng, 0.9, 0.5)
    if rng.random() < 0.5:
        draw.rectangle((centre - 20, 12, centre + 20, 40), fill=accent)
    draw.rounded_rectangle((left, 35, right, 235), int(rng.integers(4, 36)), body, "#333", 2)
    draw.rectangle((left + 2, 75, right - 2, 115), fill="white")
    font = ImageFont.load_default(30)
    draw.text((centre, 95), str(rng.choice(BRANDS)), accent, font, anchor="mm")
    corner_count, rotation = int(rng.choice([3, 4, 5, 24])), int(rng.integers(90))
    draw.regular_polygon((centre, 165, 34), corner_count, rotation, accent, "white", 3)
    for stripe in range(rng.integers(3)):
        draw.line((left + 14, 210 + 8 * stripe, right - 14, 210 + 8 * stripe), "white", 4)
    return packet


def render_photo(packet: Image.Image, rng: np.random.Generator, clutter: int = 7) -> Image.Image:
    photo = Image.new("RGB", (SIDE, SIDE), _sample_colour(rng, 0.2, 0.85))
    draw = ImageDraw.Draw(photo)
    for x, y, width, height in rng.integers(
        [-40, -40, 30, 30], [SIDE, SIDE, 110, 110], (clutter, 4)
    ):
        draw.rectangle(
            (x, y, x + width, y + height), fill=_sample_colour(rng, 0.35, rng.uniform(0.5, 1))
        )
    photo = photo.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 3))).resize(packet.size)
    side = int(packet.width * rng.uniform(0.7, 1.05))
    rotated = packet.resize((side, side)).rotate(rng.uniform(-25, 25), Image.Resampling.BICUBIC)
    x, y = (packet.width - side) // 2 + rng.integers(-22, 22, 2)
    photo.paste(rotated, (int(x), int(y)), rotated)
    return ImageEnhance.Brightness(photo).enhance(rng.uniform(0.7, 1.15))
