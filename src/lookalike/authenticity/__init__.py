"""Checking suspects against genuine references, with the evidence for each verdict."""

from lookalike.authenticity.heatmaps import Heatmap, compute_difference_heatmaps
from lookalike.authenticity.results import Case, Check, ReferenceTest
from lookalike.authenticity.verdicts import check

__all__ = ["Case", "Check", "Heatmap", "ReferenceTest", "check", "compute_difference_heatmaps"]
