"""Faces that need no weights: five coloured dots, and a stand-in detector that finds them."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from lookalike.images import faces

LANDMARK_COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 0, 255), (0, 255, 255)]


def draw_face(image, centre, side, rotation=0, person=0):
    points = (faces.TEMPLATE - (56 + 56j)) * side / 112 * np.exp(
        1j * np.radians(rotation)
    ) + complex(*centre)
    draw, rng = ImageDraw.Draw(image), np.random.default_rng(person)
    draw.circle(centre, side * 0.75, tuple(rng.integers(90, 170, 3)))
    for point, colour in zip(points, LANDMARK_COLOURS, strict=True):
        draw.circle((point.real, point.imag), side / 11, colour)
    return image


class DotDetector:
    def detect(self, canvas):
        dots = []
        for colour in LANDMARK_COLOURS:
            mask = np.abs(canvas.astype(int) - colour).max(2) < 70
            components, count = ndimage.label(mask)
            dots.append(
                sorted(
                    (x, y) for y, x in ndimage.center_of_mass(mask, components, range(1, count + 1))
                )
            )
        rows = []
        for points in map(np.array, zip(*dots, strict=False)):
            side = 2 * np.ptp(points, axis=0).max()
            # As YuNet does, it loses confidence with the tilt, and reports only half of it.
            offsets = (points - points.mean(0)) @ (1, 1j)
            roll = np.angle(offsets[1] - offsets[0])
            reported = offsets * np.exp(-0.5j * roll) + points.mean(0) @ (1, 1j)
            landmarks = np.column_stack([reported.real, reported.imag]).ravel()
            rows.append(
                [*(points.mean(0) - side / 2), side, side, *landmarks, 0.94 - 0.08 * abs(roll)]
            )
        return np.array(rows, np.float32).reshape(-1, 15)


def draw_portrait(size=(250, 250), side=100, rotation=0, person=0):
    return draw_face(
        Image.new("RGB", size, "grey"), (size[0] / 2, size[1] / 2), side, rotation, person
    )
