"""Tuning a backbone in PyTorch, with checkpoints."""

import copy
import functools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from lookalike.core.arrays import Vectors
from lookalike.core.exceptions import SettingError, TrainingError
from lookalike.core.progress import show_progress
from lookalike.datasets import Dataset
from lookalike.models import Epoch, Model
from lookalike.models.manifest import FLOAT_GRAPH_FILE, WEIGHTS_FILE, Architecture
from lookalike.networks import Network, load_backbone
from lookalike.networks.exporting import write_onnx
from lookalike.runtimes.pytorch import select_device
from lookalike.training.candidates import UNTRAINED_NAME, Candidate
from lookalike.training.gradient.checkpoint import Checkpoint
from lookalike.training.gradient.defaults import select_default_recipe
from lookalike.training.gradient.distributed import DistributedContext
from lookalike.training.gradient.feature_cache import FeatureCache
from lookalike.training.gradient.loop import Trainer, Weights
from lookalike.training.image_cache import ImageCache
from lookalike.training.options import TrainingOptions
from lookalike.training.recipe import Recipe
from lookalike.training.validation import get_metric_name

log = logging.getLogger(__name__)


class GradientStrategy:
    def __init__(self, dataset: Dataset, options: TrainingOptions) -> None:
        self._options, self._checkpoint = options, Checkpoint(options.checkpoint_path)
        device = select_device(options.device)
        self.recipe = recipe = _select_recipe(dataset, options, on_gpu=device.type != "cpu")
        self.recorded_settings = recipe.model_dump() | {
            key: getattr(value, "__name__", type(value).__name__)
            for key, value in (("loss", options.loss), ("optimiser", options.optimizer))
            if value is not None
        }
        if options.miner is not None and options.loss is None:
            raise SettingError("`miner` needs a pytorch-metric-learning `loss`.")
        torch.manual_seed(options.seed)
        backbone = recipe.backbone if options.backbone is None else options.backbone
        self._backbone = load_backbone(backbone, recipe.size, recipe.grey, recipe.height)
        self.preprocess = self._backbone.preprocess.with_subject(recipe.subject)
        self._backbone.preprocess = self.preprocess
        untrained_backbone = replace(self._backbone, module=copy.deepcopy(self._backbone.module))
        self._untrained = Network(untrained_backbone).to(device)
        self._context = DistributedContext(device, data_parallel=recipe.tune > 0)
        self.is_leader, self.epochs = self._context.is_leader, list[Epoch]()
        if not self.is_leader:
            logging.getLogger("lookalike").setLevel(logging.ERROR)
        self._validation_seconds = 0.0

    def embed_untrained(self, images: ImageCache) -> Candidate:
        started = time.monotonic()
        vectors = self._untrained.embed(images.iterate_batches())
        self._validation_seconds = time.monotonic() - started
        return _make_candidate(UNTRAINED_NAME, self._untrained, vectors)

    def fit(self, training: ImageCache, held_out: ImageCache) -> Iterator[Candidate]:
        recipe, backbone, context = self.recipe, self._backbone, self._context
        if not (self.is_leader or context.size > 1):
            return
        log.info("Training %s with the %s loss.", backbone.name, self.recorded_settings["loss"])
        network = Network(backbone, recipe.head, recipe.distance or "cosine", recipe.normalise)
        network.to(context.device)
        with ExitStack() as stack:
            features = None if recipe.tune else stack.enter_context(closing(FeatureCache(network)))
            seed = self._options.seed
            trainer = Trainer(
                network, backbone, recipe, training, held_out, self._options, features, context
            )
            if features:
                features.fill(training)
                features.fill(held_out)
            run = {"data": training.compute_digest(), "seed": seed, **recipe.model_dump()}
            self._run_epochs(trainer, run, get_metric_name(held_out.data))
            self.epochs = trainer.history
            for name, weights, vectors in self._list_weights(trainer) if self.is_leader else ():
                network.load_state_dict(weights, strict=False)
                vectors = trainer.embed_held_out() if vectors is None else vectors
                yield _make_candidate(name, copy.deepcopy(network), vectors)

    def finish(self, out: Path) -> Model:
        if self.is_leader:
            self._checkpoint.path.unlink(missing_ok=True)
        return Model(self._context.share_model(out), self._options.device)

    def _run_epochs(self, trainer: Trainer, run: dict[str, Any], metric: str) -> None:
        checkpoint, deadline = self._checkpoint, self._options.deadline
        has_state = self.is_leader and self._options.resume and checkpoint.path.exists()
        if state := self._context.broadcast(checkpoint.load(run) if has_state else None):
            trainer.restore(state)
            log.info("Resuming after epoch %d.", len(trainer.history))

        def on_epoch() -> None:
            if self.is_leader:
                checkpoint.save(run, trainer.get_state())
            log.info("%s", trainer.history[-1].describe(metric))
            if self._options.on_epoch and self.is_leader:
                self._options.on_epoch(trainer.history[-1])

        # Finishing embeds the held-out images a few more times, and compiles the network.
        reserved_seconds = 4 + 5 * self._validation_seconds
        seconds = None if deadline is None else deadline - reserved_seconds - time.monotonic()
        if seconds is not None and seconds < 1:
            log.warning("`time` leaves almost nothing for training itself. Allow more.")
            seconds = 1
        try:
            with show_progress("Training") as update_progress:
                trainer.run(seconds, update_progress, on_epoch)
        except TrainingError:
            checkpoint.path.unlink(missing_ok=True)  # Resuming would end the same way.
            raise

    def _list_weights(self, trainer: Trainer) -> Iterator[tuple[str, Weights, Vectors | None]]:
        """Yield each candidate's name and weights, and its held-out vectors if they are known."""
        recipe, last, tuned = self.recipe, trainer.history[-1], trainer.copy_weights()
        if recipe.blend < 1 and self._backbone.pretrained and recipe.tune and not recipe.head:
            # Interpolating restores what tuning on a few classes made the backbone forget.
            initial = self._untrained.state_dict()
            blended = {
                name: initial[name].cpu().lerp(tensor, recipe.blend)
                for name, tensor in tuned.items()
                if name in initial and tensor.is_floating_point()
            }
            yield f"a blend of epoch {last.number} and the untrained backbone", blended, None
        yield f"epoch {last.number}", tuned, trainer.vectors
        best = max(reversed(trainer.history), key=lambda epoch: epoch.val_score)
        if best is not last:
            yield f"epoch {best.number}", trainer.best, None


