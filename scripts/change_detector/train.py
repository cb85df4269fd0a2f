"""Train the change detector on generated pairs, and on the training classes of `grocery`.

Example: python scripts/change_detector/train.py DATA src/lookalike/matching/changes.onnx
"""

import argparse
import collections
import copy
import multiprocessing
import os
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from camera import Camera
from network import ChangeNetwork
from real_pairs import align_class, list_classes, read_pixels
from samples import NO, SIDE, UNKNOWN, YES, generate_sample
from torch import Tensor
from torch.nn import functional

LEARNING_RATE, MUON_LEARNING_RATE, MUON_MOMENTUM, WEIGHT_DECAY = 3e-3, 0.015, 0.9, 0.04
CHUNK_SIZE = 32


class Samples(torch.utils.data.IterableDataset):
    def __init__(self, data: Path) -> None:
        classes = list_classes(data)
        with multiprocessing.get_context("fork").Pool() as pool:
            self.pairs = [pair for pairs in pool.map(align_class, classes, 1) for pair in pairs]
        self.photos = [read_pixels(path) for name in classes for path in sorted(name.iterdir())]

    def __iter__(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(torch.initial_seed())
        while True:
            yield generate_sample(self.photos, self.pairs, rng)


def photograph_batch(samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the network's input, and the labels `changed` and `hidden` at its resolution."""
    reference, query, changed, hidden, kinds = (
        samples.permute(0, 3, 1, 2).float().split([3, 3, 1, 1, 1], dim=1)
    )
    kinds = kinds[:, 0, 0, 0]
    strength = torch.where(kinds == UNKNOWN, 0.35, 1.0)
    cameras = [
        Camera(weights * (0.2 + torch.rand_like(weights)), samples.shape[1])
        for weights in (torch.where(kinds == NO, 0.12, 0.7 * strength), 1.1 * strength)
    ]
    (reference, first_glare), (query, second_glare) = (
        camera.photograph(images / 255)
        for camera, images in zip(cameras, (reference, query), strict=True)
    )
    glare = torch.maximum(first_glare, second_glare)
    is_outside = cameras[1].draw_half_plane(0.12, 1e-4) > 0.5
    pair = 255 * torch.cat([reference, cameras[1].misalign(query)], 1)
    is_covered = is_outside | (glare > 0.75)
    changed = torch.where((glare > 0.45) & (changed == YES), UNKNOWN, changed)
    hidden = torch.where((glare > 0.45) & (hidden == NO), UNKNOWN, hidden)
    changed, hidden = changed.masked_fill(is_covered, NO), hidden.masked_fill(is_covered, YES)
    labels = functional.max_pool2d(changed, 4), hidden[..., 2::4, 2::4]
    return pair.masked_fill(is_outside, 128), *labels


def compute_loss(logits: Tensor, changed: Tensor, hidden: Tensor) -> Tensor:
    labels = torch.cat([changed, hidden], 1)
    losses = functional.binary_cross_entropy_with_logits(
        logits, (labels == YES).float(), reduction="none"
    )
    losses = losses * (labels != UNKNOWN)
    # A small alteration counts nearly as much as a large one.
    areas = (changed == YES).sum((1, 2, 3), keepdim=True)
    weights = torch.where(changed == YES, (400 / (areas + 10)).clamp(1, 8), 1)
    # A verdict follows the highest score, so the worst false alarm of each image counts apart.
    smooth = functional.avg_pool2d(logits[:, :1], 3, 1, 1, count_include_pad=False)
    false_alarm, best_hit = (
        smooth.masked_fill(changed != label, -30).amax((1, 2, 3)) for label in (NO, YES)
    )
    peaks = functional.softplus(false_alarm) + functional.softplus(-best_hit) * (
        areas.flatten() > 4
    )
    return 4 * (losses[:, :1] * weights).mean() + 0.7 * losses[:, 1:].mean() + 0.15 * peaks.mean()


def export_network(network: ChangeNetwork, path: Path) -> None:
    """The weights are stored in half precision, and converted when the graph is loaded."""
    sides = {0: "batch", 2: "height", 3: "width"}
    torch.onnx.export(
        copy.deepcopy(network).cpu().eval(),
        (torch.zeros(1, 6, 64, 64),),
        str(path),
        input_names=["pair"],
        output_names=["logits"],
        dynamic_axes={"pair": sides, "logits": {0: "batch", 2: "rows", 3: "columns"}},
        opset_version=18,
        dynamo=False,
    )
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        name, half = tensor.name, onnx.numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
        cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, cast)
    onnx.save(model, path)


@torch.no_grad()
def apply_muon_step(momenta: dict[Tensor, Tensor], learning_rate: float) -> None:
    """Orthogonalize each kernel's update. PyTorch's own Muon takes only matrices."""
    for kernel, momentum in momenta.items():
        update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - MUON_MOMENTUM), MUON_MOMENTUM)
        matrix = update.flatten(1) / (update.norm() + 1e-7)
        for _ in range(5):
            gram = matrix @ matrix.T
            matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
        kernel -= learning_rate * (matrix.view(kernel.shape) + WEIGHT_DECAY * kernel)


