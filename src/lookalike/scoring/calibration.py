"""From a distance to a probability and a verdict with a known error rate."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from lookalike.core.arrays import Indices
from lookalike.core.exceptions import SettingError
from lookalike.scoring.resampling import ResamplingUnit, get_unit_ids
from lookalike.scoring.trials import Curve, Trials

DEFAULT_FALSE_ACCEPT = 0.01
CONFIDENCE = 0.9
MAX_RESERVED_FRACTION = 0.75  # of the false-accept rate, for confusions that the data lacks

Verdict = Literal["same", "different", "unsure", "uncalibrated"]


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """A model's distance thresholds and probabilities, fitted to held-out pairs."""

    even_odds: float  # the distance at which same and different are equally likely
    steepness: float
    same_below: float
    different_above: float
    unrelated: float  # the median distance of different pairs
    tail: float  # the fraction of different pairs within a small distance grows as this power of it
    false_accept: float  # the requested rate
    supported_false_accept: float  # its upper bound, which is higher where data is scarce
    true_accept: float  # the fraction of held-out same pairs that get `same`
    resampled: ResamplingUnit  # with "images", the rates hold for new images of known classes only
    images: int
    tolerance: float = 1  # above 1, `false_accept` is the expected rate, not the bound

    @property
    def bounded_rate(self) -> float:
        return self.tolerance * self.false_accept

    def compute_probability(self, distance: Any) -> Any:
        """Return the probability that a pair is the same, with a prior of 0.5."""
        return (1 + np.tanh(self.steepness * (self.even_odds - distance) / 2)) / 2

    def decide_verdict(self, distance: float) -> Verdict:
        if distance < self.same_below or distance == 0:
            return "same"
        return "different" if distance > self.different_above else "unsure"

    def describe(self) -> str:
        requested, supported = (
            format_percent(self.false_accept),
            format_percent(self.supported_false_accept),
        )
        scope = "new classes" if self.resampled == "classes" else "new images of the same classes"
        statement = f"a false-accept rate of at most {requested} on {scope}"
        if supported != requested and self.supported_false_accept <= self.bounded_rate:
            statement = f"a false-accept rate of about {requested}, at most {supported}, on {scope}"
        elif supported != requested:
            statement = (
                f"{requested} false accepts, but this data supports only a rate of {supported}, on "
                f"{scope}. Add {self.resampled} to support a lower one"
            )
        return (
            f"Calibrated on {self.images} held-out images for {statement}. "
            f"{self.true_accept:.0%} of their true pairs get 'same'."
        )


def format_percent(fraction: float) -> str:
    return f"{float(f'{100 * fraction:.2g}'):g}%"


def validate_false_accept(rate: float, parameter: str = "false_accept") -> None:
    if not 0 < rate < 0.5:
        raise SettingError(f"`{parameter}` is {rate:g}. Give a fraction below 0.5: 0.01 is 1%.")


def fit_calibration(
    trials: Trials, labels: Indices, unit: ResamplingUnit, false_accept: float, tolerance: float = 1
) -> Calibration:
    """Fit to held-out trials. `labels`, (images,), has the class of each image.

    The observed rate stays within `false_accept`, and its upper bound within `tolerance` times it.
    """
    bounded_rate = tolerance * false_accept
    same = trials.pairs.same
    image_count = len(np.unique(np.append(trials.pairs.first, trials.pairs.second[same])))
    observed_curve = trials.compute_curve()
    even_odds, steepness = _fit_logistic(observed_curve, image_count)
    accept_bounds, reject_bounds = [], []
    for curve in trials.resample(get_unit_ids(labels, unit)):
        accept_bounds.append(curve.distances[(curve.different.cumsum() > bounded_rate).argmax()])
        reject_bounds.append(curve.distances[(curve.same.cumsum() >= 1 - false_accept).argmax()])
    # Resampling cannot show a confusion that the data lacks. The rule of three bounds how many
    # there are, and at worst their pairs pass as often as true pairs do.
    unobserved_rate = min(3 / _count_confusable_pairs(trials, labels, unit), 1)
    reserve = np.minimum(
        unobserved_rate * observed_curve.same.cumsum(), MAX_RESERVED_FRACTION * bounded_rate
    )
    reserve_bound = observed_curve.distances[
        (observed_curve.different.cumsum() + reserve > bounded_rate).argmax()
    ]
    observed_bound = observed_curve.distances[
        (observed_curve.different.cumsum() > false_accept).argmax()
    ]
    resampled_bound = np.quantile(accept_bounds, 1 - CONFIDENCE, method="lower")
    false_accept_bound = float(min(resampled_bound, reserve_bound, observed_bound))
    false_reject_bound = float(np.quantile(reject_bounds, CONFIDENCE, method="higher")) * 1.001
    # The bounds cross where the two distributions lie far apart; the gap is then unsure.
    bounds = false_accept_bound, false_reject_bound, even_odds
    return Calibration(
        even_odds=even_odds,
        steepness=steepness,
        same_below=min(bounds),
        different_above=max(bounds),
        unrelated=max(float(np.median(trials.distances[~same])), 1e-9),
        tail=_estimate_tail_exponent(trials.distances[~same]),
        false_accept=false_accept,
        supported_false_accept=max(bounded_rate, unobserved_rate),
        tolerance=tolerance,
        true_accept=float((trials.distances[same] < min(bounds)).mean()),
        resampled=unit,
        images=image_count,
    )


def _estimate_tail_exponent(impostor_distances: Any) -> float:
    """Return Hill's estimate of the tail exponent, from the nearest 5% of the distances."""
    nearest = np.sort(impostor_distances)[: max(len(impostor_distances) // 20, 5)].clip(min=1e-9)
    return float(np.clip(1 / max(np.log(nearest[-1] / nearest).mean(), 1e-9), 0.5, 20))


def _count_confusable_pairs(trials: Trials, labels: Indices, unit: ResamplingUnit) -> int:
    """Count the distinct class pairs or, for known classes, the (image, class) pairs."""
    different = trials.pairs[~trials.pairs.same]
    first, second = different.first, different.second
    if unit == "classes":
        low, high = np.sort([labels[first], labels[second]], axis=0)
        return len(np.unique(low * (labels.max() + 1) + high))
    image_class_pairs = (
        np.append(first, second) * (labels.max() + 1) + labels[np.append(second, first)]
    )
    return min(len(np.unique(image_class_pairs)), len(different))


def _fit_logistic(curve: Curve, image_count: int) -> tuple[float, float]:
    from scipy.optimize import minimize  # scikit-learn's regression takes a second more to import.

    distances = np.tile(curve.distances, 2).astype(np.float64)
    # The evidence counts as one observation an image, so that few images give modest claims.
    weights = np.append(curve.same, curve.different) * image_count / 2
    centre = np.average(distances, weights=weights)
    deviation = max(np.average((distances - centre) ** 2, weights=weights) ** 0.5, 1e-9)
    scaled, signs = (distances - centre) / deviation, np.repeat([1, -1], len(curve.distances))

    def compute_cost(coefficients: Any) -> float:
        errors = np.logaddexp(0, signs * (coefficients[0] * scaled - coefficients[1]))
        return (weights @ errors + coefficients[0] ** 2 / 20) / image_count

    slope, offset = minimize(compute_cost, [1, 0], bounds=[(1e-3, None), (None, None)]).x
    return float(centre + deviation * offset / slope), float(slope / deviation)
