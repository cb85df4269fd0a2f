"""Save the gradients of a run's first step. Usage: first_gradients.py PREFIX"""

import os
import sys

import numpy as np
import torch
from torch import distributed, nn

import lookalike


def save_and_stop(parameters, max_norm):
    torch.save(
        [parameter.grad for parameter in parameters], f"{sys.argv[1]}-{os.environ.get('RANK', 0)}"
    )
    if distributed.is_initialized():
        distributed.barrier()
    os._exit(0)


nn.utils.clip_grad_norm_ = save_and_stop
torch.cpu.get_capabilities = dict  # Rounding in bfloat16 would hide a small error.
torch.manual_seed(0)
backbone = nn.Sequential(nn.Conv2d(1, 4, 5, 3), nn.Tanh(), nn.Flatten(), nn.LazyLinear(12))
backbone(torch.zeros(1, 1, 24, 24))
images = np.random.default_rng(0).integers(0, 256, (100, 24, 24), np.uint8)
lookalike.train(
    (images, np.arange(100) // 5),
    f"{sys.argv[1]}-model",
    backbone=backbone,
    batch_size=15,  # The two processes cannot share it evenly.
    images_per_class=3,
    head=[8],
    light=0.2,
    device="cpu",
)
