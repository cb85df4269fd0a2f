"""Tuning a backbone's attention pooling on cached tokens: it learns where to look."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_metric_learning.losses import SupConLoss
from torch.nn import functional

from lookalike.core.arrays import Indices, Vectors
from lookalike.models.derivation import Tensors
from lookalike.models.onnx_graphs import read_weights
from lookalike.models.token_encoder import POOLING_PREFIX
from lookalike.networks.siglip import AttentionPool, load_attention_pool
from lookalike.scoring import group_indices
from lookalike.training.gradient.schedule import compute_triangle_rate

BATCH_SIZE, IMAGES_PER_CLASS = 64, 4
EPOCH_COUNT, STEP_RANGE = 6, (30, 150)
TOKEN_FRACTION = 1 / 3  # drawn afresh at each step, which is the only augmentation
LEARNING_RATE, TEMPERATURE = 3e-4, 0.05
KEY_RATE_RATIO = 7  # The keys are few, and need larger steps than the dense weights.

type Tokens = NDArray[np.float16]  # (tokens, width) of one image


@dataclass(frozen=True)
class PoolingHead:
    module: AttentionPool

    @classmethod
    def read(cls, graph_path: Path) -> PoolingHead | None:
        weights = read_weights(graph_path, POOLING_PREFIX)
        return cls(load_attention_pool(weights)) if weights else None

    @property
    def tensors(self) -> Tensors:
        weights = self.module.attention.state_dict()
        return {f"{POOLING_PREFIX}attention.{key}": value.numpy() for key, value in weights.items()}

    @torch.no_grad()
    def embed(self, tokens: list[Tokens]) -> Vectors:
        keys = self.module.compute_keys()
        batches = (np.stack(tokens[i : i + 16]) for i in range(0, len(tokens), 16))
        pooled = [self.module.pool(torch.from_numpy(batch).float(), keys) for batch in batches]
        return functional.normalize(torch.cat(pooled)).numpy()

    def tune(
        self,
        tokens: Mapping[int, Tokens],
        indices: Indices,
        labels: Indices,
        rng: np.random.Generator,
    ) -> PoolingHead:
        """Return a tuned copy. `indices` are keys of `tokens`, and `labels` are theirs."""
        module = copy.deepcopy(self.module).requires_grad_(False)
        weights = list(module.attention.requires_grad_().parameters())
        key_offsets = torch.zeros_like(module.compute_keys(), requires_grad=True)
        optimizer = torch.optim.AdamW(weights, fused=True)
        optimizer.add_param_group({"params": [key_offsets]})
        groups, compute_loss = group_indices(labels), SupConLoss(TEMPERATURE)
        # It depends on all the images, so that each fold's head has the final one's scale.
        step_count = int(np.clip(EPOCH_COUNT * len(tokens) // BATCH_SIZE, *STEP_RANGE))
        for step in range(step_count):
            rate = LEARNING_RATE * compute_triangle_rate((step + 0.5) / step_count)
            for group, ratio in zip(optimizer.param_groups, (1, KEY_RATE_RATIO), strict=True):
                group["lr"] = rate * ratio
            rows = _sample_batch(groups, rng)
            batch = [_sample_tokens(tokens[i], rng) for i in indices[rows]]
            keys = module.compute_keys() + key_offsets
            vectors = module.pool(torch.from_numpy(np.stack(batch)).float(), keys)
            optimizer.zero_grad()
            compute_loss(vectors, torch.from_numpy(labels[rows])).backward()
            optimizer.step()
        module.shift_keys(key_offsets)
        return PoolingHead(module)


def _sample_batch(groups: list[Indices], rng: np.random.Generator) -> Indices:
    class_size, rows = max(IMAGES_PER_CLASS, BATCH_SIZE // len(groups)), list[int]()
    for index in rng.permutation(len(groups))[:BATCH_SIZE]:
        rows += rng.permutation(groups[index])[:class_size].tolist()
    return np.array(rows[:BATCH_SIZE])


def _sample_tokens(tokens: Tokens, rng: np.random.Generator) -> Tokens:
    return tokens[rng.permutation(len(tokens))[: round(TOKEN_FRACTION * len(tokens))]]