def generate_batches(samples: Samples, device: str) -> Iterator[tuple[Tensor, ...]]:
    """Drawing and photographing cost as much as a step, so each result is used several times."""
    has_gpu = device == "cuda"
    batch_size, buffer_size, side = (128, 40_000, SIDE) if has_gpu else (16, 4_000, 128)
    buffer = torch.empty(buffer_size, SIDE, SIDE, 9, dtype=torch.uint8, device=device)
    worker_count, recent = max(os.cpu_count() - 2, 1), collections.deque(maxlen=30)
    chunks = torch.utils.data.DataLoader(samples, CHUNK_SIZE, num_workers=worker_count)
    for chunk_index, chunk in enumerate(chunks):
        start, end = CHUNK_SIZE * chunk_index, CHUNK_SIZE * (chunk_index + 1)
        buffer[torch.arange(start, end) % buffer_size] = chunk.to(device)
        for _ in range(1 if has_gpu else 6):
            top, left = torch.randint(-30, SIDE - side + 30, [2]).clamp(0, SIDE - side).tolist()
            indices = torch.randint(min(end, buffer_size), [batch_size], device=device)
            batch = buffer[indices, top : top + side, left : left + side]
            recent.append(photograph_batch(batch.flip(2) if top % 2 else batch))
            yield recent[-1]
            yield tuple(planes.transpose(2, 3) for planes in recent[0])


def train_network(network: ChangeNetwork, samples: Samples, seconds: float, out: Path) -> None:
    device = "cuda" if (has_gpu := torch.cuda.is_available()) else "cpu"
    network.to(device, memory_format=torch.channels_last)
    momenta = {p: torch.zeros_like(p) for p in network.parameters() if p.ndim == 4 and len(p) > 2}
    others = [parameter for parameter in network.parameters() if parameter not in momenta]
    optimizer, batches = torch.optim.Adam(others, fused=True), generate_batches(samples, device)
    torch.backends.cudnn.benchmark = True
    started, step, losses = time.monotonic(), 0, []
    while (progress := (time.monotonic() - started) / seconds) < 1:
        pair, *labels = next(batches)
        with torch.autocast(device, torch.bfloat16, has_gpu):
            logits = network(pair)
        (loss := compute_loss(logits.float(), *labels)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        decay = min((step + 1) / 50, 1, (1 - progress) / 0.75)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * decay
        optimizer.step()
        apply_muon_step(momenta, MUON_LEARNING_RATE * decay)
        network.zero_grad()
        losses.append(loss.detach())
        if (step := step + 1) % (2000 if has_gpu else 300) == 0:
            print(f"{progress:.0%}, step {step}: {torch.stack(losses).mean():.4f}", flush=True)
            losses.clear()
            export_network(network, out)
    export_network(network, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory described in docs/benchmarks.md")
    parser.add_argument("out", type=Path, help="the .onnx file to write")
    parser.add_argument("--seconds", type=float, default=500)
    parser.add_argument("--checkpoint", type=Path, help="weights to continue from, and to save")
    arguments = parser.parse_args()
    multiprocessing.set_start_method("fork")
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    change_network = ChangeNetwork()
    if arguments.checkpoint and arguments.checkpoint.exists():
        change_network.load_state_dict(torch.load(arguments.checkpoint, "cpu"))
        torch.manual_seed(1)
    train_network(change_network, Samples(arguments.data), arguments.seconds, arguments.out)
    if arguments.checkpoint:
        torch.save(change_network.state_dict(), arguments.checkpoint)
