"""Search among a million vectors beside faiss flat, and `sync` beside the first `add`."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import faiss
import numpy as np
from common import open_workspace, print_results, run_lookalike, run_python
from PIL import Image

from lookalike import Gallery

SEARCH_SCRIPT = """
import sys, numpy, lookalike
gallery = lookalike.Gallery(sys.argv[1])
for query in numpy.load(sys.argv[2]):
    gallery.search_vector(query, 10)
"""


def make_clustered_vectors(count: int, seed: int) -> np.ndarray:
    """10,000 overlapping clusters in 500 families, as a catalogue has products in categories.

    Return (count, 384) unit vectors.
    """
    centre_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres = centre_rng.normal(size=(500, 384)).repeat(20, 0) + 0.7 * centre_rng.normal(
        size=(10_000, 384)
    )
    vectors = rng.standard_normal((count, 384), np.float32)
    for block in np.array_split(vectors, count // 50_000 + 1):
        block += centres[rng.integers(len(centres), size=len(block))]
    faiss.normalize_L2(vectors)
    return vectors


def measure_median_ms(function: Callable, items: Iterable) -> tuple[float, list]:
    times, results = [], []
    for item in items:
        started = time.perf_counter()
        results.append(function(item))
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times), results


def benchmark_million(photos: list[Path], scratch_directory: Path) -> None:
    queries = make_clustered_vectors(200, 2)
    np.save(scratch_directory / "queries.npy", queries)
    for size in (1000, 1_000_000):
        vectors, path = make_clustered_vectors(size, 1), scratch_directory / f"{size}.gallery"
        with Gallery(path, "general") as gallery:
            build_ms, _ = measure_median_ms(gallery.add_vectors, [vectors])
            query_ms, hit_lists = measure_median_ms(
                lambda query: gallery.search_vector(query, 10).hits, queries
            )
            python_add_ms, _ = measure_median_ms(gallery.add, photos[10:15])
        flat = faiss.IndexFlatIP(384)
        flat.add(vectors)
        flat_ms, exact = measure_median_ms(
            lambda query, flat=flat: flat.search(query[None], 10)[1][0] + 1, queries
        )
        del flat, vectors
        recall = np.mean(
            [
                np.isin(expected_ids, [hit.id for hit in hits])
                for expected_ids, hits in zip(exact, hit_lists, strict=True)
            ]
        )
        print_results(
            f"{size} vectors",
            build_seconds=build_ms / 1000,
            query_ms=query_ms,
            flat_ms=flat_ms,
            ratio=flat_ms / query_ms,
            recall_at_10=recall,
            peak_gb=run_python(
                "-c", SEARCH_SCRIPT, path, scratch_directory / "queries.npy"
            ).peak_gb,
            cold_search=statistics.median(
                run_lookalike("search", path, photo).seconds for photo in photos[:5]
            ),
            cli_add=statistics.median(
                run_lookalike("gallery", "add", path, photo).seconds for photo in photos[:5]
            ),
            python_add_ms=python_add_ms,
        )


def benchmark_sync(photos: list[Path], scratch_directory: Path) -> None:
    for index in range(10_000):
        photo = photos[index % len(photos)]
        (directory := scratch_directory / "photos" / photo.parent.name).mkdir(
            parents=True, exist_ok=True
        )
        Image.open(photo).rotate(index // len(photos)).save(directory / f"{index}.jpg")
    add_result = run_lookalike(
        "gallery", "add", scratch_directory / "synced", scratch_directory / "photos"
    )
    sync_result = run_lookalike(
        "gallery", "sync", scratch_directory / "synced", scratch_directory / "photos"
    )
    print_results(
        "sync",
        unchanged=sync_result.json["unchanged"],
        add_seconds=add_result.seconds,
        sync_seconds=sync_result.seconds,
        share=sync_result.seconds / add_result.seconds,
    )
    shutil.rmtree(scratch_directory / "photos")


with open_workspace(__doc__, "million", "sync") as (data_directory, scratch_directory, parts):
    for part in parts:
        {"million": benchmark_million, "sync": benchmark_sync}[part](
            sorted((data_directory / "grocery/train").glob("*/*")), scratch_directory
        )
