"""Small networks that are trained from scratch."""

from collections.abc import Callable

from torch import nn

FEATURE_COUNT = 128


def _build_convolution_block(
    input_channels: int, output_channels: int, pool: bool
) -> nn.Sequential:
    # Pooling first leaves a quarter of the values for the slow normalisation.
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, 3, padding=1, bias=False),
        *([nn.MaxPool2d(2)] if pool else []),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


def _count_halvings(size: int, max_size: int) -> int:
    return next(count for count in range(1, 16) if size >> count <= max_size)


def build_plain_cnn(channels: int, size: int) -> nn.Module:
    """The textbook network: convolution, normalisation and pooling, then two dense layers."""
    stage_count = _count_halvings(size, 8)
    layers: list[nn.Module] = []
    for stage in range(stage_count):
        width = max(8, 64 >> (stage_count - 1 - stage))
        convolution = nn.Conv2d(channels, width, 3, padding=1)
        layers.append(nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)))
        channels = width
    dense = nn.Linear(channels * (size >> stage_count) ** 2, 2 * FEATURE_COUNT)
    return nn.Sequential(
        *layers, nn.Flatten(), dense, nn.ReLU(), nn.Linear(2 * FEATURE_COUNT, FEATURE_COUNT)
    )


def build_deep_cnn(channels: int, size: int) -> nn.Module:
    """Two convolutions at each scale after the first, then one dense layer."""
    stage_count = _count_halvings(size, 5)
    layers: list[nn.Module] = []
    for stage in range(stage_count):
        width = min(32 << stage, 128)
        layers.append(_build_convolution_block(channels, width, pool=True))
        if stage:
            layers.append(_build_convolution_block(width, width, pool=False))
        channels = width
    dense = nn.Linear(channels * (size >> stage_count) ** 2, FEATURE_COUNT, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.BatchNorm1d(FEATURE_COUNT))


def build_squeezenet(channels: int, size: int) -> nn.Module:
    """SqueezeNet 1.1, with its classifier replaced by pooling and a dense layer."""
    from torchvision.models import squeezenet1_1

    features = squeezenet1_1().features
    features[0] = nn.Conv2d(channels, 64, 3, stride=2)
    pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(512)
    return nn.Sequential(*features, *pooled, nn.Linear(512, FEATURE_COUNT))


SMALL_NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "cnn-plain": build_plain_cnn,
    "cnn-deep": build_deep_cnn,
    "squeezenet": build_squeezenet,
}
