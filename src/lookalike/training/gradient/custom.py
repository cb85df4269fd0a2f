"""A user's own loss."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from lookalike.core.exceptions import SettingError
from lookalike.training.gradient.losses import Loss, build_pair_masks
from lookalike.training.gradient.sampling import Batch
from lookalike.training.recipe import Recipe

TRIPLET_LOSSES = nn.TripletMarginLoss, nn.TripletMarginWithDistanceLoss
SIGNED_PAIR_LOSSES = nn.CosineEmbeddingLoss, nn.HingeEmbeddingLoss
SUPPORTED = (
    "`loss` takes (vectors, labels), or (first, second, same) with same as 1 or 0; or is "
    "nn.TripletMarginLoss, nn.CosineEmbeddingLoss or nn.HingeEmbeddingLoss."
)


class CustomLoss(Loss):
    """It calls a function or a module with what its type or its parameters ask for."""

    def __init__(self, recipe: Recipe, function: Any, miner: Any, has_classes: bool) -> None:
        super().__init__(recipe, 0, 0)
        self.function, self.miner = function, miner  # As modules, their parameters are trained.
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        required_count = sum(p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)
        is_torch_loss = type(function).__module__.startswith("torch.nn")
        if is_torch_loss and not isinstance(function, (*TRIPLET_LOSSES, *SIGNED_PAIR_LOSSES)):
            raise SettingError(f"{type(function).__name__} does not compare vectors. {SUPPORTED}")
        if not 1 <= required_count <= 3:
            raise SettingError(f"This loss needs {required_count} arguments. {SUPPORTED}")
        self._takes_labels = required_count < 3 and not is_torch_loss
        if self._takes_labels and not has_classes:
            raise SettingError(f"A list of pairs, or fakes, has no labels to pass. {SUPPORTED}")
        if miner is not None and not self._takes_labels:
            raise SettingError("`miner` needs a pytorch-metric-learning `loss`.")

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        if self._takes_labels:
            labels = torch.tensor(batch.labels)
            mined = () if self.miner is None else (self.miner(vectors, labels),)
            return self.function(vectors, labels, *mined).mean()
        if isinstance(self.function, TRIPLET_LOSSES):
            same, different = build_pair_masks(batch)
            anchors, positives = torch.where(same & different.any(1, keepdim=True))
            if not len(anchors):
                return 0 * vectors.sum()
            negatives = torch.multinomial(different[anchors].float(), 1)[:, 0]
            return self.function(vectors[anchors], vectors[positives], vectors[negatives]).mean()
        first, second, same = self._balance_pairs(batch)
        first, second = vectors[first], vectors[second]
        if isinstance(self.function, nn.HingeEmbeddingLoss):
            return self.function(torch.pairwise_distance(first, second), 2 * same - 1).mean()
        is_signed = isinstance(self.function, nn.CosineEmbeddingLoss)
        return self.function(first, second, 2 * same - 1 if is_signed else same).mean()

    @staticmethod
    def _balance_pairs(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Most pairs of a batch are different, where a tutorial's loss expects half."""
        same = torch.tensor(batch.pairs.same)
        (positives,), (negatives,) = torch.where(same), torch.where(~same)
        kept = torch.cat(
            [positives, negatives[torch.randperm(len(negatives))[: len(positives) or None]]]
        )
        return (
            torch.tensor(batch.pairs.first)[kept],
            torch.tensor(batch.pairs.second)[kept],
            same[kept].float(),
        )
