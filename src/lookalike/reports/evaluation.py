"""An evaluation as one HTML page that needs no other file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lookalike.core.files import StrPath, validate_output_file, write_file
from lookalike.evaluation import Evaluation, Evidence
from lookalike.images import (
    ImageSource,
    decode_image,
    encode_thumbnail,
    get_source_name,
    iterate_source_paths,
)
from lookalike.reports import plots
from lookalike.reports.metric_names import format_metric_name
from lookalike.reports.templates import encode_data_url, render_template

REPORT_SUFFIXES = (".html", ".htm")
MAX_EXAMPLE_PAIRS = 8
THUMBNAIL_SIDE = 160


def write_report(evaluation: Evaluation, out: StrPath) -> None:
    """Write the figures, plots and worst pairs of an evaluation, with their thumbnails.

    Args:
        evaluation: What `evaluate` returned.
        out: The HTML file to write.
    """
    input_paths = iterate_source_paths(evaluation.evidence.embedded.data.images)
    validate_output_file(out, REPORT_SUFFIXES, input_paths)
    write_file(out, render_evaluation_page(evaluation))


def render_evaluation_page(evaluation: Evaluation, is_fragment: bool = False) -> str:
    evidence = evaluation.evidence
    manifest, embedded, curve = (
        evidence.manifest,
        evidence.embedded,
        evidence.trials.compute_curve(),
    )
    figures = {
        "Distances": plots.plot_histograms(curve, manifest.calibration),
        "ROC": plots.plot_roc(curve, manifest.calibration),
    }
    if manifest.calibration:
        figures["Reliability"] = plots.plot_reliability(curve, manifest.calibration)
    figures["Embedding map"] = plots.plot_embedding_map(
        embedded.vectors, embedded.data.labels, manifest.distance
    )
    training = (
        plots.plot_learning_curves(manifest.training)
        if manifest.training and manifest.training.epochs
        else {}
    )
    nearest_first = np.argsort(evidence.trials.distances)
    same = evidence.trials.pairs.same[nearest_first]
    pairs = {
        "Different pairs that look most alike": nearest_first[~same],
        "Same pairs that look least alike": nearest_first[same][::-1],
        "Typical same pairs": nearest_first[same][same.sum() // 2 :],
    }
    return render_template(
        "evaluation.html",
        is_fragment=is_fragment,
        format_metric_name=format_metric_name,
        encode_figure=encode_figure,
        encode_thumbnail=encode_thumbnail_url,
        evaluation=evaluation,
        manifest=manifest,
        figures=figures,
        training=training,
        pairs={title: _describe_pairs(evidence, order) for title, order in pairs.items()},
    )


def _describe_pairs(evidence: Evidence, order: np.ndarray) -> list[dict[str, Any]]:
    """Describe the first pairs in which no image repeats: one outlier would fill the page."""
    data, trials, calibration = (
        evidence.embedded.data,
        evidence.trials,
        evidence.manifest.calibration,
    )
    examples: list[dict[str, Any]] = []
    used_indices: set[int] = set()
    for index in order:
        image_indices = int(trials.pairs.first[index]), int(trials.pairs.second[index])
        if used_indices.isdisjoint(image_indices):
            used_indices.update(image_indices)
            distance = float(trials.distances[index])
            sides = [
                {
                    "image": data.images[image_index],
                    "file": Path(get_source_name(data.images[image_index])).name,
                    "label": data.classes[data.labels[image_index]] if data.pairs is None else "",
                }
                for image_index in image_indices
            ]
            verdict = calibration.decide_verdict(distance) if calibration else "uncalibrated"
            examples.append({"sides": sides, "distance": distance, "verdict": verdict})
        if len(examples) == MAX_EXAMPLE_PAIRS:
            break
    return examples


def encode_figure(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return encode_data_url(file.getvalue(), "png")


def encode_thumbnail_url(image: ImageSource) -> str:
    return encode_data_url(encode_thumbnail(decode_image(image, THUMBNAIL_SIDE), THUMBNAIL_SIDE))
