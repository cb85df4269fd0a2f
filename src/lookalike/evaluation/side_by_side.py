"""Several models on the same images, with paired intervals for their differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.core.display import Displayable
from lookalike.core.exceptions import DataError
from lookalike.core.files import StrPath
from lookalike.datasets import DataSource
from lookalike.evaluation.evaluation import Evaluation, evaluate
from lookalike.models import Model, load
from lookalike.scoring import Estimate


@dataclass(frozen=True)
class ModelEvaluation:
    model: str
    evaluation: Evaluation
    differences: dict[str, Estimate]  # from the first model, on the metrics that both have


class ModelEvaluations(list[ModelEvaluation], Displayable):
    """A list that a notebook shows as one table."""


def evaluate_models(
    data: DataSource, models: Sequence[StrPath | Model], **options: Any
) -> ModelEvaluations:
    """Evaluate each model, and compare it with the first on the same resamples.

    Args:
        data: Labelled images, as for `evaluate`.
        models: Models, or what `load` takes.
        **options: As for `evaluate`.
    """
    loaded = list(map(load, models))
    evaluations = [evaluate(data, model, **options) for model in loaded]
    if len({tuple(evaluation.evidence.embedded.hashes) for evaluation in evaluations}) > 1:
        raise DataError("The models cannot read the same images. Remove those that were skipped.")
    first = evaluations[0].metrics
    return ModelEvaluations(
        ModelEvaluation(
            model.name,
            evaluation,
            {
                name: Estimate.from_samples(
                    estimate.value - first[name].value,
                    np.subtract(estimate.samples, first[name].samples),
                )
                for name, estimate in evaluation.metrics.items()
                if name in first and evaluation is not evaluations[0]
            },
        )
        for model, evaluation in zip(loaded, evaluations, strict=True)
    )
