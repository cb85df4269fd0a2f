"""The built-in ImageNet network, on timm's implementation."""

from pathlib import Path
from typing import Any

import timm
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from lookalike.networks.dinov2 import PretrainedNetwork


class _PooledNetwork(PretrainedNetwork):
    def forward(self, pixels: Tensor) -> Tensor:
        return functional.normalize(self.backbone(self.normalize_pixels(pixels)))


def load_resnet(backbone: str, weights_path: Path) -> nn.Module:
    network: Any = timm.create_model(backbone)
    network.load_state_dict(load_file(weights_path))
    network.reset_classifier(0)
    return _PooledNetwork(network).eval()
