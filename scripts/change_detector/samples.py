"""Pairs before the camera: an altered print in a scene, with the label of each pixel."""

import cv2
import numpy as np
from artwork import SIDE, choose_colour, crop_photo, draw_designs
from numpy.random import Generator

from lookalike.matching.planting import ALTERATIONS, choose_box, plant_alteration

NO, UNKNOWN, YES = 0, 128, 255
CLEAR_DIFFERENCE, FAINT_DIFFERENCE = 30, 6  # out of 255, after a blur
REAL_FRACTION = 0.2
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)


def _fill(points: np.ndarray) -> np.ndarray:
    stencil = np.zeros((SIDE, SIDE), np.uint8)
    return cv2.fillPoly(stencil, [(16 * points).astype(np.int32)], 255, cv2.LINE_AA, 4)


def _blend(below: np.ndarray, above: np.ndarray, stencil: np.ndarray) -> np.ndarray:
    weights = stencil.astype(np.float32) / 255
    return cv2.blendLinear(below, above, 1 - weights, weights)


def _alter(pixels: np.ndarray, mask: np.ndarray, count: int, photos: list, rng: Generator):
    def paste(window: np.ndarray, rng: Generator) -> np.ndarray:
        source = pixels if rng.random() < 0.5 else photos[rng.integers(len(photos))]
        return cv2.resize(crop_photo(source, rng, 0.1), window.shape[1::-1])

    alterations = [*ALTERATIONS.values(), ALTERATIONS["erase"], paste]
    for _ in range(count):
        area = mask.sum() * np.exp(rng.uniform(np.log(0.003), np.log(rng.choice([0.05, 0.3]))))
        alteration = alterations[rng.integers(len(alterations))]
        if rng.random() < 0.03:  # A sister product has another ink throughout.
            area, alteration = SIDE**2, ALTERATIONS[rng.choice(["replace ink", "rotate hue"])]
        detail = pixels if rng.random() < 0.85 else np.zeros_like(pixels)
        pixels = plant_alteration(pixels, choose_box(detail, mask, area, rng), alteration, rng)
    return pixels


def _label_changes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    smooth = [cv2.GaussianBlur(image, (0, 0), 0.9) for image in (first, second)]
    difference = np.maximum.reduce(cv2.split(cv2.absdiff(*smooth)))
    is_clear = (difference > CLEAR_DIFFERENCE).astype(np.uint8)
    is_clear[cv2.blur(is_clear.astype(np.float32), (11, 11)) < 0.12] = 0
    is_clear = cv2.morphologyEx(is_clear, cv2.MORPH_CLOSE, np.ones((7, 7)))
    is_near = cv2.dilate((difference > FAINT_DIFFERENCE).astype(np.uint8), np.ones((11, 11)))
    return np.where(is_clear, YES, UNKNOWN * is_near).astype(np.uint8)


def _choose_outline(rng: Generator) -> tuple[np.ndarray, bool]:
    """Return the product's corners, and whether there is a scene around it."""
    if rng.random() < 0.55:
        insets = np.where(rng.random(4) < 0.5, -0.3, rng.uniform(-0.02, 0.04, 4))
        left, top, right, bottom = insets * [1, 1, -1, -1] + [0, 0, 1, 1]
        corners = CORNERS * (right - left, bottom - top) + (left, top)
        return SIDE * (corners + rng.normal(0, 0.005, (4, 2))), False
    size = rng.permutation([rng.uniform(0.35, 0.85), rng.uniform(0.7, 1.3)])
    rotation = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 14), 1)[:, :2]
    corners = ((CORNERS - 0.5) * size + rng.normal(0, 0.03, (4, 2))) @ rotation.T
    return SIDE * (corners + rng.normal(0.5, 0.05, 2)), True


def _draw_surroundings(
    background: np.ndarray, outline: np.ndarray, design: np.ndarray, rng: Generator
) -> np.ndarray:
    """Add a case's frame, or the side faces of a box, which lie in other planes."""
    centre = outline.mean(axis=0)
    if rng.random() < 0.35:
        frame = np.full_like(background, choose_colour(rng))
        return _blend(background, frame, _fill(centre + (outline - centre) * rng.uniform(1, 1.15)))
    for index in np.flatnonzero(rng.random(4) < 0.3):
        edge = outline[[index, (index + 1) % 4]]
        depth = (edge.mean(axis=0) - centre) * rng.uniform(0.1, 0.8) + rng.normal(0, 7, 2)
        face = np.roll(design, rng.integers(SIDE, size=2), (0, 1))
        face = cv2.resize(np.tile(face, (1, rng.integers(1, 4), 1)), (SIDE, SIDE))
        face = cv2.convertScaleAbs(face, alpha=rng.uniform(0.5, 1.1))
        background = _blend(background, face, _fill(np.vstack([edge, edge[::-1] + depth])))
    return background


