"""Each loss against its formula, written out again with loops."""

import math
from itertools import combinations
from statistics import fmean, pvariance

import numpy as np
import pytest
import torch

from lookalike.scoring import Pairs
from lookalike.training.gradient.losses import LOSSES
from lookalike.training.gradient.sampling import Batch
from lookalike.training.recipe import LOSS_DEFAULTS, Recipe

LABELS = np.array([0, 0, 0, 1, 1, 2, 2, 2])
ALL_PAIRS = list(combinations(range(8), 2))
LISTED_PAIRS = [(0, 1), (0, 3), (3, 4), (3, 6), (1, 5), (5, 7), (2, 7)]
POINTS = np.random.default_rng(0).normal(size=(8, 3))
POINTS /= np.linalg.norm(POINTS, axis=1, keepdims=True)


def make_batch(known_pairs, grades=None):
    first, second = np.array(known_pairs).T
    grades = LABELS[first] == LABELS[second] if grades is None else grades
    pairs = Pairs(first, second, np.array(grades, np.float32))
    return Batch(np.arange(8), np.zeros(8, int), LABELS, pairs)


def make_loss(name, **settings):
    return LOSSES[name](Recipe.load("scratch", {"loss": name, **settings}), 3, 3)


def compute_loss(loss, known_pairs, grades=None):
    return loss(torch.tensor(POINTS, dtype=torch.float32), make_batch(known_pairs, grades)).item()


def euclidean(a, b):
    return math.dist(POINTS[a], POINTS[b])


def cosine(a, b):
    return POINTS[a] @ POINTS[b]


def l1(a, b):
    return sum(abs(POINTS[a] - POINTS[b]))


def measure_by_pair_type(known_pairs, measure):
    return [
        [measure(a, b) for a, b in known_pairs if (LABELS[a] == LABELS[b]) == is_same]
        for is_same in (1, 0)
    ]


def list_partners(known_pairs, anchor):
    others = [a + b - anchor for a, b in known_pairs if anchor in (a, b)]
    return [[b for b in others if (LABELS[b] == LABELS[anchor]) == is_same] for is_same in (1, 0)]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.fixture(params=[ALL_PAIRS, LISTED_PAIRS], ids=["classes", "list"])
def known_pairs(request):
    return request.param


@pytest.mark.parametrize(
    ("distance", "measure"),
    [("euclidean", euclidean), ("weighted-l1", l1), ("cosine", lambda a, b: 1 - cosine(a, b))],
)
def test_contrastive(known_pairs, distance, measure):
    same, different = measure_by_pair_type(known_pairs, measure)
    expected = fmean(d**2 for d in same) + fmean(max(0, 1.5 - d) ** 2 for d in different)
    loss = make_loss("contrastive", margin=1.5, distance=distance)
    assert compute_loss(loss, known_pairs) == pytest.approx(expected / 2, rel=1e-4)


def test_anchored_contrastive():
    def compute_total_distance(image):
        return sum(euclidean(image, other) for other in np.flatnonzero(LABELS[image] == LABELS))

    anchors = {
        min(np.flatnonzero(label == LABELS), key=compute_total_distance) for label in range(3)
    }
    positives, negatives = measure_by_pair_type(
        [pair for pair in ALL_PAIRS if anchors & set(pair)], euclidean
    )
    expected = (fmean(d**2 for d in positives) + fmean(max(0, 1 - d) ** 2 for d in negatives)) / 2
    assert compute_loss(make_loss("anchored-contrastive"), ALL_PAIRS) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("mining", ["all", "semi-hard", "hard"])
def test_triplet(known_pairs, mining):
    terms = []
    for anchor in range(8):
        positives, negatives = (
            [euclidean(anchor, b) for b in side] for side in list_partners(known_pairs, anchor)
        )
        if mining == "hard" and positives and negatives:
            positives, negatives = [max(positives)], [min(negatives)]
        triplets = [
            (p, n) for p in positives for n in negatives if mining != "semi-hard" or p < n < p + 1
        ]
        terms += [max(0, p - n + 1) for p, n in triplets]
    loss = make_loss("triplet", margin=1, mining=mining)
    assert compute_loss(loss, known_pairs) == pytest.approx(fmean(terms), rel=1e-4)


def test_koch(known_pairs):
    loss = make_loss("bce")
    loss.bias.data.fill_(1.2)
    same, different = measure_by_pair_type(known_pairs, lambda a, b: sigmoid(1.2 - l1(a, b)))
    expected = -fmean(map(math.log, same)) - fmean(math.log(1 - p) for p in different)
    assert compute_loss(loss, known_pairs) == pytest.approx(expected / 2, rel=1e-4)


