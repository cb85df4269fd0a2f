"""The ways to adapt a built-in model to a data set, without running it twice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import batched
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.core.extras import has_extra
from lookalike.datasets import Dataset
from lookalike.models import load
from lookalike.models.derivation import Tensors
from lookalike.models.manifest import FLOAT_GRAPH_FILE
from lookalike.models.registry import BUILT_IN_MODELS
from lookalike.models.token_encoder import TokenEncoder
from lookalike.training.cross_fitting import Whitening
from lookalike.training.options import TrainingOptions

if TYPE_CHECKING:
    from lookalike.training.gradient.pooling import PoolingHead, Tokens

ENCODED_BATCH_SIZE = 256  # The head runs seldom, as its threads would disturb the encoder's.


@dataclass(frozen=True)
class Adaptation:
    embed: Callable[[Indices], Vectors]
    tensors: Callable[[], Tensors] = field(default=dict)  # none for the built-in model itself


class FrozenBackbone:
    """A built-in model, with what it has computed of a data set so far.

    If its pooling head can be tuned, the tokens of the images in `cached_indices` are kept.
    """

    def __init__(
        self, name: str, data: Dataset, options: TrainingOptions, cached_indices: Indices
    ) -> None:
        self.name, self.model, self.data = name, load(name, options.device), data
        self.model.preprocess = self.model.preprocess.with_subject(options.subject)
        self._vectors = np.zeros((len(data), self.model.manifest.dimensions), np.float32)
        self._is_embedded, self._seconds = np.zeros(len(data), bool), 1e-9
        self._cached_indices = set(cached_indices.tolist())
        self._tokens: dict[int, Tokens] = {}
        self.head: PoolingHead | None = None
        if BUILT_IN_MODELS[name].has_pooling_head and has_extra("train"):
            from lookalike.training.gradient import pooling

            self.head = pooling.PoolingHead.read(self.model.directory / FLOAT_GRAPH_FILE)
        self._encoder = TokenEncoder(self.model) if self.head else self.model

    @property
    def rate(self) -> float:
        return int(self._is_embedded.sum()) / self._seconds

    def embed(self, indices: Indices) -> Vectors:
        self._encode(indices[~self._is_embedded[indices]])
        return self._vectors[indices]

    def keep_untrained(self, indices: Indices) -> Adaptation:
        return Adaptation(self.embed)

    def fit_projection(self, indices: Indices) -> Adaptation:
        whitening = Whitening.fit(self.embed(indices), self.data.labels[indices])
        return Adaptation(
            lambda applied: whitening.apply(self.embed(applied)),
            lambda: whitening.tensors,
        )

    def tune_pooling(self, indices: Indices, seed: int) -> Adaptation:
        """It learns from those of `indices` whose tokens are cached."""
        assert self.head
        indices = indices[np.isin(indices, list(self._tokens))]
        rng = np.random.default_rng(seed)
        head = self.head.tune(self._tokens, indices, self.data.labels[indices], rng)
        return Adaptation(
            lambda applied: head.embed(self._get_tokens(applied)), lambda: head.tensors
        )

    def _get_tokens(self, indices: Indices) -> list[Tokens]:
        self._cached_indices.update(indices.tolist())
        self._encode(indices[~np.isin(indices, list(self._tokens))])
        return [self._tokens[index] for index in indices]

    def _encode(self, indices: Indices) -> None:
        encoder, images = self._encoder, self.data.images
        if not len(indices):
            return
        encoder.get_runtime(len(indices))
        started = monotonic()
        results = encoder.stream(
            lambda index: (encoder.preprocess(images[index])[None], index), indices.tolist()
        )
        for batch in batched(results, ENCODED_BATCH_SIZE, strict=False):
            rows = [index for _, _, index in batch]
            outputs = [outputs[encoder.output_name][0] for _, outputs, _ in batch]
            if self.head:
                tokens = [values.astype(np.float16) for values in outputs]
                self._tokens |= {
                    row: values
                    for row, values in zip(rows, tokens, strict=True)
                    if row in self._cached_indices
                }
            self._vectors[rows] = self.head.embed(tokens) if self.head else outputs
        self._is_embedded[indices], self._seconds = True, self._seconds + monotonic() - started