def _select_recipe(dataset: Dataset, options: TrainingOptions, on_gpu: bool) -> Recipe:
    settings, backbone = dict(options.settings), options.backbone
    if backbone is not None:
        settings["backbone"] = backbone if isinstance(backbone, str) else type(backbone).__name__
    if options.recipe:
        recipe = Recipe.load(options.recipe, settings)
    else:
        recipe = select_default_recipe(dataset, backbone, settings, on_gpu)
    if recipe.loss == "arcface" and not dataset.has_plain_classes:
        raise SettingError("The loss arcface needs classes, not pairs or fakes. Change `loss`.")
    return recipe


def _make_candidate(name: str, network: Network, vectors: Vectors) -> Candidate:
    return Candidate(name, network.distance, vectors, functools.partial(_save_network, network))


def _save_network(network: Network, directory: Path) -> dict[str, Any]:
    tensors = {name: t.contiguous().clone() for name, t in network.cpu().state_dict().items()}
    (directory / WEIGHTS_FILE).write_bytes(save(tensors))
    example = torch.zeros(2, *network.preprocess.shape, dtype=torch.uint8)
    write_onnx(network, example, directory / FLOAT_GRAPH_FILE)
    architecture = Architecture(head=network.widths, normalise=network.normalise)
    return {"backbone": network.name, "architecture": architecture}
