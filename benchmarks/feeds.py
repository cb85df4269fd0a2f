"""A shop's nightly work: syncing a table, downloading, filtering, and similar products."""

import os
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from common import open_workspace, print_results, run_lookalike

from lookalike import Gallery, load

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.image_server import serve_images

ROW_COUNT, ITEM_COUNT, PRODUCT_COUNT = 100_000, 1_000_000, 100_000


def list_photos(data_directory: Path) -> list[Path]:
    return sorted(data_directory.glob("grocery/queries/*/*"))


def write_table(path: Path, images: list[object]) -> Path:
    rows = (
        f"{n:06},Product {n},{n % 900 / 10},Brand {n % 70},{image}\n"
        for n, image in enumerate(images)
    )
    path.write_text("".join(["SKU,Title,Price,Vendor,Image\n", *rows]))
    return path


def time_add(gallery_path: Path, table: Path) -> float:
    with Gallery(gallery_path, model := load()) as gallery:
        model.get_runtime()
        started = time.perf_counter()
        return gallery.add(table, allow_private=True).added / (time.perf_counter() - started)


def benchmark_urls(data_directory: Path, scratch_directory: Path) -> None:
    photos = list_photos(data_directory)[:300]
    local_rate = time_add(
        scratch_directory / "local", write_table(scratch_directory / "l.csv", photos)
    )
    with serve_images() as server:
        server.files, server.latency = {path.name: path.read_bytes() for path in photos}, 0.1
        table = write_table(
            scratch_directory / "r.csv", [server.url + path.name for path in photos]
        )
        remote_rate = time_add(scratch_directory / "remote", table)
    print_results(
        "add", local_rate=local_rate, url_rate=remote_rate, ratio=remote_rate / local_rate
    )


def benchmark_sync(data_directory: Path, scratch_directory: Path) -> None:
    """The files are links to 200 photos, so a true first `add` is worked out from their rate."""
    photos = list_photos(data_directory)[:200]
    rate = time_add(scratch_directory / "rate", write_table(scratch_directory / "rate.csv", photos))
    for number in range(ROW_COUNT):
        os.symlink(photos[number % len(photos)], scratch_directory / f"{number}.jpg")  # noqa: PTH211
    table = write_table(scratch_directory / "t.csv", [f"{n}.jpg" for n in range(ROW_COUNT)])
    run_lookalike("gallery", "add", scratch_directory / "g", table, "--model", "general")
    result = run_lookalike("gallery", "sync", scratch_directory / "g", table)
    assert result.json["unchanged"] == ROW_COUNT
    fraction = result.seconds * rate / ROW_COUNT
    print_results(
        "unchanged sync", seconds=result.seconds, of_first_add=fraction, peak_gb=result.peak_gb
    )


def generate_vectors(data_directory: Path, count: int) -> np.ndarray:
    """Blends of real photos' vectors, plus noise, so that they cluster as real ones do."""
    rng, real = np.random.default_rng(0), load().embed(list_photos(data_directory)[::2]).vectors
    vectors = rng.standard_normal((count, real.shape[1]), np.float32) * np.float32(0.012)
    for weight in (1, 0.5, 0.3):
        vectors += weight * real[rng.integers(len(real), size=count)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def benchmark_filters(data_directory: Path, scratch_directory: Path) -> None:
    queries, vectors = np.split(generate_vectors(data_directory, ITEM_COUNT + 40), [40])
    prices = np.random.default_rng(1).integers(100_000, size=ITEM_COUNT) / 100
    with Gallery(scratch_directory / "filters", "general") as gallery:
        gallery.add_vectors(vectors, metadata=[{"price": price} for price in prices.tolist()])
        cosines, unfiltered = queries @ vectors.T, 0
        for fraction in (None, 0.9, 0.5, 0.1, 0.01, 0.001, 0.0001):
            started = time.perf_counter()
            gallery.search_vector(queries[0], where=fraction and "price<1")
            first_seconds, recalls, seconds = time.perf_counter() - started, [], []
            for number, query in enumerate(queries):
                # Each query has another limit, so that no filter's result is reused.
                limit, started = 1000 * (fraction or 2) + number / 10**4, time.perf_counter()
                hits = gallery.search_vector(query, 10, where=fraction and {"price<": limit}).hits
                seconds.append(time.perf_counter() - started)
                rows = np.flatnonzero(prices < limit)
                expected = rows[np.argpartition(-cosines[number, rows], 10)[:10]] + 1
                recalls.append(np.isin(expected, [hit.id for hit in hits]).mean())
            median = float(np.median(seconds))
            unfiltered = unfiltered or median
            print_results(
                f"filter {fraction}",
                ms=1000 * median,
                ratio=median / unfiltered,
                recall=np.mean(recalls),
                first_seconds=first_seconds,
            )


def benchmark_neighbors(data_directory: Path, scratch_directory: Path) -> None:
    vectors = generate_vectors(data_directory, PRODUCT_COUNT)
    with Gallery(scratch_directory / "neighbors", "general") as gallery:
        gallery.add_vectors(vectors, labels=[f"{n:06}" for n in range(PRODUCT_COUNT)])
        started = time.perf_counter()
        neighbors = gallery.neighbors(10, out=scratch_directory / "neighbors.csv")
        seconds = time.perf_counter() - started
    started, index = time.perf_counter(), faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    expected, peer_seconds = index.search(vectors, 11)[1][:, 1:], time.perf_counter() - started
    actual = np.array([int(neighbor.neighbor) for neighbor in neighbors]).reshape(-1, 10)
    recall = (actual[:, :, None] == expected[:, None]).any(axis=2).mean()
    print_results(
        "neighbors",
        seconds=seconds,
        peer_seconds=peer_seconds,
        ratio=peer_seconds / seconds,
        recall=recall,
    )


PARTS = {
    "urls": benchmark_urls,
    "sync": benchmark_sync,
    "filters": benchmark_filters,
    "neighbors": benchmark_neighbors,
}
with open_workspace(__doc__, *PARTS) as (data_directory, scratch_directory, parts):
    for part in parts:
        PARTS[part](data_directory, scratch_directory)
