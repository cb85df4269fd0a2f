"""The peer for serving: FastAPI, timm and faiss. Usage: server.py PHOTOS float32|bfloat16."""

import socket
import sys
from pathlib import Path

import faiss
import numpy as np
import timm
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image

network = timm.create_model(
    "vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224
).eval()
config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 224, 224)}
transform = timm.data.create_transform(**config)
paths = sorted(Path(sys.argv[1]).glob("*/*"))
index = faiss.IndexFlatIP(384)
index.add(np.random.default_rng(0).random((len(paths), 384), np.float32))  # Only speed is measured.
torch.set_num_threads(1)  # Concurrent requests fill the cores.
app = FastAPI()


@app.post("/search")
def search(images: UploadFile) -> list[str]:
    with torch.inference_mode(), torch.autocast("cpu", enabled=sys.argv[2] == "bfloat16"):
        vector = network(transform(Image.open(images.file).convert("RGB"))[None]).float()
    return [str(paths[row]) for row in index.search(vector.numpy(), 5)[1][0]]


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
