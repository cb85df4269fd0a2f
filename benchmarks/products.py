"""Finding products from photos with `siglip2`: accuracy, verdicts, speed and storage."""

import csv
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import open_workspace, print_results

import lookalike
from lookalike import Gallery, Search
from lookalike.gallery.search import Query, Searcher, stream_queries
from lookalike.gallery.storage import Repository


def list_images(directory: Path) -> list[Path]:
    return sorted(directory.glob("*/*"))


def prepare_queries(paths: Sequence[Path]) -> list[Query]:
    return [query for _, query in stream_queries(model, paths)]


def search_queries(
    gallery: Gallery, queries: list[Query], hide_label: bool = False
) -> list[Search]:
    """As `search_many`, without embedding the queries again for each gallery."""
    searcher, items, searches = Searcher(Repository(gallery.path)), gallery.list(), []
    for query in queries:
        label = Path(query.name).parent.name
        ids = np.array([item.id for item in items if item.label != label]) if hide_label else None
        searches.append(searcher.search(model, query, 1, ids)[0])
    return searches


def print_accuracy(name: str, searches: list[Search]) -> None:
    is_right = np.array([s.hits[0].label == Path(s.query).parent.name for s in searches])
    verdicts = np.array([search.verdict for search in searches])
    print_results(
        name,
        queries=len(searches),
        top_1=is_right.mean(),
        right_match=(is_right & (verdicts == "match")).mean(),
        wrong_match=(~is_right & (verdicts == "match")).mean(),
        unknown=(verdicts == "unknown").mean(),
    )


def build_gallery(name: str, source: Path) -> Gallery:
    gallery = Gallery(scratch_directory / f"{name}.gallery", model)
    gallery.add(source)
    return gallery


def benchmark_shop(shop: Gallery) -> None:
    queries = prepare_queries(list_images(data_directory / "shop/photos"))
    print_accuracy("shop, from the directory", search_queries(shop, queries))
    print_accuracy("shop, absent products", search_queries(shop, queries, hide_label=True))
    unrelated = [
        *list_images(data_directory / "cars/queries")[::20],
        *list_images(data_directory / "dogs/test")[::35],
        *list_images(data_directory / "covers/photos")[::14],
    ]
    print_accuracy("shop, unrelated photos", shop.search_many(unrelated, 1))
    shop.calibrate(0.05)
    print_accuracy("shop, at a rate of 5%", search_queries(shop, queries))
    print_accuracy("shop, absent at 5%", search_queries(shop, queries, hide_label=True))
    shop.calibrate()
    shop.add(data_directory / "shop/products.csv")  # The same items gain titles.
    print_accuracy("shop, from products.csv", search_queries(shop, queries))

    with (data_directory / "shop/products.csv").open() as file:
        titles = {row["SKU"]: row["Title"] for row in csv.DictReader(file)}
    embeddings = model.embed(data_directory / "shop/catalogue")
    with Gallery(scratch_directory / "images.gallery", model) as images:
        images.add_vectors(
            embeddings.vectors, labels=[Path(p).parent.name for p in embeddings.paths]
        )
        for name, gallery in (("the images alone", images), ("images and titles", shop)):
            hits = [
                gallery.search_text(title, 1).hits[0].label == sku for sku, title in titles.items()
            ]
            print_results(f"titles as text, against {name}", top_1=np.mean(hits))

    with_photos = {item.label for item in shop.list()[::2]}
    for label in sorted(with_photos):
        shop.add(sorted((data_directory / "shop/photos" / label).iterdir())[:2], label=label)
    searches = search_queries(shop, [query for i, query in enumerate(queries) if i % 5 >= 2])
    for name, has_photos in (("with photos", True), ("the others", False)):
        part = [s for s in searches if (Path(s.query).parent.name in with_photos) == has_photos]
        print_accuracy(f"mixed, {name}", part)


def benchmark_covers() -> None:
    with build_gallery("covers", data_directory / "covers/catalogue") as covers:
        queries = prepare_queries(list_images(data_directory / "covers/photos"))
        print_accuracy("covers", search_queries(covers, queries))
        print_accuracy("covers, absent", search_queries(covers, queries, hide_label=True))


def benchmark_photos() -> None:
    """A gallery of photos, as the queries are."""
    with Gallery(scratch_directory / "photos.gallery", model) as gallery:
        for directory in sorted((data_directory / "grocery/gallery").iterdir()):
            gallery.add(sorted(directory.iterdir())[::4], label=directory.name)
        queries = prepare_queries(list_images(data_directory / "grocery/queries")[4::5])
        print_accuracy("grocery", search_queries(gallery, queries))
        print_accuracy("grocery, absent", search_queries(gallery, queries, hide_label=True))


def measure_seconds(function: Callable, argument: object) -> float:
    started = time.perf_counter()
    function(argument)
    return time.perf_counter() - started


def benchmark_speed(shop: Gallery) -> None:
    from peers.siglip import SiglipPeer

    peer, photos = SiglipPeer(), list_images(data_directory / "shop/photos")
    peer.embed(photos[:8])
    rate, peer_rate = (64 / measure_seconds(side.embed, photos[:64]) for side in (model, peer))
    print_results("embed", rate=rate, peer_rate=peer_rate, ratio=rate / peer_rate)
    with Gallery(scratch_directory / "general.gallery", "general") as general:
        general.add(data_directory / "shop/catalogue")
    extra_bytes = shop.path.stat().st_size - general.path.stat().st_size
    print_results("storage", extra_kb_per_item=extra_bytes / len(shop) / 1000)
    catalogue = model.embed(data_directory / "shop/catalogue").vectors
    peer.add(catalogue)
    for size in (len(shop), 100_000):
        if count := size - len(shop):  # Each is about as far from a product as another product is.
            rng = np.random.default_rng(0)
            vectors = catalogue[rng.integers(len(catalogue), size=count)]
            vectors += 0.035 * rng.standard_normal(vectors.shape, np.float32)
            shop.add_vectors(vectors, labels=range(count))
            peer.add(vectors)
        times = [[measure_seconds(side.search, p) for p in photos[::16]] for side in (shop, peer)]
        median, peer_median = map(statistics.median, times)
        print_results(
            f"search among {size}",
            median_seconds=median,
            mean_seconds=statistics.mean(times[0][1:]),
            peer_seconds=peer_median,
            ratio=median / peer_median,
        )
    print_accuracy("shop among 100,000", shop.search_many(photos[2::5], 1))


with open_workspace(__doc__, "shop", "covers", "photos", "speed") as (
    data_directory,
    scratch_directory,
    parts,
):
    model = lookalike.load("siglip2")
    for part, run_benchmark in (("shop", benchmark_shop), ("speed", benchmark_speed)):
        if part in parts:
            with build_gallery(part, data_directory / "shop/catalogue") as shop_gallery:
                run_benchmark(shop_gallery)
    if "covers" in parts:
        benchmark_covers()
    if "photos" in parts:
        benchmark_photos()
