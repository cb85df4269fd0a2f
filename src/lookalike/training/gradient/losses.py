"""The losses. Each takes a batch's vectors and known pairs; docs/losses.md has the formulas."""

import math

import torch
from pytorch_metric_learning import distances, losses, reducers
from torch import Tensor, nn
from torch.nn import functional

from lookalike.training.gradient.sampling import Batch
from lookalike.training.recipe import LossName, Recipe


class Loss(nn.Module):
    """`forward` maps a batch and its (images, dimensions) vectors to a scalar."""

    def __init__(self, recipe: Recipe, dimensions: int, class_count: int) -> None:
        super().__init__()
        self.recipe, self.margin = recipe, recipe.margin or 0.0
        self.metric = distances.CosineSimilarity()
        if recipe.distance in ("euclidean", "weighted-l1"):
            power = 2 if recipe.distance == "euclidean" else 1
            self.metric = distances.LpDistance(p=power, normalize_embeddings=False)
        self.create_parameters(dimensions, class_count)

    def create_parameters(self, dimensions: int, class_count: int) -> None:
        """Create the loss's own parameters, if it has any."""

    def compute_matrix(self, vectors: Tensor) -> Tensor:
        """Return the (images, images) distances."""
        return 1 - self.metric(vectors) if self.metric.is_inverted else self.metric(vectors)

    def compute_distances(self, vectors: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each known pair's distance and whether it is the same, both (pairs,)."""
        first, second, same = _get_pair_tensors(batch)
        if len(first) > 2 * len(vectors):
            return self.compute_matrix(vectors)[first, second], same
        values = self.metric.pairwise_distance(vectors[first], vectors[second])
        return 1 - values if self.metric.is_inverted else values, same


def _get_pair_tensors(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    pairs = batch.pairs
    return torch.tensor(pairs.first), torch.tensor(pairs.second), torch.tensor(pairs.same)


def build_pair_masks(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return symmetric (images, images) masks of the same and of the different pairs."""
    first, second, same = _get_pair_tensors(batch)
    masks = torch.zeros(2, len(batch.images), len(batch.images), dtype=torch.bool)
    masks[same.long(), first, second] = masks[same.long(), second, first] = True
    return masks[1], masks[0]


def _compute_mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)  # A batch from a list may lack one pair type.


def _compute_balanced_mean(values: Tensor, same: Tensor) -> Tensor:
    """Weight both pair types equally: most pairs in a batch are different."""
    return (_compute_mean(values[same]) + _compute_mean(values[~same])) / 2


def compute_contrastive_loss(distance: Tensor, same: Tensor, margin: float) -> Tensor:
    return _compute_balanced_mean(
        torch.where(same, distance, (margin - distance).relu()) ** 2, same
    )


def _compute_cross_entropy(logit_of_same: Tensor, same: Tensor) -> Tensor:
    return _compute_balanced_mean(
        functional.softplus(torch.where(same, -logit_of_same, logit_of_same)), same
    )


class Contrastive(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        return compute_contrastive_loss(*self.compute_distances(vectors, batch), self.margin)


class AnchoredContrastive(Loss):
    """Only the pairs with a class's most central image count, as a check has only references."""

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        same_mask = build_pair_masks(batch)[0]
        cost = (self.compute_matrix(vectors).detach() * same_mask).sum(1) / same_mask.sum(1).clamp(
            min=1
        )
        rank = cost.argsort(stable=True).argsort()
        is_anchor = same_mask.any(1) & (~same_mask | (rank[:, None] < rank)).all(1)
        first, second, _ = _get_pair_tensors(batch)
        anchored = is_anchor[first] | is_anchor[second]
        distance, same = self.compute_distances(vectors, batch)
        return compute_contrastive_loss(distance[anchored], same[anchored], self.margin)


class Triplet(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        # The library's miners need classes, and a list of pairs has none.
        (same, different), distance = (
            build_pair_masks(batch),
            self.compute_matrix(vectors).detach(),
        )
        if self.recipe.mining == "hard":
            (anchor,) = torch.where(same.any(1) & different.any(1))
            positive = distance.masked_fill(~same, -math.inf).argmax(1)[anchor]
            negative = distance.masked_fill(~different, math.inf).argmin(1)[anchor]
        else:
            anchor, positive = torch.where(same)
            usable = different[anchor]
            if self.recipe.mining == "semi-hard":
                gap = distance[anchor] - distance[anchor, positive, None]
                usable &= (gap > 0) & (gap < self.margin)
            pair, negative = torch.where(usable)
            anchor, positive = anchor[pair], positive[pair]
        mean = reducers.MeanReducer()
        loss = losses.TripletMarginLoss(self.margin, distance=self.metric, reducer=mean)
        return loss(vectors, indices_tuple=(anchor, positive, negative))


class Koch(Loss):
    """The weights of the absolute difference are in the network; only the bias is here."""

    def create_parameters(self, dimensions: int, class_count: int) -> None:
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        distance, same = self.compute_distances(vectors, batch)
        if self.training and self.bias == 0:  # Start mid-way, where the sigmoid has a slope.
            self.bias.data = _compute_balanced_mean(distance, same).detach()
        return _compute_cross_entropy(self.bias - distance, same)


class NormalisedSigmoid(Loss):
    def create_parameters(self, dimensions: int, class_count: int) -> None:
        self.norm = nn.BatchNorm1d(1, affine=False)
        self.log_scale = nn.Parameter(torch.zeros(()))  # Positive, so nearer is always likelier.
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        distance, same = self.compute_distances(vectors, batch)
        logit_of_different = self.log_scale.exp() * self.norm(distance[:, None])[:, 0] + self.bias
        if self.recipe.loss == "sigmoid-bce":
            return _compute_cross_entropy(-logit_of_different, same)
        return compute_contrastive_loss(logit_of_different.sigmoid(), same, self.margin)


class ProbabilisticTriplet(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        distance, same = self.compute_distances(vectors, batch)
        score = -distance / self.recipe.temperature
        return _compute_mean(functional.softplus(score[~same] - score[same, None]))


class Global(Loss):
    SEPARATION_WEIGHT = 0.8

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        distance, same = self.compute_distances(vectors, batch)
        positive_distances, negative_distances = distance[same] ** 2 / 4, distance[~same] ** 2 / 4
        variances = _compute_mean(
            (positive_distances - _compute_mean(positive_distances)) ** 2
        ) + _compute_mean((negative_distances - _compute_mean(negative_distances)) ** 2)
        return (
            variances
            + self.SEPARATION_WEIGHT
            * (
                self.margin - _compute_mean(negative_distances) + _compute_mean(positive_distances)
            ).relu()
        )


class CosineError(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        distance, _ = self.compute_distances(vectors, batch)
        return functional.mse_loss(1 - distance, torch.tensor(batch.pairs.grade))


class MultiSimilarity(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        (same, different), distance = (
            build_pair_masks(batch),
            self.compute_matrix(vectors).detach(),
        )
        farthest_same = distance.masked_fill(~same, -math.inf).amax(1, keepdim=True)
        nearest_different = distance.masked_fill(~different, math.inf).amin(1, keepdim=True)
        positives = torch.where(same & (distance > nearest_different - self.margin))
        negatives = torch.where(different & (distance < farthest_same + self.margin))
        # The library's mean would leave out the anchors that have no mined pair.
        loss = losses.MultiSimilarityLoss(reducer=reducers.SumReducer())
        return loss(vectors, indices_tuple=(*positives, *negatives)) / len(vectors)


class SupervisedContrastive(Loss):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        positives, negatives = map(torch.where, build_pair_masks(batch))
        loss = losses.SupConLoss(self.recipe.temperature)
        return loss(vectors, indices_tuple=(*positives, *negatives))


class ArcFace(Loss):
    met: Tensor  # (classes,): whether each centre is initialised; the name is a checkpoint key

    def create_parameters(self, dimensions: int, class_count: int) -> None:
        self.loss = losses.ArcFaceLoss(class_count, dimensions, self.margin, scale=32)
        self.register_buffer("met", torch.zeros(class_count, dtype=torch.bool))

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        labels = torch.tensor(batch.labels)
        # A centre starts at its class's images: a random one would undo the pretraining.
        for label in labels[~self.met[labels]].unique():
            self.loss.weight.data[label] = vectors[labels == label].detach().mean(0)
        self.met[labels] = True
        # The angle to a centre has no gradient at exactly zero.
        return self.loss(vectors + 1e-3 * torch.eye(1, vectors.shape[1]), labels)


LOSSES: dict[LossName, type[Loss]] = {
    "contrastive": Contrastive,
    "anchored-contrastive": AnchoredContrastive,
    "triplet": Triplet,
    "bce": Koch,
    "sigmoid-bce": NormalisedSigmoid,
    "sigmoid-contrastive": NormalisedSigmoid,
    "probabilistic-triplet": ProbabilisticTriplet,
    "global": Global,
    "cosine-mse": CosineError,
    "multi-similarity": MultiSimilarity,
    "supcon": SupervisedContrastive,
    "arcface": ArcFace,
}
