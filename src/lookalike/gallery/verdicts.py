"""A search's verdict on its first hit, with the reason."""

from lookalike.gallery.results import SearchVerdict
from lookalike.models.comparison import MAX_COPY_DISTANCE
from lookalike.scoring.bounds import SearchBounds
from lookalike.scoring.open_set import MIN_VARIED_LABEL_COUNT, SearchThresholds
from lookalike.scoring.ranking import SearchEvidence

type Decision = tuple[SearchVerdict, str]

NO_HITS: Decision = "unknown", "The gallery has no item to compare it with."
EXACT_COPY: Decision = "match", "It is the same image as the item."
NEAR: Decision = "match", "It is nearer than a different thing is expected to be."
TEXT_QUERY: Decision = "unsure", "Words rank the items, but cannot confirm one."
SIMILAR_PRODUCTS: Decision = "unsure", "These are other products, ranked by how alike they look."
MIN_CLEAR_LEAD = 0.03


def decide_from_distance(distance: float, thresholds: SearchThresholds | None) -> Decision:
    if thresholds is None:
        return "uncalibrated", "The model is not calibrated, and the gallery has under 5 labels."
    if distance == 0:
        return EXACT_COPY
    if distance < thresholds.match_below:
        return NEAR
    if thresholds.unknown_above is None:
        return "unsure", (
            "It is too far for a match, and nothing shows how far a true query may lie. "
            "Calibrate the gallery on labelled queries."
        )
    if distance > thresholds.unknown_above:
        return "unknown", "It is farther than another image of the same thing is expected to be."
    return "unsure", "Both the same thing and a different one are found at this distance."


def decide_from_evidence(
    evidence: SearchEvidence,
    inlier_count: int,
    bounds: SearchBounds,
    thresholds: SearchThresholds | None,
    false_match: float,
) -> Decision:
    """`inlier_count` is that of the first hit's alignment."""
    assert bounds.confidence
    if (distance := 1 - evidence.cosine) < MAX_COPY_DISTANCE:
        return EXACT_COPY
    min_confidence = bounds.confidence.get_threshold(evidence.is_cross_style, false_match)
    unknown_above: float | None = bounds.unknown_above
    if thresholds and thresholds.min_confidence is not None:
        min_confidence, unknown_above = thresholds.min_confidence, thresholds.unknown_above
    is_confident = bounds.confidence.compute_confidence(evidence) > min_confidence
    if thresholds and _is_representative(thresholds) and not evidence.is_cross_style:
        if distance < thresholds.match_below:
            return NEAR
        is_confident &= evidence.is_verified
    is_ambiguous = evidence.label_count > 1 and evidence.lead < MIN_CLEAR_LEAD
    if evidence.is_verified:
        alignment = f"{inlier_count} keypoints align with the item"
        if is_confident:
            return "match", f"{alignment}, and its print and colours agree."
        if is_ambiguous:
            return "unsure", f"{alignment}, but another label fits almost as well."
        return "unsure", f"{alignment}, but a variant of the same design could agree as closely."
    if is_confident:
        return "match", "It looks much more like this item than like any other."
    if unknown_above is not None and evidence.nearest_distance > unknown_above:
        return "unknown", "It looks like no item, and its keypoints align with none."
    if is_ambiguous:
        return "unsure", "Another label looks almost as alike, and no alignment confirms either."
    return "unsure", "It looks like this item, but no alignment of keypoints confirms that."


def _is_representative(thresholds: SearchThresholds) -> bool:
    """Say whether the gallery shows how near different things come, in its own style."""
    return thresholds.labels >= MIN_VARIED_LABEL_COUNT and not thresholds.from_queries
