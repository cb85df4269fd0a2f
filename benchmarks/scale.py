"""Memory at 100,000 images to train on and 50,000 to evaluate, and Ray beside one process."""

import numpy as np
from common import open_workspace, print_results, run_lookalike
from PIL import Image

from lookalike.datasets import load_dataset

with open_workspace(__doc__, "memory", "ray") as (data_directory, scratch_directory, parts):
    if "memory" in parts:
        kmnist = load_dataset(data_directory / "kmnist")
        for number in range(100_000):
            rotation_index, index = divmod(number, len(kmnist))
            part = "train/a" if number % 2 else "train/b"
            (
                directory := scratch_directory / part / f"{kmnist.labels[index]}-{rotation_index}"
            ).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.asarray(kmnist.images[index])).rotate(36 * rotation_index).save(
                directory / f"{index}.png"
            )
        # At 224 px the decoded images would fill 15 GB.
        options = (
            "--backbone",
            "dinov2",
            "--set",
            "size=224",
            "--set",
            "epochs=1",
            "--set",
            "epoch_steps=[5,5]",
        )
        result = run_lookalike(
            "train", scratch_directory / "train", "--out", scratch_directory / "large", *options
        )
        print_results(
            "train, 100,000 images, 5 steps", seconds=result.seconds, peak_gb=result.peak_gb
        )
        run_lookalike(
            "train",
            data_directory / "kmnist",
            "--out",
            scratch_directory / "m",
            "--set",
            "epochs=1",
        )
        result = run_lookalike(
            "evaluate", scratch_directory / "train/a", "--model", scratch_directory / "m"
        )
        print_results(
            "evaluate", images=result.json["images"], seconds=result.seconds, peak_gb=result.peak_gb
        )
    if "ray" in parts:
        local_result = run_lookalike(
            "embed", data_directory / "lfw", "--out", scratch_directory / "v.parquet"
        )
        ray_result = run_lookalike(
            "embed", data_directory / "lfw", "--out", scratch_directory / "shards", "--ray", "local"
        )
        images = ray_result.json["images"]
        print_results(
            "embed",
            images=images,
            rate=images / local_result.seconds,
            ray_rate=images / ray_result.seconds,
        )
