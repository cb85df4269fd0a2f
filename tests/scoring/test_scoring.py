import tracemalloc

import numpy as np
import pytest
from pytorch_metric_learning.distances import LpDistance
from pytorch_metric_learning.evaluation import AccuracyCalculator, CustomKNN
from scipy.spatial.distance import cdist
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score, roc_curve
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from lookalike.scoring import (
    Curve,
    Trials,
    compute_distance_matrix,
    compute_paired_distances,
    enumerate_pairs,
    estimate_mean,
    evaluate_retrieval,
    fit_calibration,
    run_one_shot_trials,
)


def make_clusters(class_count, class_sizes, seed=0, noise=0.5, dimensions=8):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(class_count), class_sizes))
    vectors = rng.normal(size=(class_count, dimensions))[labels] + rng.normal(
        0, noise, (len(labels), dimensions)
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), labels


def measure_trials(vectors, labels):
    return Trials.measure(vectors, enumerate_pairs(labels, len(labels)), "cosine")


@pytest.mark.parametrize(
    ("metric", "name"),
    [("cosine", "cosine"), ("euclidean", "euclidean"), ("weighted-l1", "cityblock")],
)
def test_distances_match_scipy(metric, name):
    a, b = np.split(make_clusters(4, 5)[0], 2)
    np.testing.assert_allclose(compute_distance_matrix(a, b, metric), cdist(a, b, name), atol=1e-5)
    np.testing.assert_allclose(
        compute_paired_distances(a, b, metric), cdist(a, b, name).diagonal(), atol=1e-5
    )
    assert not compute_paired_distances(a, a, metric).any()


@pytest.mark.parametrize("query_count", [0, 70])
def test_retrieval_matches_the_libraries(query_count, monkeypatch):
    monkeypatch.setattr("lookalike.scoring.retrieval.DISTANCE_BLOCK_SIZE", 500)
    vectors, labels = make_clusters(30, np.arange(30) % 13 + 1)
    retrieval = evaluate_retrieval(vectors, labels, "cosine", query_count)
    names = "precision_at_1", "mean_average_precision_at_r"
    calculator = AccuracyCalculator(names, knn_func=CustomKNN(LpDistance()))
    arguments = [
        vectors[:query_count],
        labels[:query_count],
        vectors[query_count:],
        labels[query_count:],
    ]
    expected = calculator.get_accuracy(*(arguments if query_count else arguments[2:]))
    assert (retrieval.first_hit == 1).mean() == pytest.approx(expected[names[0]])
    assert retrieval.precision_at_r.mean() == pytest.approx(expected[names[1]])
    index = NearestNeighbors(n_neighbors=5).fit(vectors[query_count:])
    nearest = index.kneighbors(vectors[:query_count] if query_count else None)[1]
    hits = (labels[query_count:][nearest] == labels[: query_count or None, None]).any(1)
    assert (retrieval.first_hit <= 5).sum() == hits.sum()


@pytest.mark.parametrize("decimals", [1, 6])
def test_pair_metrics_match_scikit_learn(decimals):
    trials = measure_trials(*make_clusters(20, 6))
    distances, same = trials.distances.round(decimals), trials.pairs.same
    curve = Curve.from_distances(distances, same)
    false_rates, true_rates, _ = roc_curve(same, -distances, drop_intermediate=False)
    assert curve.compute_auc() == pytest.approx(roc_auc_score(same, -distances))
    assert np.interp(curve.compute_eer(), false_rates, true_rates) == pytest.approx(
        1 - curve.compute_eer(), abs=0.005
    )
    assert curve.compute_true_accept_rate(0.05) == pytest.approx(
        true_rates[false_rates <= 0.05].max()
    )
    assert curve.compute_accuracy(0.45) == pytest.approx(
        balanced_accuracy_score(same, distances < 0.45)
    )
    assert curve.compute_best_accuracy() == pytest.approx(
        ((true_rates + 1 - false_rates) / 2).max()
    )


