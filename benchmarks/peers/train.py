"""The peer for training: pytorch-metric-learning tunes all of DINOv2-S at 224 px for 4 epochs.

Usage: train.py GROCERY float32|bfloat16. Only the loop is timed.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from pytorch_metric_learning import losses, miners, samplers
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from lookalike.scoring import Trials, enumerate_pairs, evaluate_retrieval

root, precision = Path(sys.argv[1]), sys.argv[2]
torch.manual_seed(0)
np.random.seed(0)
network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
device = os.environ.get("PEER_DEVICE", "cpu")
network.to(device)
autocast = torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")


def load_image_directory(name: str, *steps: object) -> datasets.ImageFolder:
    config = network.pretrained_cfg
    final_steps = transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])
    return datasets.ImageFolder(root / name, transforms.Compose([*steps, *final_steps]))


data = load_image_directory(
    "train", transforms.RandomResizedCrop(224, (0.4, 1)), transforms.RandomHorizontalFlip()
)
sampler = samplers.MPerClassSampler(data.targets, m=4, batch_size=32, num_batches=len(data) // 32)
loss, miner = losses.MultiSimilarityLoss(), miners.MultiSimilarityMiner()
optimiser = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
started = time.perf_counter()
for _ in range(4):
    for images, labels in DataLoader(
        data, batch_sampler=sampler, num_workers=8 * (device != "cpu")
    ):
        with autocast:
            vectors, labels = network(images.to(device)).float(), labels.to(device)
        optimiser.zero_grad()
        loss(vectors, labels, miner(vectors, labels)).backward()
        optimiser.step()
seconds = time.perf_counter() - started

queries, gallery = (
    load_image_directory(name, transforms.Resize((224, 224))) for name in ("queries", "gallery")
)
with torch.no_grad(), autocast:
    vector_batches = [
        network.eval()(images.to(device)).float().cpu()
        for images, _ in DataLoader(queries + gallery, 8)
    ]
vectors = torch.nn.functional.normalize(torch.cat(vector_batches)).numpy()
labels, count = np.array(queries.targets + gallery.targets), len(queries)
retrieval = evaluate_retrieval(vectors, labels, "cosine", count)
metrics = {
    "seconds": seconds,
    "map_at_r": retrieval.precision_at_r.mean(),
    "recall_at_1": (retrieval.first_hit == 1).mean(),
    "eer": Trials.measure(vectors, enumerate_pairs(labels, count, count), "cosine")
    .compute_curve()
    .compute_eer(),
}
print(json.dumps(metrics))