def _draw_fingers(image: np.ndarray, outline: np.ndarray, rng: Generator):
    """Return the image with fingers that reach in from an edge, and their stencil."""
    index, visible = rng.integers(4), outline.clip(0, SIDE)
    start = visible[index] + rng.random() * (visible[(index + 1) % 4] - visible[index])
    inward = visible.mean(axis=0) - start
    angle, width = np.arctan2(inward[1], inward[0]) + rng.normal(0, 0.6), rng.uniform(14, 48)
    direction = np.array([np.cos(angle), np.sin(angle)])
    stencil, nails = np.zeros((2, SIDE, SIDE), np.uint8)
    for number in range(rng.choice([1, 1, 1, 2, 3, 4])):
        base = start + number * width * rng.uniform(0.95, 1.2) * direction[::-1] * (1, -1)
        tip = base + direction * width * rng.uniform(-0.2, 1.7)
        knuckle = base - direction * width
        wrist = knuckle - SIDE * (direction + rng.normal(0, 0.3, 2))
        for a, b, factor in ((tip, knuckle, 1), (knuckle, wrist, rng.uniform(1, 2))):
            ends = a.astype(int).tolist(), b.astype(int).tolist()
            cv2.line(stencil, *ends, 255, int(width * factor), cv2.LINE_AA)
        cv2.ellipse(nails, (tip.tolist(), (0.7 * width, 0.55 * width), np.degrees(angle)), 1, -1)
    depth = cv2.distanceTransform(stencil, cv2.DIST_L2, 3)
    shading = 1 - rng.uniform(0.1, 0.55) * np.exp(-depth / (0.2 * width))
    for side, strength in ((4, 0.13), (20, 0.04), (70, 0.025)):
        noise = rng.normal(1, strength, (side, side)).astype(np.float32)
        shading *= cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    shading *= 1 + rng.uniform(0, 0.2) * cv2.blur(nails.astype(np.float32), (3, 3))
    green = rng.uniform(0.6, 0.85)
    tone = rng.uniform(80, 250) * np.float32([1, green, green * rng.uniform(0.65, 1)])
    skin = (shading[..., None] * tone).clip(0, 255).astype(np.uint8)
    stencil = cv2.GaussianBlur(stencil, (0, 0), rng.choice([0.6, 1, 2, 7], p=[0.4, 0.3, 0.2, 0.1]))
    shadow = np.roll(cv2.blur(stencil, (13, 13)), rng.integers(-8, 9, 2), (0, 1))
    image = _blend(image, np.zeros_like(image), shadow * rng.uniform(0, 0.6))
    return _blend(image, skin, stencil), stencil


def _generate_pair(photos: list, rng: Generator) -> tuple:
    outline, has_scene = _choose_outline(rng)
    stencil, is_altered = _fill(outline), rng.random() < 0.7
    designs = list(draw_designs(photos, rng, is_altered * rng.choice([0, 0, 1, 1, 2, 4])))
    designs[1] = _alter(designs[1], stencil > 0, is_altered * rng.integers(3), photos, rng)
    if rng.random() < 0.4:
        designs.reverse()
    changed, is_photo = _label_changes(*designs), rng.random() < (0.75 if has_scene else 0.3)
    hidden, images, scene = 255 - stencil, [], crop_photo(photos[rng.integers(len(photos))], rng)
    for design, was_photographed in zip(designs, (is_photo, True), strict=True):
        if rng.random() < 0.3:
            scene = np.roll(scene, rng.integers(-30, 30, 2), (0, 1))
        else:
            scene = crop_photo(photos[rng.integers(len(photos))], rng, 0.1)
        background = scene if was_photographed else np.full_like(scene, 255)
        edge = _fill(outline + rng.normal(0, 1.2, (4, 2)))
        image = _blend(_draw_surroundings(background, outline, design, rng), design, edge)
        hidden = np.maximum(hidden, 255 - edge)
        if was_photographed and rng.random() < (0.6 if has_scene else 0.25):
            image, fingers = _draw_fingers(image, outline, rng)
            hidden = np.maximum(hidden, fingers)
        images.append(image)
    changed[hidden > 100] = NO
    return *images, changed, np.where(hidden > 128, YES, NO), 255 * is_photo


def _alter_real_pair(pair: tuple, photos: list, rng: Generator) -> tuple:
    height, width = pair[2].shape
    centre = width / 2 + rng.normal(0, 10), height / 2 + rng.normal(0, 25)
    degrees = rng.choice([0, 0, 90, 180, 270]) + rng.normal(0, 6)
    matrix = cv2.getRotationMatrix2D(centre, degrees, rng.uniform(0.8, 1.5))
    matrix[:, 2] += SIDE / 2 - np.array(centre)
    *images, mask, hidden = (
        cv2.warpAffine(image.astype(np.uint8), matrix, (SIDE, SIDE), borderValue=[fill] * 3)
        for image, fill in zip(pair, (128, 128, 0, YES), strict=True)
    )
    hidden[(hidden != NO) & (hidden != YES)] = UNKNOWN
    if rng.random() < 0.25:
        images.reverse()
    altered = _alter(images[1], mask > 0, rng.choice([0, 1, 1, 2]) * mask.any(), photos, rng)
    changed = _label_changes(images[1], altered)
    changed[(changed == YES) & (mask == 0)] = UNKNOWN
    return images[0], altered, changed, np.where(changed == YES, NO, hidden), UNKNOWN


def generate_sample(photos: list, real_pairs: list, rng: Generator) -> np.ndarray:
    """Return (SIDE, SIDE, 9): reference, query, `changed`, `hidden` and the reference's kind.

    The kind is NO for an artwork, YES for a photo, and UNKNOWN if both images are real.
    """
    if rng.random() < REAL_FRACTION:
        *planes, kind = _alter_real_pair(real_pairs[rng.integers(len(real_pairs))], photos, rng)
    else:
        *planes, kind = _generate_pair(photos, rng)
    planes.append(np.full((SIDE, SIDE), kind))
    return np.dstack([plane.astype(np.uint8, copy=False) for plane in planes])
