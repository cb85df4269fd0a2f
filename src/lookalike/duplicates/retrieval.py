"""Proposing pairs: by the whole picture's coarse shape, and by shared keypoints."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from lookalike.core.arrays import Indices, Vectors
from lookalike.duplicates.signatures import THUMBNAIL_SIDE, Signature
from lookalike.indexes.all_pairs import find_all_neighbours
from lookalike.matching.keypoints import MIRRORED_ORDER, RECORD, Keypoints

FREQUENCY_COUNT = 10
SHAPE_NEIGHBOUR_COUNT, MIN_SHAPE_COSINE = 6, 0.95
KEYPOINT_NEIGHBOUR_COUNT, MIN_KEYPOINT_COSINE, PROBE_COUNT = 5, 0.975, 2
MIN_VOTE_COUNT = 3
DECODED_BATCH_SIZE, COMPARED_ROW_COUNT = 256, 10_000  # They bound temporary arrays.
MAX_ANGLE_ERROR = np.radians(10)  # from a whole number of quarter turns


def propose_pairs(signatures: Sequence[Signature], own_count: int | None = None) -> Indices:
    """Return (count, 2) indices. With `own_count`, each pair has one below it and one not."""
    indices = np.arange(len(signatures))
    shapes = _compute_shapes(signatures)
    by_shape = _find_pairs(shapes, indices, own_count, SHAPE_NEIGHBOUR_COUNT, MIN_SHAPE_COSINE)
    pairs = np.vstack([by_shape, _vote_by_keypoints(signatures, own_count)])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _compute_shapes(signatures: Sequence[Signature]) -> Vectors:
    """The magnitudes of cosine coefficients are the same after any mirror or quarter turn."""
    frequencies = np.arange(FREQUENCY_COUNT)
    positions = (np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
    basis = np.cos(frequencies[:, None] * positions).astype(np.float32)
    spectra = np.abs(
        [basis @ (s.thumbnail - s.thumbnail.mean(dtype="f")) @ basis.T for s in signatures]
    )
    spectra *= np.hypot(frequencies[:, None], frequencies)  # Otherwise the coarsest would dominate.
    transposed, upper = spectra.transpose(0, 2, 1), np.triu_indices(FREQUENCY_COUNT)
    return _normalize(
        np.hstack([f(spectra, transposed)[:, *upper] for f in (np.minimum, np.maximum)]) + 1
    )


def _vote_by_keypoints(signatures: Sequence[Signature], own_count: int | None) -> Indices:
    counts = [len(signature.encoded_keypoints) // RECORD.itemsize for signature in signatures]
    owners = np.arange(len(signatures)).repeat(counts)
    descriptors, angles = np.empty((len(owners), 64), np.float32), np.empty(len(owners), np.float32)
    start = 0
    for batch in batched(signatures, DECODED_BATCH_SIZE, strict=False):
        keypoints = Keypoints.decode(b"".join(signature.encoded_keypoints for signature in batch))
        rows = slice(start, start := start + len(keypoints))
        mirrored = keypoints.descriptors[:, MIRRORED_ORDER[:64]]
        descriptors[rows] = _normalize(keypoints.descriptors[:, :64] + mirrored)
        angles[rows] = keypoints.geometry[:, 3]
    count, min_cosine = KEYPOINT_NEIGHBOUR_COUNT, MIN_KEYPOINT_COSINE
    matches = _find_pairs(descriptors, owners, own_count, count, min_cosine)
    first, second = angles[matches.T]
    is_upright = np.cos(4 * np.array([first - second, first + second])) > np.cos(
        4 * MAX_ANGLE_ERROR
    )
    # One keypoint votes once for each other image.
    voters = np.column_stack([matches[:, 0], owners[matches[:, 1]]])[is_upright.any(axis=0)]
    voters = np.unique(voters @ (len(signatures), 1))
    keys = owners[voters // len(signatures)] * len(signatures) + voters % len(signatures)
    keys, votes = np.unique(keys, return_counts=True)
    return np.column_stack(np.divmod(keys[votes >= MIN_VOTE_COUNT], len(signatures)))


def _find_pairs(
    vectors: Vectors, owners: Indices, own_count: int | None, count: int, min_cosine: float
) -> Indices:
    """Return (count, 2) rows of similar vectors that belong to different images."""
    split = 0 if own_count is None else int(np.searchsorted(owners, own_count))
    targets = vectors if own_count is None else vectors[:split]
    if not len(targets) or split == len(vectors):
        return np.zeros((0, 2), np.int64)
    queries, pairs = vectors[split:] if split else vectors, []
    neighbours = find_all_neighbours(queries, targets, count, probe_count=PROBE_COUNT)
    for start in range(0, len(neighbours), COMPARED_ROW_COUNT):
        nearest = neighbours[start : start + COMPARED_ROW_COUNT]
        rows = split + start + np.arange(len(nearest))
        cosines = np.einsum("id,ind->in", vectors[rows], targets[nearest])
        is_kept = (nearest >= 0) & (cosines > min_cosine) & (owners[rows, None] != owners[nearest])
        pairs.append(np.column_stack([rows[is_kept.nonzero()[0]], nearest[is_kept]]))
    return np.vstack(pairs)


def _normalize(vectors: np.ndarray) -> Vectors:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float32)
