"""The peer for inference: timm and a DataLoader at 224 px.

Usage: embed.py float32|bfloat16 WORKERS IMAGE... It prints the time without start-up, and the
cosine of the first two images.
"""

import json
import multiprocessing
import os
import sys
import time

os.environ["HF_HUB_OFFLINE"] = "1"  # The weights are cached; skip the request to the hub.

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader

multiprocessing.set_start_method("fork")  # the quickest start for the DataLoader's workers
precision, workers, *paths = sys.argv[1:]
network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
device = os.environ.get("PEER_DEVICE", "cpu")
network.to(device).eval()
config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 224, 224)}
transform = timm.data.create_transform(**config)


def collate(batch: list[str]) -> torch.Tensor:
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])


started = time.perf_counter()
loader = DataLoader(
    paths, 8 if device == "cpu" else 64, num_workers=int(workers), collate_fn=collate
)
with (
    torch.inference_mode(),
    torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"),
):
    vectors = torch.cat([network(images.to(device)) for images in loader]).float()
cosine = torch.cosine_similarity(vectors[0], vectors[1], dim=0).item()
print(json.dumps({"seconds": time.perf_counter() - started, "cosine": cosine}))
