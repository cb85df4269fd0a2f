"""`embed` and a cold `compare`, beside timm."""

import statistics
import time
from pathlib import Path

import numpy as np
from common import (
    PEERS_DIRECTORY,
    list_peer_precisions,
    open_workspace,
    print_results,
    run_lookalike,
    run_python,
)
from PIL import Image

from lookalike import load


def write_large_photos(photos: list[Path], directory: Path) -> list[Path]:
    """Make 12-megapixel JPEGs, with noise so that they are as large as a camera's."""
    noise = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    paths = [directory / f"{index}.jpg" for index in range(len(photos))]
    for photo, path in zip(photos, paths, strict=True):
        large = np.asarray(Image.open(photo).resize((4000, 3000))) + noise
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return paths


def benchmark_embedding(name: str, paths: list[Path], scratch_directory: Path) -> None:
    started = time.perf_counter()
    load().embed(paths)
    rate = len(paths) / (time.perf_counter() - started)
    cli_seconds = run_lookalike("embed", *paths, "--out", scratch_directory / "vectors.npz").seconds
    megabytes = statistics.mean(path.stat().st_size for path in paths) / 1e6
    print_results(
        name, images=len(paths), megabytes=megabytes, python_rate=rate, cli_seconds=cli_seconds
    )
    for precision in list_peer_precisions():
        runs = [
            run_python(PEERS_DIRECTORY / "embed.py", precision, workers, *paths)
            for workers in (0, 2)
        ]
        best = min(runs, key=lambda result: result.seconds)
        peer_rate = len(paths) / best.json["seconds"]
        ratios = {"python_ratio": rate / peer_rate, "cli_ratio": best.seconds / cli_seconds}
        print_results(
            f"{name}, peer in {precision}", rate=peer_rate, seconds=best.seconds, **ratios
        )


with open_workspace(__doc__, "grocery", "large", "cold") as (
    data_directory,
    scratch_directory,
    parts,
):
    photos = sorted((data_directory / "grocery/gallery").glob("*/*"))
    load().get_runtime()  # The first use prepares the model, and measures its precisions.
    if "grocery" in parts:
        benchmark_embedding("grocery", photos[::2], scratch_directory)
    if "large" in parts:
        benchmark_embedding(
            "12 megapixels", write_large_photos(photos[::10], scratch_directory), scratch_directory
        )
    if "cold" in parts:
        rounds = [
            (
                run_lookalike("compare", *photos[:2]),
                run_python(PEERS_DIRECTORY / "embed.py", "float32", 0, *photos[:2]),
            )
            for _ in range(5)
        ]
        seconds, peer_seconds = (
            statistics.median(result.seconds for result in side)
            for side in zip(*rounds, strict=True)
        )
        print_results(
            "cold compare", seconds=seconds, peer_seconds=peer_seconds, ratio=peer_seconds / seconds
        )