def test_sigmoid_of_the_normalised_distance(known_pairs):
    distances = [euclidean(a, b) for a, b in known_pairs]
    mean, deviation = fmean(distances), math.sqrt(pvariance(distances) + 1e-5)
    same, different = measure_by_pair_type(
        known_pairs, lambda a, b: sigmoid((euclidean(a, b) - mean) / deviation)
    )
    entropy = -fmean(math.log(1 - p) for p in same) - fmean(map(math.log, different))
    squares = fmean(p**2 for p in same) + fmean((1 - p) ** 2 for p in different)
    assert compute_loss(make_loss("sigmoid-bce"), known_pairs) == pytest.approx(
        entropy / 2, rel=1e-4
    )
    assert compute_loss(make_loss("sigmoid-contrastive"), known_pairs) == pytest.approx(
        squares / 2, rel=1e-4
    )


def test_probabilistic_triplet(known_pairs):
    same, different = measure_by_pair_type(known_pairs, lambda a, b: math.exp(cosine(a, b) / 0.1))
    expected = fmean(-math.log(p / (p + n)) for p in same for n in different)
    assert compute_loss(make_loss("probabilistic-triplet"), known_pairs) == pytest.approx(
        expected, rel=1e-4
    )


def test_global(known_pairs):
    same, different = measure_by_pair_type(known_pairs, lambda a, b: euclidean(a, b) ** 2 / 4)
    gap = max(0, 0.4 - (fmean(different) - fmean(same)))
    expected = pvariance(same) + pvariance(different) + 0.8 * gap
    assert compute_loss(make_loss("global"), known_pairs) == pytest.approx(expected, rel=1e-4)


def test_graded_cosine(known_pairs):
    grades = np.linspace(0, 1, len(known_pairs))
    expected = fmean(
        (cosine(*pair) - grade) ** 2 for pair, grade in zip(known_pairs, grades, strict=True)
    )
    assert compute_loss(make_loss("cosine-mse"), known_pairs, grades) == pytest.approx(
        expected, rel=1e-4
    )


def test_multi_similarity(known_pairs):
    terms = []
    for anchor in range(8):
        positives, negatives = (
            [cosine(anchor, b) for b in side] for side in list_partners(known_pairs, anchor)
        )
        positive_terms = [
            math.exp(-2 * (s - 0.5)) for s in positives if negatives and s < max(negatives) + 0.1
        ]
        negative_terms = [
            math.exp(50 * (s - 0.5)) for s in negatives if positives and s > min(positives) - 0.1
        ]
        terms.append(math.log1p(sum(positive_terms)) / 2 + math.log1p(sum(negative_terms)) / 50)
    assert compute_loss(make_loss("multi-similarity"), known_pairs) == pytest.approx(
        fmean(terms), rel=1e-4
    )


def test_supervised_contrastive():
    terms = []
    for anchor in range(8):
        positives, negatives = (
            [math.exp(cosine(anchor, b) / 0.1) for b in side]
            for side in list_partners(ALL_PAIRS, anchor)
        )
        terms.append(fmean(-math.log(p / sum(positives + negatives)) for p in positives))
    assert compute_loss(make_loss("supcon"), ALL_PAIRS) == pytest.approx(fmean(terms), rel=1e-4)


def test_arcface():
    terms = []
    centres = np.array([POINTS[label == LABELS].mean(0) for label in range(3)])
    for point, label in zip(POINTS, LABELS, strict=True):
        angles = np.arccos(centres @ point / np.linalg.norm(centres, axis=1))
        angles[label] += 0.5
        odds = np.exp(32 * np.cos(angles))
        terms.append(-math.log(odds[label] / odds.sum()))
    assert compute_loss(make_loss("arcface"), ALL_PAIRS) == pytest.approx(fmean(terms), rel=1e-2)


@pytest.mark.parametrize(
    ("name", "distance"),
    [(name, distance) for name, (allowed, _) in LOSS_DEFAULTS.items() for distance in allowed],
)
@pytest.mark.parametrize("pairs", [ALL_PAIRS, LISTED_PAIRS, [(0, 1), (1, 2)], [(0, 3), (0, 5)]])
@pytest.mark.parametrize("point", [[0.6, 0.8, 0], [1.0, 0, 0]])
def test_identical_images_give_finite_gradients(name, distance, pairs, point):
    vectors = torch.tensor([point] * 8, requires_grad=True)
    loss = make_loss(name, distance=distance)(vectors, make_batch(pairs))
    loss.backward()
    assert loss.isfinite()
    assert vectors.grad.isfinite().all()
