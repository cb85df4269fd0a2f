"""Distances between vectors.

The network has already centred, scaled or weighted its output as its distance needs, so
correlation is a cosine here, and weighted L1 a plain L1.
"""

from typing import Literal

import numpy as np

from lookalike.core.arrays import Vectors

Distance = Literal["cosine", "correlation", "euclidean", "weighted-l1"]


def compute_paired_distances(a: Vectors, b: Vectors, metric: Distance) -> Vectors:
    """Return the (rows,) distances of two (rows, dimensions) arrays: exactly 0 for equal rows."""
    difference = a - b
    if metric == "weighted-l1":
        return np.abs(difference).sum(axis=-1)
    squared = np.einsum("...i,...i", difference, difference)
    return np.sqrt(squared) if metric == "euclidean" else squared / 2


def compute_distance_matrix(a: Vectors, b: Vectors, metric: Distance) -> Vectors:
    """Return the (m, n) distances between `a`, (m, dimensions), and `b`, (n, dimensions)."""
    if metric == "weighted-l1":
        from scipy.spatial.distance import cdist

        return cdist(a, b, "cityblock").astype(np.float32)
    products = a @ b.T
    if metric != "euclidean":
        return np.subtract(1, products, out=products)
    squared = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * products
    return np.sqrt(squared.clip(min=0))


def compute_agreement(actual: Vectors, expected: Vectors, metric: Distance) -> float:
    """Return the mean similarity of two runtimes' (images, dimensions) vectors of varied images."""
    pair_distances = compute_distance_matrix(expected, expected, metric)[
        np.triu_indices(len(expected), 1)
    ]
    median_distance = max(float(np.median(pair_distances)), 1e-9)
    errors = compute_paired_distances(actual, expected, metric)
    return float(np.mean([compute_similarity(error, median_distance, metric) for error in errors]))


def compute_similarity(distance: float, unrelated: float, metric: Distance) -> float:
    """Map a distance of 0 to 100, and that of typical unrelated images to 0."""
    ratio = distance / unrelated
    # Squared, a Euclidean distance falls on the same scale as a cosine distance.
    return 100 * max(0.0, 1 - (ratio**2 if metric == "euclidean" else ratio))
