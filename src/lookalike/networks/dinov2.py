"""The built-in networks that use DINOv2, on timm's implementation."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from lookalike.images import Preprocess
from lookalike.networks.network import convert_to_images
from lookalike.networks.vit import optimize_vit

PATCH_BLOCKS = [3, 7, 11]  # Early ones see scratches and print, late ones shapes and materials.
PATCH_BRIGHTNESS = 0.45  # Every image is scaled to this mean, so that exposure does not count.


def load_dinov2(
    backbone: str, weights_path: Path, preprocess: Preprocess, output: str
) -> nn.Module:
    vit: Any = timm.create_model(backbone, num_classes=0)
    vit.load_state_dict(load_file(weights_path))
    grid_side = preprocess.width // vit.patch_embed.patch_size[0]
    resampler = _PositionResampler(vit.patch_embed.grid_size[0], grid_side)
    parametrize.register_parametrization(vit, "pos_embed", resampler, unsafe=True)
    vit.patch_embed.set_input_size(img_size=preprocess.width)
    return (_PatchNetwork if output == "patches" else _VectorNetwork)(vit).eval()


class _PositionResampler(nn.Module):
    """timm's antialiased bicubic resampling as two matrix products, which ONNX can express."""

    matrix: Tensor

    def __init__(self, stored_side: int, side: int) -> None:
        super().__init__()
        identity = torch.eye(stored_side, dtype=torch.float64)[None, None]
        matrix = functional.interpolate(
            identity, (side, stored_side), mode="bicubic", antialias=True
        )
        self.register_buffer("matrix", matrix[0, 0].float())

    def forward(self, positions: Tensor) -> Tensor:
        side, stored_side = self.matrix.shape
        rows = self.matrix @ positions[0, 1:].reshape(stored_side, -1)
        grid = self.matrix @ rows.reshape(side, stored_side, -1)
        return torch.cat([positions[:, :1], grid.reshape(1, side * side, -1)], dim=1)


class PretrainedNetwork(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, vit: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(vit.pretrained_cfg[name]).view(1, 3, 1, 1))
        self.backbone = vit

    def normalize_pixels(self, pixels: Tensor) -> Tensor:
        return (convert_to_images(pixels) - self.mean) / self.std

    def get_checkpoint_key(self, parameter_name: str) -> str:
        name = parameter_name.removeprefix("backbone.")
        return name.removeprefix("parametrizations.").removesuffix(".original")


class _VectorNetwork(PretrainedNetwork):
    def __init__(self, vit: Any) -> None:
        optimize_vit(vit)
        super().__init__(vit)

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.normalize(self.backbone(self.normalize_pixels(pixels)))


class _PatchNetwork(PretrainedNetwork):
    def forward(self, pixels: Tensor) -> Tensor:
        images = convert_to_images(pixels)
        gain = PATCH_BRIGHTNESS / images.mean((1, 2, 3), keepdim=True).clamp(min=0.02)
        images = ((images * gain).clamp(max=1) - self.mean) / self.std
        early, middle, last = self.backbone.forward_intermediates(
            images, PATCH_BLOCKS, norm=True, output_fmt="NLC", intermediates_only=True
        )
        layers = [functional.normalize(layer, dim=2) for layer in (early + 2 * last, middle, last)]
        patches = torch.cat(layers, dim=2) / len(layers) ** 0.5
        return patches.unflatten(1, self.backbone.patch_embed.grid_size)
