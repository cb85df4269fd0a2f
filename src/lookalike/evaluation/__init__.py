"""Measuring a model on labelled data, and calibrating it on such data."""

from lookalike.evaluation.calibration import calibrate
from lookalike.evaluation.embedded_dataset import EmbeddedDataset
from lookalike.evaluation.evaluation import Evaluation, Evidence, evaluate
from lookalike.evaluation.side_by_side import ModelEvaluation, evaluate_models

__all__ = [
    "EmbeddedDataset",
    "Evaluation",
    "Evidence",
    "ModelEvaluation",
    "calibrate",
    "evaluate",
    "evaluate_models",
]
