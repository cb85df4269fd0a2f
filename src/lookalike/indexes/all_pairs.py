"""The nearest neighbours of many queries at once.

One matrix product for each cluster is several times faster than scanning lists query by query.
"""

from typing import Any

import numpy as np

from lookalike.core.arrays import Indices, Vectors

MIN_CLUSTERED_COUNT = 10_000
SAMPLE_COUNT, TARGET_RECALL = 400, 0.995
MAX_VISIT_COUNT = 2_000_000  # of queries to clusters, in one block
MAX_SCORE_COUNT = 400_000  # A block of scores then stays in the processor's cache.


def find_all_neighbours(
    queries: Vectors,
    vectors: Vectors,
    count: int,
    use_l1: bool = False,
    probe_count: int | None = None,
) -> Indices:
    """Return (queries, count) rows of `vectors`, nearest first, by Euclidean or L1 distance.

    Without a `probe_count`, each query visits as many clusters as `TARGET_RECALL` needs.
    """
    import faiss

    count = min(count, len(vectors))
    if use_l1 or min(len(queries), len(vectors)) < MIN_CLUSTERED_COUNT:
        return faiss.knn(queries, vectors, count, faiss.METRIC_L1 if use_l1 else faiss.METRIC_L2)[1]
    cluster_count = round(len(vectors) ** 0.5)
    kmeans = faiss.Kmeans(vectors.shape[1], cluster_count, niter=6, max_points_per_centroid=64)
    kmeans.train(vectors)
    centroids = kmeans.centroids
    clusters = _find_nearest(vectors, centroids, 1)[1].ravel()
    probe_count = probe_count or _measure_probe_count(queries, vectors, count, centroids, clusters)
    members = _group_rows(clusters, cluster_count)
    blocks = []
    for start in range(0, len(queries), step := MAX_VISIT_COUNT // probe_count):
        block = queries[start : start + step]
        probes = _find_nearest(block, centroids, probe_count)[1]
        heap: Any = faiss.ResultHeap(len(block), count)
        for rows, visits in zip(members, _group_rows(probes.ravel(), cluster_count), strict=True):
            if len(rows) and len(visitors := visits // probe_count):
                distances, nearest = _find_nearest(block[visitors], vectors[rows], count)
                heap.add_result_subset(visitors, distances, rows[nearest])
        heap.finalize()
        blocks.append(heap.I)
    return np.concatenate(blocks)


def _find_nearest(queries: Vectors, vectors: Vectors, count: int) -> tuple[Vectors, Indices]:
    """Among a few thousand vectors, repeated passes of argmin are faster than faiss's heaps.

    Return (queries, count) squared distances, less the query's squared length, and their rows.
    """
    shape = len(queries), min(count, len(vectors))
    distances, nearest = np.empty(shape, np.float32), np.empty(shape, np.int64)
    scaled, squared_lengths = -2 * vectors.T, np.einsum("ij,ij->i", vectors, vectors)
    for start in range(0, len(queries), step := MAX_SCORE_COUNT // len(vectors) + 1):
        scores = queries[rows := slice(start, start + step)] @ scaled
        scores += squared_lengths
        positions = np.arange(len(scores))
        for rank in range(shape[1]):
            nearest[rows, rank] = columns = scores.argmin(axis=1)
            distances[rows, rank] = scores[positions, columns]
            scores[positions, columns] = np.inf
    return distances, nearest


def _measure_probe_count(
    queries: Vectors, vectors: Vectors, count: int, centroids: Vectors, clusters: Indices
) -> int:
    import faiss

    sample = queries[np.random.default_rng(0).integers(len(queries), size=SAMPLE_COUNT)]
    ranks = np.argsort(faiss.knn(sample, centroids, len(centroids))[1], axis=1)
    depths = np.take_along_axis(ranks, clusters[faiss.knn(sample, vectors, count)[1]], axis=1)
    return min(int(np.quantile(depths, TARGET_RECALL)) + 2, len(centroids))


def _group_rows(groups: Indices, group_count: int) -> list[Indices]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.searchsorted(groups[order], np.arange(1, group_count)))
