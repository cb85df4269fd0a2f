"""The processes of one run under torchrun. Without it, there is only this process.

All draw the same batch. Each puts its shard through the backbone, and then all have the features
of the whole batch, so that the head and the loss see what one process would.
"""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_gather

from lookalike.core.arrays import Indices
from lookalike.core.cache import get_cache_directory
from lookalike.core.files import write_atomically
from lookalike.models.manifest import MANIFEST_FILE
from lookalike.training.options import is_leader_process

LEADER_TIMEOUT = timedelta(days=7)  # With a frozen backbone, the others wait for its whole run.


class DistributedContext:
    def __init__(self, device: torch.device, data_parallel: bool) -> None:
        self.device, self.is_leader = device, is_leader_process()
        self._world_size = int(os.environ.get("WORLD_SIZE", 1))
        if self._world_size > 1:
            if device.type == "cuda":
                torch.cuda.set_device(device)
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=LEADER_TIMEOUT)
        self.size = self._world_size if data_parallel else 1
        self._rank = distributed.get_rank() if self.size > 1 else 0

    def wrap_backbone(self, backbone: nn.Module) -> nn.Module:
        """Return the backbone with its gradients averaged over the processes."""
        if self.size == 1:
            return backbone
        return nn.parallel.DistributedDataParallel(backbone, find_unused_parameters=True)

    def get_shard(self, row_count: int) -> Indices:
        """Return this process's rows of a batch. All shards are equal, so the last wraps round."""
        shard_size = -(-row_count // self.size)
        return np.arange(self._rank * shard_size, (self._rank + 1) * shard_size) % row_count

    def gather(self, features: Tensor, row_count: int) -> Tensor:
        """The backward pass sums the processes' equal gradients, which undoes the averaging."""
        if self.size == 1:
            return features
        return torch.cat(all_gather(features.contiguous()))[:row_count]

    def broadcast[T](self, value: T) -> T:
        """Return the leader's value."""
        return value if self.size == 1 else _broadcast_object(value)

    def share_model(self, out: Path) -> Path:
        """Wait for the leader, and return a directory with its model. This ends the run."""
        if self._world_size == 1:
            return out
        paths = out.iterdir() if self.is_leader else ()
        files = _broadcast_object({path.name: path.read_bytes() for path in paths})
        rank = distributed.get_rank()
        distributed.destroy_process_group()
        manifest_path = out / MANIFEST_FILE
        if manifest_path.is_file() and manifest_path.read_bytes() == files[MANIFEST_FILE]:
            return out
        directory = get_cache_directory() / "models" / f"received-{rank}"  # on another machine
        with write_atomically(directory) as temporary_path:
            temporary_path.mkdir()
            for name, content in files.items():
                (temporary_path / name).write_bytes(content)
        return directory


def _broadcast_object[T](value: T) -> T:
    values: list[Any] = [value]
    distributed.broadcast_object_list(values)
    return values[0]
