"""What is known of a model's searches before any gallery: `scripts/fit_bounds.py` measures it."""

import numpy as np
from pydantic import BaseModel

from lookalike.scoring.ranking import SearchEvidence

RATES = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # of false matches, for each curve below
MAX_LEAD, MAX_UNALIGNED_LEAD, MAX_LABEL_COUNT = 0.15, 0.2, 80
LOW_VERIFICATION, HIGH_VERIFICATION = 0.1, 0.6  # Between these, a sister product is as likely.


def encode_evidence(evidence: SearchEvidence) -> list[float]:
    """Return the inputs of the logistic regression on whether a first hit is right."""
    is_cross_style = float(evidence.is_cross_style)
    is_unaligned = float(evidence.verification <= LOW_VERIFICATION)
    return [
        evidence.cosine * is_cross_style,
        evidence.cosine * (1 - is_cross_style),
        is_cross_style,
        min(evidence.lead, MAX_LEAD),
        is_unaligned,
        is_unaligned * min(evidence.lead, MAX_UNALIGNED_LEAD),
        max(evidence.verification - HIGH_VERIFICATION, 0),
        float(np.log(min(evidence.label_count, MAX_LABEL_COUNT))),
        1.0,
    ]


def interpolate_rate(curve: list[float], false_match: float) -> float:
    """`curve` has a value for each of `RATES`. Below them, its first segment is extended."""
    log_rates, log_rate = np.log(RATES), np.log(false_match)
    slope = (curve[1] - curve[0]) / (log_rates[1] - log_rates[0])
    return float(np.interp(log_rate, log_rates, curve) + slope * min(log_rate - log_rates[0], 0))


class ConfidenceModel(BaseModel, frozen=True, extra="forbid"):
    weights: list[float]
    cross_style_thresholds: list[float]
    same_style_thresholds: list[float]

    def compute_confidence(self, evidence: SearchEvidence) -> float:
        """Return the log odds that the first hit is right."""
        return float(np.dot(self.weights, encode_evidence(evidence)))

    def get_threshold(self, is_cross_style: bool, false_match: float) -> float:
        curve = self.cross_style_thresholds if is_cross_style else self.same_style_thresholds
        return interpolate_rate(curve, false_match)


class SearchBounds(BaseModel, frozen=True, extra="forbid"):
    """Each is that of the hardest data set."""

    match_distances: list[float]  # for a small gallery, which may lack any lookalike of its items
    unknown_above: float  # even for a query of another style
    confidence: ConfidenceModel | None = None  # for a model whose hits are verified
