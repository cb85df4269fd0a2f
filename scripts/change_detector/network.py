"""The change detector: a Siamese stem, and a U-Net over the two images' features."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def build_layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3, dilation: int = 1):
    padding = dilation * ((kernel - 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Residual(nn.Sequential):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(
            build_layer(width, width, dilation=dilation), build_layer(width, width)[:2]
        )

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + super().forward(features))


class ChangeNetwork(nn.Module):
    """From (count, 6, height, width), 0 to 255, to the logits of `changed` and `hidden`.

    The sides are multiples of 16, and the result has a quarter of each.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(build_layer(8, 16, 2, 4), build_layer(16, 16))
        self.fuse = build_layer(48, 24, kernel=1)
        self.encoders = nn.ModuleList(
            [
                nn.Sequential(build_layer(24, 32, 2), Residual(32)),
                nn.Sequential(build_layer(32, 48, 2), Residual(48)),
                nn.Sequential(build_layer(48, 64, 2), Residual(64), Residual(64, 2)),
            ]
        )
        # The whole image shows how the light has changed each colour.
        self.context = nn.Sequential(nn.Conv2d(64, 64, 1), nn.ReLU(), nn.Conv2d(64, 64, 1))
        self.laterals = nn.ModuleList(
            [build_layer(64, 48, kernel=1), build_layer(48, 32, kernel=1)]
        )
        self.decoders = nn.ModuleList([build_layer(48, 48), build_layer(32, 24)])
        self.head = nn.Conv2d(24, 2, 3, padding=1)

    def forward(self, pair: Tensor) -> Tensor:
        images = self._normalize(torch.cat([pair[:, :3], pair[:, 3:]]) / 255)
        first, second = self.stem(images.contiguous(memory_format=torch.channels_last)).chunk(2)
        features = self.fuse(torch.cat([first, second, (first - second).abs()], 1))
        levels = []
        for encoder in self.encoders:
            levels.append(features := encoder(features))
        features = features + self.context(features.mean((2, 3), keepdim=True))
        for lateral, decoder, level in zip(
            self.laterals, self.decoders, levels[1::-1], strict=True
        ):
            features = decoder(level + functional.interpolate(lateral(features), scale_factor=2.0))
        return self.head(features)

    @staticmethod
    def _normalize(images: Tensor) -> Tensor:
        """Give the colours as they are, without the image's cast, and without local shading."""
        centred = images - images.mean((2, 3), keepdim=True)
        balanced = centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 0.04)
        planes = torch.cat([balanced.mean(1, keepdim=True), balanced[:, :1] - balanced[:, 2:]], 1)
        detail = planes - _smooth(planes)
        detail = detail / (_smooth(detail.square()) + 0.01).sqrt()
        return torch.cat([3 * images - 1.5, balanced, detail], 1)


def _smooth(planes: Tensor) -> Tensor:
    coarse = functional.avg_pool2d(planes, 4)
    coarse = functional.avg_pool2d(coarse, 5, 1, 2, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=4.0, mode="bilinear")
