"""The peers for duplicates: imagededup's two methods and thresholds, on ImageHash and timm.

Usage: duplicates.py DIRECTORY phash|cnn. It prints the pairs of file names, and the seconds
without start-up.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

MAX_HASH_DISTANCE, MIN_COSINE = 10, 0.9

paths = sorted(Path(sys.argv[1]).iterdir())
if sys.argv[2] == "phash":
    import imagehash

    started = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        bits = pool.map(lambda path: imagehash.phash(Image.open(path)).hash.ravel(), paths)
        vectors, threshold = np.where(list(bits), 1, -1).astype("f"), 64 - 2 * MAX_HASH_DISTANCE
else:
    import timm
    import torch

    network = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(network) | {"crop_mode": "squash"}
    transform, started, blocks = timm.data.create_transform(**config), time.perf_counter(), []
    with ThreadPoolExecutor() as pool, torch.inference_mode():
        for start in range(0, len(paths), 64):
            images = pool.map(
                lambda p: transform(Image.open(p).convert("RGB")), paths[start : start + 64]
            )
            batch = torch.stack(list(images)).contiguous(memory_format=torch.channels_last)
            blocks.append(network.forward_features(batch).mean((2, 3)))
    vectors, threshold = torch.nn.functional.normalize(torch.cat(blocks)).numpy(), MIN_COSINE
pairs = [
    [paths[a].name, paths[b].name]
    for a, b in np.argwhere(np.triu(vectors @ vectors.T >= threshold, 1))
]
print(json.dumps({"pairs": pairs, "seconds": time.perf_counter() - started}))
