"""The peer for checks: the nearest reference patch at 448 px, and the mean of the worst 1%.

Usage: patches.py REFERENCE_COUNT REFERENCE... SUSPECT... Embedding the references counts;
start-up does not.
"""

import json
import sys
import time

import timm
import torch
from PIL import Image

reference_count, paths = int(sys.argv[1]), sys.argv[2:]
network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=448)
config = timm.data.resolve_model_data_config(network)
transform = timm.data.create_transform(
    **config | {"input_size": (3, 448, 448), "crop_mode": "squash"}
)


def extract_patches(path: str) -> torch.Tensor:
    tokens = network.eval().forward_features(transform(Image.open(path).convert("RGB"))[None])
    return torch.nn.functional.normalize(tokens[0, 1:])


started = time.perf_counter()
with torch.inference_mode(), torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
    bank = torch.cat([extract_patches(path) for path in paths[:reference_count]])
    scores = [
        (1 - (extract_patches(path) @ bank.T).amax(1).float()).topk(10).values.mean().item()
        for path in paths[reference_count:]
    ]
print(json.dumps({"rate": len(scores) / (time.perf_counter() - started), "scores": scores}))
