"""A backbone for handwriting, where a forger copies the shape but not the strokes' texture."""

from typing import Any

import torch
from torch import Tensor, nn

STROKE_BACKBONE, STROKE_SOURCE = "strokes", "resnet18.a1_in1k"


class StrokeNetwork(nn.Module):
    """A ResNet's first two stages, each averaged over the image. Later ones respond to shape."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.stages = nn.ModuleList([resnet.layer1, resnet.layer2])

    def list_layers(self) -> list[list[nn.Parameter]]:
        blocks = [block for stage in self.stages for block in stage.children()]
        return [list(layer.parameters()) for layer in (self.stem, *blocks)]

    def forward(self, images: Tensor) -> Tensor:
        maps, means = self.stem(images), []
        for stage in self.stages:
            maps = stage(maps)
            means.append(maps.mean((2, 3)))
        return torch.cat(means, dim=1)
