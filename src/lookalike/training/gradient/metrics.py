"""The losses and pair distances of an epoch's batches."""

import numpy as np
import torch
from torch import Tensor

from lookalike.scoring import Curve

PAIRS_PER_BATCH = 1000


class MetricAccumulator:
    def __init__(self) -> None:
        self._losses: list[float] = []
        self._pairs: list[Tensor] = []

    def add(self, loss: Tensor, distances: Tensor, same: Tensor) -> None:
        self._losses.append(loss.item())
        stride = len(same) // PAIRS_PER_BATCH | 1  # Odd, as same and different may alternate.
        self._pairs.append(torch.stack([distances, same])[:, ::stride].clone())

    def compute_loss(self) -> float:
        return float(np.mean(self._losses))

    def compute_accuracy(self) -> float:
        distances, same = torch.cat(self._pairs, 1).numpy()
        return Curve.from_distances(distances, same > 0).compute_best_accuracy()