def test_reliability_matches_scikit_learn():
    rng = np.random.default_rng(0)
    same = np.arange(2000) % 2 == 0
    distances = rng.beta(3 - same, 2 + same).astype(np.float32)
    curve = Curve.from_distances(distances, same)
    weight, mean_predictions, observed_rates = curve.compute_reliability(
        lambda distance: 1 - distance
    )
    expected_rates, predicted = calibration_curve(
        same, 1 - distances, n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(
        [observed_rates, mean_predictions], [expected_rates, predicted], atol=1e-6
    )
    error = curve.compute_calibration_error(lambda distance: 1 - distance)
    assert error == pytest.approx(weight @ np.abs(expected_rates - predicted), abs=1e-6)


@pytest.mark.parametrize(("query_count", "start"), [(30, 0), (10, 0), (10, 10)])
def test_pairs_are_each_listed_once(query_count, start):
    labels = make_clusters(6, 5)[1]
    pairs = enumerate_pairs(labels, query_count, start)
    expected = [(a, b) for a in range(query_count) for b in range(max(a + 1, start), 30)]
    assert sorted(zip(pairs.first, pairs.second, strict=True)) == expected
    np.testing.assert_array_equal(pairs.same, labels[pairs.first] == labels[pairs.second])


def test_sampled_pairs_give_the_same_metrics(monkeypatch):
    vectors, labels = make_clusters(10, 100)
    exact = measure_trials(vectors, labels).compute_curve().compute_auc()
    monkeypatch.setattr("lookalike.scoring.pairs.MAX_PAIRS", 10_000)
    sampled = measure_trials(vectors, labels)
    assert len(sampled.pairs) == pytest.approx(20_000, rel=0.05)
    assert sampled.compute_curve().compute_auc() == pytest.approx(exact, abs=0.005)


def test_memory_is_bounded():
    vectors, labels = make_clusters(2000, 8)
    tracemalloc.start()
    evaluate_retrieval(vectors, labels, "cosine")
    measure_trials(vectors, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(labels) ** 2 * 4 / 4  # a quarter of the whole distance matrix


def test_intervals_widen_when_values_are_correlated_by_class():
    classes = np.repeat(np.arange(10), 100)
    by_class, by_item = (estimate_mean(classes % 2, units) for units in (classes, np.arange(1000)))
    assert by_class.value == 0.5
    assert by_class.high - by_class.low > 5 * (by_item.high - by_item.low) > 0


def test_one_shot_is_at_chance_on_noise_and_perfect_on_clusters():
    for noise, expected in ((1000, 0.2), (0.001, 1)):
        successes, _ = run_one_shot_trials(
            *make_clusters(40, 10, noise=noise), "cosine", class_count=5
        )
        assert successes.mean() == pytest.approx(expected, abs=0.03)


def test_the_false_accept_rate_holds_on_new_classes():
    unseen_curve = measure_trials(*make_clusters(300, 4, seed=99)).compute_curve()
    rates, errors = [], []
    for seed in range(30):
        vectors, labels = make_clusters(30, 8, seed)
        calibration = fit_calibration(measure_trials(vectors, labels), labels, "classes", 0.01)
        assert calibration.supported_false_accept == 0.01
        rates.append(unseen_curve.compute_rates_below(calibration.same_below)[1])
        errors.append(unseen_curve.compute_calibration_error(calibration.compute_probability))
    assert np.mean(np.array(rates) <= 0.01) >= 0.85
    assert np.mean(rates) > 0.003
    assert np.mean(errors) < 0.04


@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_the_probability_is_scikit_learns_logistic_fit(noise):
    vectors, labels = make_clusters(20, 6, noise=noise)
    trials = measure_trials(vectors, labels)
    same, distances = trials.pairs.same, trials.distances
    weights = len(labels) / 2 / np.where(same, same.sum(), (~same).sum())
    scaled = StandardScaler().fit_transform(distances[:, None], sample_weight=weights)
    expected = LogisticRegression(alpha=0.1).fit(scaled, same, weights).predict_proba(scaled)[:, 1]
    actual = fit_calibration(trials, labels, "classes", 0.01).compute_probability(distances)
    np.testing.assert_allclose(actual, expected, atol=0.005)


@pytest.mark.parametrize(
    ("class_count", "min_rate", "max_rate"), [(4, 0.01, 0.013), (200, 0.045, 0.05)]
)
def test_few_classes_reserve_a_margin_for_unobserved_confusions(class_count, min_rate, max_rate):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(class_count), 600 // class_count)
    pairs = enumerate_pairs(labels, len(labels))
    distances = rng.normal(np.where(pairs.same, 0.9, 1), 0.1).astype(np.float32)
    trials = Trials(pairs, distances)  # No class is special, so resampling adds almost nothing.
    calibration = fit_calibration(trials, labels, "classes", 0.05)
    assert (
        min_rate < trials.compute_curve().compute_rates_below(calibration.same_below)[1] < max_rate
    )


def test_a_small_data_set_reports_the_rate_that_it_supports():
    vectors, labels = make_clusters(5, 50)
    calibration = fit_calibration(measure_trials(vectors, labels), labels, "classes", 0.001)
    assert calibration.supported_false_accept == 3 / 10
    assert "supports only a rate of 30%" in calibration.describe()


@pytest.mark.parametrize("noise", [0.01, 0.5, 100])
def test_verdicts_agree_with_the_probability(noise):
    vectors, labels = make_clusters(12, 5, noise=noise)
    calibration = fit_calibration(measure_trials(vectors, labels), labels, "classes", 0.01)
    assert calibration.decide_verdict(0) == "same"
    for distance in np.linspace(0.001, 2, 200):
        verdict, probability = (
            calibration.decide_verdict(distance),
            calibration.compute_probability(distance),
        )
        assert verdict in ("unsure", "same" if probability > 0.5 else "different")
