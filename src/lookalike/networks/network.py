"""One branch of a Siamese network: the shared weights that embed every image."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from lookalike.core.arrays import Pixels, Vectors
from lookalike.core.exceptions import SettingError
from lookalike.networks.backbones import Backbone
from lookalike.runtimes.pytorch import enable_autocast
from lookalike.scoring import Distance

Size = tuple[int, int]  # height, width


def convert_to_images(pixels: Tensor) -> Tensor:
    """Convert (count, height, width, channels) bytes into channels-first values in 0..1."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def resize_images(images: Tensor, size: Size | None) -> Tensor:
    """Resize (count, channels, height, width) images, and store them channels-last."""
    if size not in (None, images.shape[2:]):
        images = nn.functional.interpolate(images, size, mode="bicubic", antialias=True)
    return images.contiguous(memory_format=torch.channels_last)


class Network(nn.Module):
    """Pixels to vectors that a plain cosine, Euclidean or L1 distance compares."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: Backbone,
        head: Sequence[int] = (),
        distance: Distance = "cosine",
        normalise: bool = True,
    ) -> None:
        super().__init__()
        self.name, self.preprocess = backbone.name, backbone.preprocess
        self.widths, self.distance, self.normalise = tuple(head), distance, normalise
        self.backbone = backbone.module
        self.register_buffer("mean", torch.tensor(backbone.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(backbone.std).view(1, -1, 1, 1))
        self.dimensions = self._count_features()
        layers: list[nn.Module] = [nn.BatchNorm1d(self.dimensions)] if head else []
        for width in head:
            layers += [nn.Linear(self.dimensions, width), nn.ReLU()]
            self.dimensions = width
        self.head = nn.Sequential(*layers[:-1])
        if distance == "weighted-l1":
            self.weights = nn.Parameter(torch.full((self.dimensions,), self.dimensions**-0.5))

    def _count_features(self) -> int:
        blank = torch.zeros(2, *self.preprocess.shape, dtype=torch.uint8)
        try:
            with torch.no_grad():
                return self.eval().compute_features(convert_to_images(blank)).shape[1]
        except (RuntimeError, AssertionError) as error:
            height, width, channels = self.preprocess.shape
            raise SettingError(
                f"{self.name} cannot take {channels} x {height} x {width} images "
                f"({str(error).splitlines()[0]}). Change the settings 'size' or 'grey'."
            ) from error

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def compute_features(self, images: Tensor, wrapped_backbone: nn.Module | None = None) -> Tensor:
        """Map (count, channels, height, width) values in 0..1 to (count, features)."""
        backbone = self.backbone if wrapped_backbone is None else wrapped_backbone
        return backbone((images - self.mean) / self.std).flatten(1).float()

    def apply_head(self, features: Tensor) -> Tensor:
        """Map (count, features) to (count, dimensions) vectors."""
        vectors = self.head(features)
        if self.distance == "correlation":
            vectors = vectors - vectors.mean(dim=1, keepdim=True)
        if self.normalise or self.distance in ("cosine", "correlation"):
            vectors = nn.functional.normalize(vectors)
        # Weights inside the vector let any index rank as the learnt distance does.
        return vectors * self.weights.abs() if self.distance == "weighted-l1" else vectors

    def forward(self, pixels: Tensor) -> Tensor:
        return self.apply_head(self.compute_features(convert_to_images(pixels)))

    @torch.no_grad()
    def extract_features(self, pixels: Pixels, size: Size | None = None) -> Tensor:
        """Map (count, height, width, channels) bytes to (count, features), in evaluation mode."""
        images = resize_images(convert_to_images(torch.from_numpy(pixels).to(self.device)), size)
        with enable_autocast(self.device):
            return self.eval().compute_features(images)

    @torch.no_grad()
    def embed(self, batches: Iterable[Pixels], size: Size | None = None) -> Vectors:
        """Return the (images, dimensions) vectors of all batches."""
        features = torch.cat([self.extract_features(batch, size) for batch in batches])
        return self.apply_head(features).cpu().numpy()
