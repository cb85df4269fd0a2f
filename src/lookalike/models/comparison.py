"""The verdict on a pair of images, from their distance and from their aligned prints."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lookalike.core.display import Displayable
from lookalike.images import ImageSource, decode_image, resize_to_fit
from lookalike.scoring import Verdict
from lookalike.scoring.calibration import Calibration, format_percent

if TYPE_CHECKING:  # It imports OpenCV, which calibrated models do not need.
    from lookalike.matching.prints import PrintImage

PRINT_DECODE_SIDE, MAX_PRINT_SIDE = 640, 1400
MAX_COPY_DISTANCE = 1e-4

type Decision = tuple[Verdict, str]


@dataclass(frozen=True)
class Comparison(Displayable):
    a: str
    b: str
    distance: float
    similarity: float  # 100 for identical images, about 0 for unrelated ones
    probability: float | None  # of being the same, at even odds; None until calibrated
    verdict: Verdict
    reason: str = ""  # the evidence for the verdict


def decode_print(source: ImageSource) -> PrintImage:
    from lookalike.matching.prints import PrintImage

    image = decode_image(source, PRINT_DECODE_SIDE)
    return PrintImage(np.asarray(resize_to_fit(image, MAX_PRINT_SIDE)), image.info["full_size"])


def decide_from_calibration(distance: float, calibration: Calibration) -> Decision:
    rate, bound = map(format_percent, (calibration.false_accept, calibration.bounded_rate))
    reasons = {
        "same": f"At most {bound} of different pairs come this near.",
        "different": f"At most {rate} of true pairs lie this far apart.",
        "unsure": "Both true pairs and different ones are found at this distance.",
    }
    return (verdict := calibration.decide_verdict(distance)), reasons[verdict]


def decide_from_prints(a: PrintImage, b: PrintImage) -> Decision | None:
    """Return None if the two do not show one layout."""
    from lookalike.matching import prints, sensitivity

    if not (pair := prints.compare_pair(a, b)):
        return None
    comparison = pair.comparison
    extent = f"{1 - comparison.seen_fraction:.0%} of it is hidden"
    if comparison.score > prints.CHANGED_ABOVE:
        count = len(comparison.find_regions())
        return "different", f"The print aligns, and differs in {count} region{'s' * (count > 1)}."
    if comparison.seen_fraction < prints.MIN_SEEN_FRACTION:
        return "unsure", f"The print aligns, but {extent}."
    if comparison.score > prints.UNCHANGED_BELOW:
        return "unsure", "The print aligns, with a difference that light or a finger could cause."
    if not sensitivity.is_sharp_enough(comparison):
        return "unsure", "The print aligns, but is too blurred or plain to show a difference."
    return "same", f"The print aligns, and no difference was found; {extent}."


def decide_from_bound(distance: float, different_above: float | None) -> Decision:
    """`different_above` is a built-in model's measured bound."""
    if different_above is None:
        return "uncalibrated", "Nothing aligns, and the model is not calibrated."
    if distance > different_above:
        return "different", "They are farther apart than images of one thing are expected to be."
    return "unsure", (
        "No print aligns, and at this distance they may or may not be one thing. "
        "A model that is trained or calibrated on such images can decide."
    )


def adjust_similarity(similarity: float, verdict: Verdict) -> float:
    """A vector moves more with the scene than with the print, so verified pairs outrank it."""
    return {"same": 90 + similarity / 10, "different": similarity / 2}.get(verdict, similarity)
