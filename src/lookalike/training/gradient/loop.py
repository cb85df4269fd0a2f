"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.core.arrays import Pixels, Vectors
from lookalike.core.exceptions import SettingError, TrainingError
from lookalike.models import Epoch
from lookalike.networks import Backbone, Network
from lookalike.networks.network import Size
from lookalike.runtimes.pytorch import enable_autocast
from lookalike.training.gradient.augmentation import augment_batch
from lookalike.training.gradient.custom import CustomLoss
from lookalike.training.gradient.distributed import DistributedContext
from lookalike.training.gradient.feature_cache import FeatureCache
from lookalike.training.gradient.losses import LOSSES
from lookalike.training.gradient.metrics import MetricAccumulator
from lookalike.training.gradient.sampling import (
    ALL_VIEWS,
    NON_SQUARE_VIEWS,
    UPRIGHT_VIEWS,
    Batch,
    Sampler,
)
from lookalike.training.gradient.schedule import compute_triangle_rate
from lookalike.training.image_cache import ImageCache
from lookalike.training.options import TrainingOptions
from lookalike.training.recipe import Recipe
from lookalike.training.validation import compute_score

MIN_VECTOR_SPREAD = 2e-3  # spread of a batch's vectors, relative to their length
MIN_INPUT_SIDE = 96  # pixels a side, below which a pretrained backbone sees little
SGD_MOMENTUM = 0.9
Weights = dict[str, Tensor]


