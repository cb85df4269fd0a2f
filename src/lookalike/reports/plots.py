"""The plots of an evaluation, each as a matplotlib figure."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lookalike.core.arrays import Indices, Vectors
from lookalike.models import TrainingRecord
from lookalike.scoring import Calibration, Curve, Distance, compute_distance_matrix

SAME_COLOUR, DIFFERENT_COLOUR, MUTED_COLOUR = "#0072b2", "#d55e00", "#777777"
MAX_MAP_CLASSES, MAX_MAP_IMAGES = 20, 25  # The colour map has 20 colours.


def _create_axes(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.4, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_learning_curves(record: TrainingRecord) -> dict[str, Figure]:
    epochs = record.epochs
    lines: dict[str, dict[str, list[float | None]]] = {
        "Loss": {
            "training": [epoch.loss for epoch in epochs],
            "validation": [epoch.val_loss for epoch in epochs],
        },
        "Pair accuracy": {
            "training": [epoch.accuracy for epoch in epochs],
            "validation": [epoch.val_accuracy for epoch in epochs],
        },
        f"Validation {record.metric}": {"trained": [epoch.val_score for epoch in epochs]},
    }
    figures = {}
    for title, series in lines.items():
        figures[title], axes = _create_axes("epoch", title)
        for (name, values), colour in zip(
            series.items(), (SAME_COLOUR, DIFFERENT_COLOUR), strict=False
        ):
            if None not in values:
                axes.plot(range(1, len(epochs) + 1), values, ".-", color=colour, label=name)
        if "trained" in series:
            axes.axhline(record.before, color=MUTED_COLOUR, linestyle="--", label="untrained")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
    return figures


def plot_roc(curve: Curve, calibration: Calibration | None) -> Figure:
    figure, axes = _create_axes("false accepts", "true accepts")
    min_rate = max(float(curve.different[curve.different > 0].min()) / 2, 1e-5)
    rates = np.geomspace(min_rate, 1, 300)
    indices = np.searchsorted(curve.false_accepts, rates, side="right") - 1
    axes.semilogx(rates, curve.true_accepts[indices], color=SAME_COLOUR)
    if calibration:
        true_accept_rate, false_accept_rate = curve.compute_rates_below(calibration.same_below)
        axes.plot(
            max(false_accept_rate, min_rate),
            true_accept_rate,
            "o",
            color=DIFFERENT_COLOUR,
            label="the verdict 'same'",
        )
        axes.legend(frameon=False, loc="lower right")
    axes.set_ylim(0, 1.02)
    return figure


def plot_histograms(curve: Curve, calibration: Calibration | None) -> Figure:
    figure, axes = _create_axes("distance", "share of pairs")
    edges = np.histogram_bin_edges(curve.distances, 50)
    for name, fractions, colour in (
        ("same", curve.same, SAME_COLOUR),
        ("different", curve.different, DIFFERENT_COLOUR),
    ):
        heights = np.histogram(curve.distances, edges, weights=fractions)[0]
        axes.stairs(heights, edges, fill=True, alpha=0.65, color=colour, label=name)
    if calibration:
        band = calibration.same_below, calibration.different_above
        axes.axvspan(*band, color=MUTED_COLOUR, alpha=0.15, label="unsure", zorder=0)
    axes.legend(frameon=False)
    return figure


def plot_reliability(curve: Curve, calibration: Calibration) -> Figure:
    figure, axes = _create_axes("probability given", "share that is the same")
    weight, predicted, observed = curve.compute_reliability(calibration.compute_probability)
    axes.plot([0, 1], [0, 1], "--", color=MUTED_COLOUR)
    axes.plot(predicted, observed, color=SAME_COLOUR)
    axes.scatter(predicted, observed, 12 + 250 * weight, color=SAME_COLOUR)
    return figure


def plot_embedding_map(vectors: Vectors, labels: Indices, metric: Distance) -> Figure:
    """Project `vectors`, (images, dimensions), with t-SNE, coloured by `labels`, (images,)."""
    from sklearn.manifold import TSNE

    largest = np.argsort(-np.bincount(labels), kind="stable")[:MAX_MAP_CLASSES]
    groups = [np.flatnonzero(labels == label)[:MAX_MAP_IMAGES] for label in largest]
    sample = vectors[np.concatenate(groups)]
    perplexity = min(20, (len(sample) - 1) / 2)
    tsne = TSNE(
        perplexity=perplexity, metric="precomputed", init="random", random_state=0, max_iter=500
    )
    points = tsne.fit_transform(compute_distance_matrix(sample, sample, metric).clip(min=0))
    figure, axes = _create_axes("t-SNE of the largest classes, one colour each", "")
    colours = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    axes.scatter(*points.T, s=14, c=colours, cmap="tab20")
    axes.set(xticks=[], yticks=[])
    return figure
