"""Distances, metrics and calibration, computed from arrays."""

from lookalike.scoring.calibration import Calibration, Verdict, fit_calibration
from lookalike.scoring.distances import (
    Distance,
    compute_agreement,
    compute_distance_matrix,
    compute_paired_distances,
    compute_similarity,
)
from lookalike.scoring.pairs import Pairs, enumerate_pairs, find_connected_components, group_indices
from lookalike.scoring.references import CheckCalibration, CheckTrials
from lookalike.scoring.resampling import (
    Estimate,
    ResamplingUnit,
    estimate_mean,
    get_unit_ids,
    has_few_classes,
    select_resampling_unit,
)
from lookalike.scoring.retrieval import Retrieval, evaluate_retrieval, run_one_shot_trials
from lookalike.scoring.trials import Curve, Trials

__all__ = [
    "Calibration",
    "CheckCalibration",
    "CheckTrials",
    "Curve",
    "Distance",
    "Estimate",
    "Pairs",
    "ResamplingUnit",
    "Retrieval",
    "Trials",
    "Verdict",
    "compute_agreement",
    "compute_distance_matrix",
    "compute_paired_distances",
    "compute_similarity",
    "enumerate_pairs",
    "estimate_mean",
    "evaluate_retrieval",
    "find_connected_components",
    "fit_calibration",
    "get_unit_ids",
    "group_indices",
    "has_few_classes",
    "run_one_shot_trials",
    "select_resampling_unit",
]
