"""What a hand-held camera does to a print. Images are (count, 3, side, side), from 0 to 1."""

import math

import torch
from torch import Tensor
from torch.nn import functional

KERNEL_RADIUS = 8


class Camera:
    """Random settings for each image of a batch. A `strength` of 0 changes almost nothing."""

    def __init__(self, strength: Tensor, side: int) -> None:
        self._strength, self._side = strength.view(-1, 1, 1, 1), side
        self._count, self._device = len(strength), strength.device
        positions = (torch.arange(side, device=self._device) + 0.5) * 2 / side - 1
        self._y, self._x = positions.view(1, 1, -1, 1), positions.view(1, 1, 1, -1)

    def photograph(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the photos, and how far glare covers each pixel."""
        images = self._illuminate(self._shift_colours(images))
        glare = self._draw_glare()
        images = images + glare * (1 + self._normal(0.1, 3)) * (1.15 - images)
        images = images.clamp(1e-4, 1) ** self._normal(0.2).exp()
        images = self._blur(images)
        grain = torch.randn_like(images[:, :1]) + 0.5 * torch.randn_like(images)
        images = images + self._strength * self._uniform(0, 0.18) ** 2 * grain
        return self._compress(images.clamp(0, 1)).clamp(0, 1), glare

    def misalign(self, images: Tensor) -> Tensor:
        """Registration leaves a smooth error, which is largest near the edges."""
        edge_weight = torch.maximum(self._x.abs(), self._y.abs()) ** 4
        amplitude = self._uniform(0, 1) ** 2 + 2.5 * edge_weight * self._uniform(0, 1) ** 3
        offsets = self._smooth_noise(5, 2) * amplitude * 2 / self._side
        grid = torch.cat(torch.broadcast_tensors(self._x, self._y), 1) + offsets
        grid = grid.permute(0, 2, 3, 1)
        return functional.grid_sample(images, grid, "bilinear", "border", align_corners=False)

    def draw_half_plane(self, probability: float, softness: Tensor | float) -> Tensor:
        distance = self._rotate_axes()[0] - self._uniform(0, 1.2)
        return torch.sigmoid(distance / softness) * (self._uniform(0, 1) < probability)

    def _uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self._count, 1, 1, 1, device=self._device)

    def _normal(self, deviation: float, channels: int = 1) -> Tensor:
        noise = torch.randn(self._count, channels, 1, 1, device=self._device)
        return noise * deviation * self._strength

    def _choose(self, probability: float) -> Tensor:
        return (self._uniform(0, 1) < probability * self._strength).float()

    def _smooth_noise(self, side: int, channels: int = 1) -> Tensor:
        noise = torch.randn(self._count, channels, side, side, device=self._device)
        noise = functional.interpolate(noise, 32, mode="bicubic")
        return functional.interpolate(noise, self._side, mode="bilinear")

    def _rotate_axes(self) -> tuple[Tensor, Tensor]:
        angle = self._uniform(0, 2 * math.pi)
        cosine, sine = angle.cos(), angle.sin()
        return self._x * cosine + self._y * sine, self._y * cosine - self._x * sine

    def _shift_colours(self, images: Tensor) -> Tensor:
        grey = images.mean(1, keepdim=True)
        mixing = self._normal(0.13, 9).view(-1, 3, 3) + torch.eye(3, device=self._device)
        chroma = torch.einsum("nij,njhw->nihw", mixing, images - grey)
        chroma = chroma * (self._normal(0.25) - 0.12 * self._strength).exp()
        images = (grey + chroma).clamp(1e-4, 1) ** (
            self._normal(0.22) + self._normal(0.07, 3)
        ).exp()
        return torch.lerp(images, images * images * (3 - 2 * images), self._normal(0.4))

    def _illuminate(self, images: Tensor) -> Tensor:
        """Add shadows, a colour cast, and the scene's reflection in a glossy surface."""
        light = self._normal(0.22) * self._smooth_noise(3) + self._normal(
            0.06
        ) * self._smooth_noise(7)
        light = light + self._normal(0.05) * self._smooth_noise(2, 3)
        shadow = self.draw_half_plane(0.35, self._uniform(0.1, 0.4) ** 2)
        light = light - shadow * self._strength * self._uniform(0, 0.7)
        warmth = torch.tensor([1, 0.15, -1.3], device=self._device).view(1, 3, 1, 1)
        cast = self._normal(0.07, 3) + warmth * self._normal(0.12)
        cast = cast + warmth * self._choose(0.15) * self._uniform(0, 0.5)
        scene = functional.avg_pool2d(images.roll(1, 0), 8)
        scene = functional.interpolate(scene, self._side, mode="bilinear")
        window = self.draw_half_plane(0.4, self._uniform(0.1, 0.5) ** 2)
        veil = self._uniform(0, 0.5) ** 2 * (0.6 * self._smooth_noise(3)).exp()
        veil = veil + self._uniform(0, 0.55) ** 2 * window + self._choose(0.25) * 0.15 * scene
        veil = (veil * self._strength * (1 + self._normal(0.15, 3))).clamp(0, 0.6)
        exposure = self._normal(0.2) - 0.15 * self._strength
        return (images * light.exp() * (1 - veil) + veil) * (cast + exposure).exp()

    def _draw_glare(self) -> Tensor:
        """Spots, streaks and the thin lines of folds."""
        glare, ripple = torch.zeros_like(self._x * self._y), self._smooth_noise(14)
        for probability, low, high, stretch in (
            (0.3, 0.015, 0.25, 2),
            (0.15, 0.01, 0.06, 2),
            (0.25, 0.008, 0.1, 25),
            (0.15, 0.004, 0.012, 120),
        ):
            along, across = self._rotate_axes()
            width = self._uniform(math.log(low), math.log(high)).exp()
            across = across - self._uniform(-1, 1) + ripple * width * self._uniform(0, 0.7)
            along = (along - self._uniform(-1, 1)) / self._uniform(1, stretch)
            squared = (along**2 + across**2) / width**2
            profile = torch.lerp((-squared).exp(), 1 / (1 + squared), self._uniform(0, 1))
            glare = glare + self._choose(probability) * self._uniform(0.4, 1.5) ** 2 * profile
        return glare.clamp(max=1)

    def _blur(self, images: Tensor) -> Tensor:
        """Defocus and motion, which vary over the image, and then the camera's sharpening."""
        offsets = torch.arange(-KERNEL_RADIUS, KERNEL_RADIUS + 1.0, device=self._device)
        y, x, angle = offsets.view(-1, 1), offsets.view(1, -1), self._uniform(0, math.pi)
        sigma = 0.3 + self._strength * 1.9 * self._uniform(0, 1) ** 2.5
        motion = sigma + self._choose(0.25) * self._uniform(0, 3)
        along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        kernels = (-0.5 * ((along / motion) ** 2 + (across / sigma) ** 2)).exp()
        kernels = kernels / kernels.sum((2, 3), keepdim=True)
        padded = functional.pad(images, [KERNEL_RADIUS] * 4, "replicate")
        spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernels, padded.shape[2:])
        blurred = torch.fft.irfft2(spectrum)[..., 2 * KERNEL_RADIUS :, 2 * KERNEL_RADIUS :]
        sharpness = (self._smooth_noise(2) * self._choose(0.3)).clamp(0, 0.8)
        images = torch.lerp(blurred, images, sharpness)
        smooth = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return images + (self._uniform(0, 1) < 0.4) * self._uniform(0, 1.5) * (images - smooth)

    def _compress(self, images: Tensor) -> Tensor:
        """Halve the chroma's resolution and quantize 8 x 8 cosine blocks, as JPEG does."""
        grey = images.mean(1, keepdim=True)
        chroma = functional.avg_pool2d(images - grey, 2)
        chroma = functional.interpolate(chroma, self._side, mode="bilinear")
        indices = torch.arange(8.0, device=self._device)
        basis = functional.normalize(
            (indices[:, None] * (indices + 0.5) * math.pi / 8).cos(), dim=1
        )
        blocks = torch.cat([grey, chroma], 1).unflatten(3, (-1, 8)).unflatten(2, (-1, 8))
        spectrum = torch.einsum("ui,ncyixj,vj->ncyuxv", basis, blocks, basis)
        steps = (1 + indices.view(8, 1, 1) + indices) * (0.002 + self._uniform(0, 0.17) ** 2)[
            ..., None, None
        ]
        spectrum = (spectrum / steps).round() * steps
        planes = torch.einsum("ui,ncyuxv,vj->ncyixj", basis, spectrum, basis)
        planes = planes.flatten(4, 5).flatten(2, 3)
        return planes[:, :1] + planes[:, 1:]
