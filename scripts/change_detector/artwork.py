"""Generated print: a design, and a copy in which some elements differ."""

import functools
import string
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

SIDE = 224
FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts", "ttf")
FONT_PATHS = [
    path
    for pattern in ("DejaVu*", "STIXGeneral*", "cmb10*", "cmr10*", "cmss10*", "cmt[it]10*")
    for path in sorted(FONT_DIRECTORY.glob(pattern))
    if "Display" not in path.name
]


@dataclass(frozen=True)
class Element:
    """A line of text or, without `text`, a shape that is filled with a colour or a photo."""

    centre: tuple[float, float]
    size: float
    colour: tuple[int, ...]
    seed: int
    text: str = ""
    font_index: int = 0
    photo_index: int | None = None


def choose_colour(rng: Generator) -> tuple[int, ...]:
    kind = rng.random()
    if kind < 0.4:
        level = rng.uniform(225, 255) if kind < 0.22 else rng.uniform(0, 40)
        return tuple((level + rng.normal(0, 5, 3)).clip(0, 255).astype(int).tolist())
    return tuple((255 * rng.beta(0.7, 0.7, 3)).astype(int).tolist())


def crop_photo(photo: np.ndarray, rng: Generator, min_fraction: float = 0.3) -> np.ndarray:
    side = round(min(photo.shape[:2]) * rng.uniform(min_fraction, 1))
    top, left = (rng.integers(length - side + 1) for length in photo.shape[:2])
    interpolation = cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
    crop = photo[top : top + side, left : left + side]
    return cv2.resize(crop, (SIDE, SIDE), interpolation=interpolation)


def _choose_text(rng: Generator, length: int) -> str:
    alphabets = string.ascii_lowercase + "aeio    ", string.ascii_uppercase + "  ", string.digits
    return "".join(rng.choice(list(alphabets[rng.choice(3, p=[0.5, 0.4, 0.1])]), length))


def _choose_elements(rng: Generator, photo_count: int) -> list[Element]:
    def choose(size: float, **fields) -> Element:
        centre = tuple(rng.uniform(0.05, 0.95, 2) * SIDE)
        return Element(centre, size, choose_colour(rng), int(rng.integers(2**31)), **fields)

    elements = [
        choose(
            np.exp(rng.uniform(1.8, 4.6)),
            photo_index=int(rng.integers(photo_count)) if rng.random() < 0.45 else None,
        )
        for _ in range(rng.integers(0, 8))
    ]
    elements.sort(key=lambda element: -element.size)
    for _ in range(rng.integers(1, 7)):
        size = np.exp(rng.uniform(1.8, 3.9))
        line = choose(size, font_index=int(rng.integers(len(FONT_PATHS))))
        for row in range(rng.integers(1, 5) if size < 14 else 1):
            text = _choose_text(rng, int(rng.integers(2, 4 + 260 // size)))
            centre = line.centre[0], line.centre[1] + 1.15 * size * row
            elements.append(replace(line, text=text, centre=centre))
    return elements


def _edit_element(element: Element, rng: Generator, photo_count: int) -> Element:
    x, y = element.centre
    offset = rng.choice([-1, 1], 2) * rng.permutation([rng.uniform(5, 16), rng.uniform(0, 8)])
    options = [
        {"centre": (-10.0 * SIDE, 0.0)},
        {"centre": (x + offset[0], y + offset[1])},
        {"size": element.size * rng.uniform(1.15, 1.5) ** rng.choice([-1, 1])},
        {"colour": choose_colour(rng)},
    ]
    if text := element.text:
        index = rng.integers(len(text))
        for length in (1, 1, 3):
            options.append(
                {"text": text[:index] + _choose_text(rng, length) + text[index + length :]}
            )
        options += [
            {"text": _choose_text(rng, len(text))},
            {"font_index": int(rng.integers(len(FONT_PATHS)))},
        ]
    else:
        options += [{"photo_index": int(rng.integers(photo_count))}, {"seed": element.seed + 1}]
    return replace(element, **options[rng.integers(len(options))])


@functools.cache
def _load_font(index: int, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_PATHS[index], size, layout_engine=ImageFont.Layout.BASIC)


def _render(background: np.ndarray, elements: list[Element], photos: list) -> np.ndarray:
    image = Image.fromarray(background)
    draw = ImageDraw.Draw(image)
    for element in elements:
        rng = np.random.default_rng(element.seed)
        if element.text:
            font = _load_font(element.font_index, round(element.size))
            stroke = int(element.size > 18 and rng.random() < 0.3)
            style = {"stroke_width": stroke, "stroke_fill": choose_colour(rng)}
            draw.text(element.centre, element.text, element.colour, font, "mm", **style)
            continue
        count = rng.choice([3, 4, 4, 6, 12, 40])
        angles = np.arange(count) * 2 * np.pi / count + rng.choice([np.pi / 4, rng.uniform(0, 6)])
        radii = element.size * (1 + rng.choice([0, 0.3]) * rng.uniform(-1, 1, count))
        points = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
        points = points * np.exp(rng.normal(0, 0.5) * np.array([1, -1])) + element.centre
        stencil = np.zeros((SIDE, SIDE), np.uint8)
        cv2.fillPoly(stencil, [(16 * points).astype(np.int32)], 255, cv2.LINE_AA, 4)
        fill = element.colour
        if element.photo_index is not None:
            fill = Image.fromarray(crop_photo(photos[element.photo_index], rng))
        image.paste(fill, (0, 0, SIDE, SIDE), Image.fromarray(stencil))
    return np.asarray(image)


def draw_designs(photos: list, rng: Generator, edit_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two (SIDE, SIDE, 3) prints, which differ in up to `edit_count` elements."""
    kind = rng.random()
    if kind < 0.55:
        background = crop_photo(photos[rng.integers(len(photos))], rng, 0.2)
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0.1, 0.5))
        background = cv2.LUT(background, curve.astype(np.uint8))
    else:
        side = 1 if kind < 0.8 else rng.integers(2, 4)
        colours = np.uint8([choose_colour(rng) for _ in range(side**2)]).reshape(side, side, 3)
        background = cv2.resize(colours, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    elements = _choose_elements(rng, len(photos))
    designs = [_render(background, elements, photos)]
    for index in rng.integers(len(elements), size=edit_count):
        elements[index] = _edit_element(elements[index], rng, len(photos))
    designs.append(_render(background, elements, photos) if edit_count else designs[0])
    turns, channels = rng.choice([0, 0, 0, 1, 3]), [0, 1, 2]
    channels = rng.permutation(3) if rng.random() < 0.35 else channels
    first, second = (np.rot90(design, turns)[..., channels].copy() for design in designs)
    return first, second
