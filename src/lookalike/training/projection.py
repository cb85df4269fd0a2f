"""Training without the `train` extra, on data that cannot be cross-fitted, such as pairs."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.extras import format_install_hint
from lookalike.models import Epoch, Model, load
from lookalike.models.derivation import PROJECTION_INPUT
from lookalike.models.manifest import FLOAT_GRAPH_FILE
from lookalike.training.candidates import PROJECTED_NAME, UNTRAINED_NAME, Candidate
from lookalike.training.cross_fitting import Whitening
from lookalike.training.image_cache import ImageCache
from lookalike.training.recipe import Recipe

log = logging.getLogger(__name__)

SUPPORTED_SETTINGS = frozenset({"subject", "drop_grey", "most_per_class", "trust_labels"})


class ProjectionStrategy:
    is_leader = True

    def __init__(self, settings: dict[str, Any], device: str) -> None:
        log.info(
            "Fitting a projection on a frozen backbone. lookalike[train] would also tune the "
            "backbone, and add the recipes. %s",
            format_install_hint("train"),
        )
        self.recipe, self._device = Recipe.load("photos", settings), device
        self._backbone = load("general", device)
        self.preprocess = self._backbone.manifest.preprocess.with_subject(self.recipe.subject)
        self.recorded_settings = self.recipe.model_dump(include={"backbone", *SUPPORTED_SETTINGS})
        self.epochs: list[Epoch] = []
        self._vectors_by_hash: dict[bytes, Vectors] = {}

    def embed_untrained(self, images: ImageCache) -> Candidate:
        return Candidate(UNTRAINED_NAME, "cosine", self._embed(images), self._save)

    def fit(self, training: ImageCache, held_out: ImageCache) -> Iterator[Candidate]:
        if training.data.fake is not None:
            training = training.take(np.flatnonzero(~training.data.fake))
        whitening = Whitening.fit(self._embed(training), training.data.labels)
        vectors = whitening.apply(self._embed(held_out))
        yield Candidate(PROJECTED_NAME, "cosine", vectors, lambda path: self._save(path, whitening))

    def finish(self, out: Path) -> Model:
        return Model(out, self._device)

    def _embed(self, images: ImageCache) -> Vectors:
        known = self._vectors_by_hash
        new = images.take(np.flatnonzero([digest not in known for digest in images.hashes]))
        known |= zip(new.hashes, new.encode(self._backbone), strict=True)
        return np.stack([known[digest] for digest in images.hashes])

    def _save(self, directory: Path, whitening: Whitening | None = None) -> dict[str, Any]:
        import onnx

        from lookalike.models.onnx_graphs import append_projection

        network = onnx.load(self._backbone.directory / FLOAT_GRAPH_FILE)
        if whitening:
            append_projection(network.graph, PROJECTION_INPUT, whitening.mean, whitening.matrix)
        onnx.save(network, directory / FLOAT_GRAPH_FILE)
        return {"backbone": self._backbone.manifest.backbone}
