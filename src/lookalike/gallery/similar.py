"""Similar products, from stored vectors. A product's vector is the mean of its items'."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import chain, pairwise
from typing import TextIO

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.core.spreadsheets import write_csv_rows
from lookalike.gallery.storage import Repository
from lookalike.indexes.all_pairs import find_all_neighbours
from lookalike.scoring import Distance, compute_paired_distances, compute_similarity

MAX_DEPTH_FACTOR = 16


@dataclass(frozen=True, slots=True)
class Neighbor:
    label: str
    rank: int  # from 1
    neighbor: str
    distance: float
    similarity: float


def average_vectors(vectors: Vectors, starts: Indices, metric: Distance) -> Vectors:
    """Return the mean of each run of rows. `starts` are the first rows of the runs."""
    sums = np.add.reduceat(vectors, starts)
    if metric in ("cosine", "correlation"):
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    return (sums / np.diff(starts, append=len(vectors))[:, None]).astype(np.float32)


def find_similar_products(
    repository: Repository, k: int, unrelated_distance: float
) -> Iterator[Neighbor]:
    """Yield the `k` nearest other labels of each label, in the order of the labels."""
    with repository.transaction():
        metric = repository.read_settings().distance
        labels, vectors = repository.read_labelled_vectors()
    if not labels:
        return
    is_first = np.array([True, *(a != b for a, b in pairwise(labels))])
    starts, products = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    queries = average_vectors(vectors, starts, metric)
    depth = min(-(-len(labels) // len(starts)) * 2 - 1, MAX_DEPTH_FACTOR) * (k + 1)
    nearest = find_all_neighbours(queries, vectors, depth, metric == "weighted-l1")
    for product, (query, rows) in enumerate(zip(queries, nearest, strict=True)):
        best = _select_other_products(rows, products, product, k)
        if len(best) < min(k, len(starts) - 1):  # A few products with many items filled the list.
            order = np.argsort(compute_paired_distances(vectors, query, metric))
            best = _select_other_products(order, products, product, k)
        distances = compute_paired_distances(vectors[best], query, metric).tolist()
        for rank, (distance, row) in enumerate(sorted(zip(distances, best, strict=True)), 1):
            similarity = compute_similarity(distance, unrelated_distance, metric)
            yield Neighbor(labels[starts[product]], rank, labels[row], distance, similarity)


def write_neighbors(file: TextIO, neighbors: Iterable[Neighbor]) -> None:
    rows = (
        (n.label, n.rank, n.neighbor, round(n.distance, 5), round(n.similarity, 1))
        for n in neighbors
    )
    write_csv_rows(file, chain([[field.name for field in fields(Neighbor)]], rows))


def _select_other_products(rows: Indices, products: Indices, own: int, k: int) -> list[int]:
    best: dict[int, int] = {}
    for row, product in zip(rows.tolist(), products[rows].tolist(), strict=True):
        if row >= 0 and product != own and best.setdefault(product, row) and len(best) >= k:
            break
    return list(best.values())[:k]
