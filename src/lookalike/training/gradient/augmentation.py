"""Random augmentation of a whole batch at once."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lookalike.core.arrays import Indices, Pixels
from lookalike.networks.network import Size, convert_to_images, resize_images
from lookalike.training.recipe import Recipe

TWO_TONE_FRACTION = 0.25  # of the images with another pen, as from a fax


def augment_batch(
    pixels: Pixels, views: Indices, rows: Indices, size: Size, recipe: Recipe, device: torch.device
) -> Tensor:
    """Return (rows, channels, height, width) values in 0..1.

    `pixels`, (rows, height, width, channels), are these `rows` of a batch whose `views` are
    (batch,). Random numbers are drawn for the whole batch, on the CPU, so that the result depends
    on neither the device nor the number of processes.
    """
    if recipe.clahe:
        use_clahe = (torch.rand(len(views)) < recipe.clahe)[rows]
        pixels = np.stack(
            [
                _apply_clahe(image) if is_selected else image
                for image, is_selected in zip(pixels, use_clahe, strict=True)
            ]
        )
    if recipe.pen:
        draws = torch.rand(len(views), 4)[rows].tolist()
        pixels = np.stack(
            [
                _change_pen(image, *amounts) if draw < recipe.pen else image
                for image, (draw, *amounts) in zip(pixels, draws, strict=True)
            ]
        )
    images = convert_to_images(torch.from_numpy(pixels).to(device))
    if recipe.crop < 1 or recipe.flip or recipe.turn or recipe.warp or views.any():
        aspect = images.shape[3] / images.shape[2]
        transforms = _sample_affine_transforms(torch.from_numpy(views), aspect, recipe)[rows].to(
            device
        )
        grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
        padding_mode = "reflection" if device.type == "mps" else "border"  # MPS has no "border".
        images = functional.grid_sample(
            images, grid, padding_mode=padding_mode, align_corners=False
        )
    images = resize_images(images, size)
    if recipe.light:
        jitter = recipe.light * (2 * torch.rand(len(views), 5, 1, 1) - 1)[rows].to(device)
        contrast, brightness, tint = jitter.split([1, 1, 3], dim=1)
        images = images + contrast * (images - images.mean((1, 2, 3), keepdim=True))
        images = (images * (1 + brightness) * (1 + tint[:, : images.shape[1]] / 4)).clamp(0, 1)
    return images


def _sample_affine_transforms(views: Tensor, aspect: float, recipe: Recipe) -> Tensor:
    """Return (count, 2, 3) affine maps from the output to the source, each spanning -1..1."""

    def sample_symmetric(*shape: int) -> Tensor:
        return 2 * torch.rand(len(views), *shape) - 1

    area = recipe.crop + (1 - recipe.crop) * torch.rand(len(views))
    stretch = (4 / 3) ** (sample_symmetric() / 2) if recipe.crop < 1 else torch.ones(len(views))
    sides = (area.sqrt()[:, None] * torch.stack([stretch, 1 / stretch], 1)).clamp(max=1)
    shift = (1 - sides + recipe.warp) * sample_symmetric(2)
    mirrored = (views >= 4) ^ ((sample_symmetric() < 0) & recipe.flip)
    sides[mirrored, 0] *= -1
    angle = math.radians(recipe.turn) * sample_symmetric() + views % 4 * (math.pi / 2)
    cos, sin = angle.cos(), angle.sin()
    rotation = torch.stack([cos, -sin / aspect, sin * aspect, cos], 1).view(-1, 2, 2)
    linear = sides[:, :, None] * rotation @ (torch.eye(2) + recipe.warp * sample_symmetric(2, 2))
    return torch.cat([linear, shift[:, :, None]], 2)


def _change_pen(pixels: Pixels, width: float, blur: float, contrast: float) -> Pixels:
    """Imitate another pen and scanner on dark ink. Each amount is between 0 and 1."""
    import cv2

    ink = 1 - pixels[..., 0].astype(np.float32) / 255
    widened = cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    ink += max(2 * width - 1, 0) * (widened - ink)
    if contrast > 1 - TWO_TONE_FRACTION:
        ink = (ink > 0.3 + 0.2 * width).astype(np.float32)
    blurred = cv2.GaussianBlur(ink, (0, 0), 0.3 + 0.8 * blur**2)
    # The crop to ink restores the darkness that a blur takes.
    ink = (blurred * ink.max() / max(blurred.max(), 1e-3)) ** (1.3 - 0.6 * contrast)
    return np.broadcast_to((255 * (1 - ink)).astype(np.uint8)[..., None], pixels.shape)


def _apply_clahe(pixels: Pixels) -> Pixels:
    """Equalise the lightness of one (height, width, channels) image."""
    import cv2

    equalise = cv2.createCLAHE(clipLimit=2.0).apply
    if pixels.shape[2] == 1:
        return np.asarray(equalise(pixels), np.uint8).reshape(pixels.shape)
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    lab[..., 0] = equalise(np.ascontiguousarray(lab[..., 0]))
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), np.uint8)
