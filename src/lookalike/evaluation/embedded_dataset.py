"""A data set together with its vectors."""

from dataclasses import dataclass
from typing import Self

from lookalike.core.arrays import Indices, Vectors
from lookalike.core.exceptions import DataError
from lookalike.core.parallel import SkipLog
from lookalike.datasets import Dataset
from lookalike.images import compute_content_hash
from lookalike.models import Model


@dataclass(frozen=True)
class EmbeddedDataset:
    data: Dataset
    vectors: Vectors  # (images, dimensions)
    hashes: list[bytes]

    @classmethod
    def from_dataset(cls, data: Dataset, model: Model) -> Self:
        """Embed every image, skipping and logging those that cannot be read."""
        indices, vectors = model.embed_indexed(data.images, SkipLog())
        if not len(indices):
            raise DataError(f"{data.name} has no image that can be read.")
        data = data.take(indices)
        return cls(data, vectors, list(map(compute_content_hash, data.images)))

    def take(self, indices: Indices) -> Self:
        hashes = [self.hashes[index] for index in indices]
        return type(self)(self.data.take(indices), self.vectors[indices], hashes)

    def deduplicate(self) -> Self:
        data, indices = self.data.deduplicate(self.hashes)
        return type(self)(data, self.vectors[indices], [self.hashes[index] for index in indices])
