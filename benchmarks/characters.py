"""KMNIST pairs beside the `bce` recipe, and Omniglot's standard one-shot trials."""

import zipfile
from pathlib import Path

import numpy as np
from common import open_workspace, print_results, run_lookalike

from lookalike import load
from lookalike.datasets import load_dataset, sample_pairs
from lookalike.scoring import Trials, compute_distance_matrix


def benchmark_kmnist(data_directory: Path, scratch_directory: Path) -> None:
    dataset = load_dataset(data_directory / "kmnist")
    images, test = np.array(dataset.images), dataset.take(np.arange(8000, 10_000))
    np.savez(scratch_directory / "train.npz", images=images[:8000], labels=dataset.labels[:8000])
    pairs = sample_pairs(test, np.random.default_rng(0))
    methods = {
        "default": (),
        "bce": ("--recipe", "bce"),
        "bce, cnn-deep": ("--recipe", "bce", "--backbone", "cnn-deep"),
    }
    for name, options in methods.items():
        result = run_lookalike(
            "train", scratch_directory / "train.npz", "--out", scratch_directory / name, *options
        )
        model = load(scratch_directory / name)
        curve = Trials.measure(
            model.embed(images[8000:]).vectors, pairs, model.manifest.distance
        ).compute_curve()
        accuracy = curve.compute_accuracy(model.manifest.calibration.even_odds)
        print_results(f"kmnist, {name}", seconds=result.seconds, pair_accuracy=accuracy)


def benchmark_omniglot(data_directory: Path, scratch_directory: Path) -> None:
    for archive in ("images_background", "all_runs"):
        zipfile.ZipFile(data_directory / f"omniglot/{archive}.zip").extractall(scratch_directory)
    result = run_lookalike(
        "train",
        scratch_directory / "images_background",
        "--out",
        scratch_directory / "m",
        "--time",
        "10m",
    )
    model, successes = load(scratch_directory / "m"), []
    for labels_path in sorted(scratch_directory.glob("run*/class_labels.txt")):
        query_names, support_names = np.array(labels_path.read_text().split()).reshape(-1, 2).T
        vectors = [
            model.embed([scratch_directory / name for name in side]).vectors
            for side in (query_names, support_names)
        ]
        successes += list(
            compute_distance_matrix(*vectors, model.manifest.distance).argmin(1)
            == np.arange(len(query_names))
        )
    print_results(
        "omniglot",
        seconds=result.seconds,
        trials=len(successes),
        accuracy=float(np.mean(successes)),
    )


with open_workspace(__doc__, "kmnist", "omniglot") as (data_directory, scratch_directory, parts):
    for part in parts:
        {"kmnist": benchmark_kmnist, "omniglot": benchmark_omniglot}[part](
            data_directory, scratch_directory
        )
