"""The peer for product search: SigLIP 2 in PyTorch, in float32, with a flat faiss index."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import faiss
import numpy as np
import torch
from PIL import Image

from lookalike.models.registry import SIGLIP2_BASE
from lookalike.networks.siglip import load_image_tower


class SiglipPeer:
    """Its network is plain PyTorch with fused attention, and is tested to equal the publisher's."""

    def __init__(self) -> None:
        self._network, self._index = load_image_tower(SIGLIP2_BASE.fetch()), faiss.IndexFlatIP(768)

    @torch.inference_mode()
    def embed(self, paths: Sequence[Path]) -> np.ndarray:
        vectors = []
        for batch in batched(paths, 8, strict=False):
            images = [Image.open(path).convert("RGB").resize((224, 224), 2) for path in batch]
            vectors.append(self._network(torch.from_numpy(np.stack(images))).numpy())
        return np.concatenate(vectors)

    def add(self, vectors: np.ndarray) -> None:
        self._index.add(vectors)

    def search(self, path: Path) -> np.ndarray:
        return self._index.search(self.embed([path]), 5)[1][0]
