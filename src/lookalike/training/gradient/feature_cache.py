"""A frozen backbone's features: computed once, and cached by the content of weights and image."""

import hashlib
import sqlite3
from collections.abc import Iterable

import numpy as np
import torch

from lookalike.core.cache import get_cache_directory
from lookalike.core.progress import track_progress
from lookalike.networks import Network
from lookalike.training.image_cache import ImageCache


class FeatureCache:
    def __init__(self, network: Network) -> None:
        self._network = network
        identity = hashlib.sha256(
            f"{network.preprocess.model_dump_json()}{network.backbone}".encode()
        )
        for tensor in (network.mean, network.std, *network.backbone.state_dict().values()):
            identity.update(tensor.cpu().numpy().tobytes())
        path = get_cache_directory() / "features" / f"1-{identity.hexdigest()[:32]}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path, timeout=60)
        self._connection.execute(
            "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, x BLOB)"
        )

    def fill(self, images: ImageCache) -> None:
        missing_indices = [
            index
            for index, image_hash in enumerate(images.hashes)
            if self._find_row(image_hash) is None
        ]
        missing = images.take(np.array(missing_indices, np.int64))
        rows = (
            row
            for batch in missing.iterate_batches()
            for row in self._network.extract_features(batch).cpu()
        )
        for image_hash, row in zip(
            missing.hashes, track_progress(rows, len(missing_indices), "Features"), strict=True
        ):
            with self._connection:
                content = row.numpy().tobytes()
                self._connection.execute(
                    "REPLACE INTO features VALUES (?, ?)", (image_hash, content)
                )

    def get(self, hashes: Iterable[bytes]) -> torch.Tensor:
        """Return the (images, features) tensor for these content hashes."""
        rows = [np.frombuffer(self._find_row(image_hash)[0], np.float32) for image_hash in hashes]
        return torch.from_numpy(np.stack(rows)).to(self._network.device)

    def close(self) -> None:
        self._connection.close()

    def _find_row(self, image_hash: bytes) -> tuple[bytes]:
        return self._connection.execute(
            "SELECT x FROM features WHERE image = ?", (image_hash,)
        ).fetchone()
