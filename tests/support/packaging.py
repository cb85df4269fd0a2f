"""Drawn packaging, and photos of it with known geometry."""

import cv2
import numpy as np
from PIL import Image

WIDTH, HEIGHT = 240, 320
CORNERS = np.float32([(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)])
POSE = np.float32([(170, 60), (400, 85), (385, 400), (150, 370)])  # in a photo of 560 x 460


def draw_print(seed, size=(WIDTH, HEIGHT), shape_count=90):
    rng = np.random.default_rng(seed)
    pixels = np.full((*size[::-1], 3), rng.integers(60, 200, 3), np.uint8)
    for _ in range(shape_count):
        colour, (x, y) = rng.integers(0, 256, 3).tolist(), rng.integers(0, size).tolist()
        if rng.random() < 0.5:
            cv2.putText(
                pixels, str(rng.integers(1000)), (x, y), 0, rng.uniform(0.5, 1.2), colour, 2
            )
        else:
            cv2.fillPoly(pixels, [rng.integers(-25, 25, (3, 2)) + np.array([x, y])], colour)
    return pixels


def draw_studio_picture(artwork):
    return Image.fromarray(np.pad(artwork, ((20, 20), (60, 60), (0, 0)), constant_values=255))


def draw_photo(artwork, pose=POSE, seed=999, scene=None):
    if scene is None:
        scene = (draw_print(seed, (560, 460), 60) * np.linspace(0.2, 1, 560)[:, None]).astype(
            np.uint8
        )
    matrix = cv2.getPerspectiveTransform(CORNERS, pose)
    cv2.warpPerspective(artwork, matrix, (560, 460), scene, borderMode=cv2.BORDER_TRANSPARENT)
    return Image.fromarray(cv2.GaussianBlur((0.8 * scene + 10).astype(np.uint8), (0, 0), 0.8))