class Trainer:
    """Runs epochs until the recipe's number, or with `seconds`, until that time is used."""

    def __init__(
        self,
        network: Network,
        backbone: Backbone,
        recipe: Recipe,
        train: ImageCache,
        held_out: ImageCache,
        options: TrainingOptions,
        features: FeatureCache | None,
        context: DistributedContext,
    ) -> None:
        self.network, self._backbone, self._recipe = network, backbone, recipe
        self._train, self._held_out, self._features = train, held_out, features
        self._sampler, self._seed = (
            Sampler(train.data, recipe, options.seed, self._select_views()),
            options.seed,
        )
        self._loss = LOSSES[recipe.loss](recipe, network.dimensions, self._sampler.label_count)
        if options.loss is not None:
            self._loss = CustomLoss(
                recipe, options.loss, options.miner, train.data.has_plain_classes
            )
        # A loss with a centre for each class knows only the training classes.
        self._has_validation_loss = recipe.loss != "arcface" and not (
            options.loss is not None and list(self._loss.parameters())
        )
        self._optimiser = self._make_optimiser(options.optimizer)
        self.context, self._shared_backbone = context, context.wrap_backbone(network.backbone)
        self.history: list[Epoch] = []
        self.best: Weights = {}
        self.progress = 0.0  # from 0 to 1
        self.vectors: Vectors | None = None  # of the held-out images, after the latest epoch

    def _select_views(self) -> tuple[int, ...]:
        """Rotated copies act as extra classes, which helps only in the open-set case."""
        is_closed_set = np.isin(self._held_out.data.labels, self._train.data.labels).any()
        if is_closed_set or self._features or not self._recipe.turned_classes:
            return UPRIGHT_VIEWS
        height, width, _ = self.network.preprocess.shape
        return ALL_VIEWS if height == width else NON_SQUARE_VIEWS

    def _make_optimiser(self, factory: Callable[..., Any] | None) -> torch.optim.Optimizer:
        recipe, layers = self._recipe, self._backbone.layers
        for layer in layers[: len(layers) - math.ceil(recipe.tune * len(layers))]:
            for parameter in layer:
                parameter.requires_grad_(False)
        backbone_parameters = [
            parameter for parameter in self.network.backbone.parameters() if parameter.requires_grad
        ]
        head_parameters = [
            parameter
            for name, parameter in self.network.named_parameters()
            if not name.startswith("backbone.")
        ]
        if not backbone_parameters and not head_parameters:
            raise SettingError("With tune = 0 and no head, nothing can learn. Set head = [256].")
        rates = recipe.learning_rate, recipe.head_learning_rate or recipe.learning_rate
        groups = [
            {"params": group, "peak": rate}
            for group, rate in zip(
                (backbone_parameters, [*head_parameters, *self._loss.parameters()]),
                rates,
                strict=True,
            )
        ]
        if factory:
            optimiser = factory([{"params": group["params"]} for group in groups])
            for group in optimiser.param_groups:  # Its own rate is the peak of the schedule.
                group["peak"] = group["lr"]
            return optimiser
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=SGD_MOMENTUM, weight_decay=recipe.weight_decay)
        optimiser_class = torch.optim.Adam if recipe.optimiser == "adam" else torch.optim.AdamW
        return optimiser_class(groups, weight_decay=recipe.weight_decay, fused=True)

    def copy_weights(self) -> Weights:
        """Copy the trainable parameters and the buffers."""
        frozen = {
            name
            for name, parameter in self.network.named_parameters()
            if not parameter.requires_grad
        }
        state = self.network.state_dict()
        return {name: state[name].to("cpu", copy=True) for name in state if name not in frozen}

    def get_state(self) -> dict[str, Any]:
        centres = self._sampler.centres
        return {
            "weights": self.best
            if self._is_best(self.history[-1])
            else self.copy_weights(),  # one copy
            "best": self.best,
            "loss": self._loss.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "centres": None if centres is None else torch.from_numpy(centres),
            "history": [epoch.model_dump() for epoch in self.history],
            "progress": self.progress,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["weights"], strict=False)
        self._loss.load_state_dict(state["loss"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._sampler.centres = None if state["centres"] is None else state["centres"].numpy()
        self.history = [Epoch(**epoch) for epoch in state["history"]]
        self.best, self.progress = state["best"], state["progress"]

    def run(
        self,
        seconds: float | None,
        on_progress: Callable[[float], None],
        on_epoch: Callable[[], None],
    ) -> None:
        epochs = self._recipe.epochs
        if seconds is not None:
            epochs = max(epochs, self._recipe.most_epochs or 0)
        step_fraction = 1 / (epochs * self._sampler.step_count)
        started, remaining = time.monotonic(), 1 - self.progress

        def advance_progress() -> None:
            time_progress = (
                1 - remaining + remaining * (time.monotonic() - started) / seconds if seconds else 0
            )
            self.progress = max(
                self.progress + step_fraction, self.context.broadcast(time_progress)
            )
            if self.progress > 1 - step_fraction / 2:
                self.progress = 1.0
            on_progress(self.progress)

        while self.progress < 1:
            self._run_epoch(advance_progress, step_fraction)
            on_epoch()

    def _run_epoch(self, advance_progress: Callable[[], None], step_fraction: float) -> None:
        epoch_number = len(self.history) + 1
        # Seeding each epoch makes a resumed run draw the same numbers.
        rng = np.random.default_rng([self._seed, epoch_number])
        torch.manual_seed(int(rng.integers(2**31)))
        self._set_training_mode()
        accumulator, spread = MetricAccumulator(), 0.0
        for batch, pixels in self._prefetch_batches(rng):
            size = self._compute_input_size()
            vectors = self._forward(batch, pixels, size).cpu()  # The loss is too small for a GPU.
            loss = self._loss(vectors, batch)
            self._update_weights(loss, self.progress + step_fraction / 2, epoch_number)
            vectors = vectors.detach()
            self._sampler.update_centres(batch, vectors.numpy())
            accumulator.add(loss, *self._loss.compute_distances(vectors, batch))
            spread = float(vectors.std(0).norm() / vectors.norm(dim=1).mean().clamp(1e-12))
            advance_progress()
            if self.progress >= 1:
                break
        if spread < MIN_VECTOR_SPREAD:
            raise TrainingError(
                f"Training collapsed in epoch {epoch_number}: every image gets the same vector. "
                "Lower learning_rate, or check that the classes really differ."
            )
        self._validate(epoch_number, size, accumulator)

    def _prefetch_batches(self, rng: np.random.Generator) -> Iterator[tuple[Batch, Pixels | None]]:
        """Fetch each batch's pixels while the one before it is computed."""

        def fetch_batch(batch: Batch) -> tuple[Batch, Pixels | None]:
            shard = batch.images[self.context.get_shard(len(batch.images))]
            return batch, None if self._features else self._train.load_pixels(shard)

        with ThreadPoolExecutor(1) as pool:
            futures = (
                pool.submit(fetch_batch, batch) for batch in self._sampler.iterate_epoch(rng)
            )
            current = next(futures)
            for upcoming in futures:
                yield current.result()
                current = upcoming
            yield current.result()

    def _set_training_mode(self) -> None:
        self._loss.train()
        for module in self.network.train().backbone.modules():
            if self._backbone.pretrained and isinstance(module, nn.BatchNorm2d):
                module.eval()  # A few classes a batch would skew the statistics.
            if hasattr(module, "fused_attn"):
                # On the CPU, fused attention has a far slower gradient than plain products.
                is_trainable = any(parameter.requires_grad for parameter in module.parameters())
                on_cpu = self.network.device.type == "cpu"
                module.fused_attn = not (is_trainable and on_cpu)  # type: ignore[assignment]

    def _compute_input_size(self) -> Size:
        """Return the input size, which stays small and cheap until late in the run."""
        height, width, _ = self.network.preprocess.shape
        step, recipe = self._backbone.size_step, self._recipe
        scale = recipe.start_size + (recipe.end_size - recipe.start_size) * self.progress**2
        if not step or scale >= 1 or self._features:
            return height, width
        height, width = (
            min(max(round(side * scale / step), -(-MIN_INPUT_SIDE // step)) * step, side)
            for side in (height, width)
        )
        return height, width

    def _forward(self, batch: Batch, pixels: Pixels | None, size: Size) -> Tensor:
        network, count = self.network, len(batch.images)
        if self._features:
            return network.apply_head(
                self._features.get(self._train.hashes[i] for i in batch.images)
            )
        assert pixels is not None
        rows = self.context.get_shard(count)
        images = augment_batch(pixels, batch.views, rows, size, self._recipe, network.device)
        with enable_autocast(network.device):
            features = network.compute_features(images, self._shared_backbone)
        return network.apply_head(self.context.gather(features, count))

    def _update_weights(self, loss: Tensor, progress: float, epoch: int) -> None:
        rate = compute_triangle_rate(progress) if self._recipe.schedule == "triangle" else 1
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * rate
        self._optimiser.zero_grad()
        loss.backward()
        if not (nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).cpu() + loss).isfinite():
            raise _make_nan_error(epoch)
        self._optimiser.step()

    @torch.no_grad()
    def _validate(self, epoch_number: int, size: Size, train_metrics: MetricAccumulator) -> None:
        """Earlier epochs are validated at the size they trained at, which costs far less."""
        held_out = self._held_out
        vectors = self.embed_held_out(None if self.progress >= 1 else size)
        if not np.isfinite(vectors).all():
            raise _make_nan_error(epoch_number)
        self._loss.eval()
        accumulator = MetricAccumulator()
        has_loss = self._has_validation_loss
        recipe = self._recipe.model_copy(update={"epoch_steps": (1, 20)})
        for batch in Sampler(held_out.data, recipe, 0).iterate_epoch(np.random.default_rng(0)):
            batch_vectors = torch.from_numpy(vectors[batch.images])
            loss = self._loss(batch_vectors, batch) if has_loss else torch.zeros(())
            accumulator.add(loss, *self._loss.compute_distances(batch_vectors, batch))
        epoch = Epoch(
            number=epoch_number,
            size=size[1],
            loss=train_metrics.compute_loss(),
            accuracy=train_metrics.compute_accuracy(),
            val_loss=accumulator.compute_loss() if has_loss else None,
            val_accuracy=accumulator.compute_accuracy(),
            val_score=compute_score(vectors, held_out.data, self.network.distance),
        )
        if self._is_best(epoch):
            self.best = self.copy_weights()
        self.history.append(epoch)
        self.vectors = vectors

    def _is_best(self, epoch: Epoch) -> bool:
        return all(epoch.val_score >= other.val_score for other in self.history)

    @torch.no_grad()
    def embed_held_out(self, size: Size | None = None) -> Vectors:
        for module in self.network.eval().modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = True  # type: ignore[assignment]
        if self._features:
            return self.network.apply_head(self._features.get(self._held_out.hashes)).cpu().numpy()
        return self.network.embed(self._held_out.iterate_batches(), size)


def _make_nan_error(epoch: int) -> TrainingError:
    return TrainingError(
        f"The network gave NaN in epoch {epoch}, so training cannot go on. Lower learning_rate."
    )
