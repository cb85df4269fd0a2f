"""What the patches of genuine images look like, and how far they vary."""

import functools
from collections.abc import Sequence

import numpy as np

from lookalike.authenticity.reference_cache import (
    OCTANT_DEGREES,
    encode_all_rotations,
    encode_references,
)
from lookalike.authenticity.upright_views import UprightEncoder, UprightView
from lookalike.core.arrays import Floats, Indices, PixelBox, Pixels
from lookalike.images import ImageSource
from lookalike.matching.patches import (
    PatchBank,
    PatchMatch,
    average_windows,
    compute_anomaly_score,
)
from lookalike.matching.planting import FLAWS, choose_box, plant_alteration
from lookalike.models.patch_encoder import PatchEncoder
from lookalike.scoring.references import compute_upper_bound

FALSE_ALARM_RATE = 0.05  # of genuine images, called `suspect`
GENUINE_REVIEW_RATE = 0.15  # of genuine images, not called `consistent`
MAX_AGREEING_COST = 1.05  # References with a higher displacement cost disagree on position.
ODD_SCORE_RATIO = 1.75  # to the highest score of the other references
# A surface that is unlike the references all over is less alarming than one spot that is.
CONTRAST_EXPONENT = 0.25
LAYER_WEIGHTS = np.array([(0.5, 0, 0.5), (0, 0, 1), (1, 0, 0), (0.3, 0.7, 0)], np.float32)
MIN_LAYER_GAIN = 0.08  # in the AUC of planted flaws, to depart from the first weights
TEST_FRACTIONS = (0.0025, 0.01, 0.04, 0.12)  # of the image's area
TEST_IMAGE_COUNT = 4
MIN_CAUGHT_FRACTION = 0.5


class PatchModel:
    """Each reference is matched with the others, as it is and with flaws planted in it."""

    def __init__(self, encoder: PatchEncoder, sources: Sequence[ImageSource]) -> None:
        """The first of `sources` is the most typical."""
        self._encoder, self._sources = encoder, list(sources)
        self.upright_encoder = UprightEncoder(encoder, sources)
        self._views = self.upright_encoder.reference_views
        self._own_bank = PatchBank(np.stack([view.patches[None] for view in self._views]))
        self._layer_weights, self._max_cost = LAYER_WEIGHTS[0], np.inf
        matches = self._match_held_out()
        costs = [match.displacement_cost for match in matches]
        self.uses_position = bool(np.median(costs) < MAX_AGREEING_COST)
        # A suspect that is framed differently is matched without regard to position.
        self._max_cost = 1 + 4 * (float(np.median(costs)) - 1) + 0.04 if self.uses_position else 0
        matches = matches if self.uses_position else self._match_held_out()
        scores = self._score_matches(matches)
        is_odd = scores > ODD_SCORE_RATIO * np.sort(scores)[-2]
        self.odd_indices: Indices = np.flatnonzero(is_odd)
        planted = self._match_planted_flaws()
        self._layer_weights = self._choose_layers(matches, planted)
        scores = self._score_matches(matches)
        self.threshold = compute_upper_bound(scores, FALSE_ALARM_RATE)
        self.consistent_below = compute_upper_bound(scores, GENUINE_REVIEW_RATE) / self.threshold
        self.max_border_distance = max(match.border_distance for match in matches)
        nearest_scores = np.array([compute_anomaly_score(match.distances) for match in matches])
        self.distance_threshold = compute_upper_bound(nearest_scores, FALSE_ALARM_RATE)
        is_caught = self._score_flaws(planted) > self.consistent_below * self.threshold
        caught = np.flatnonzero(is_caught.mean(axis=0) >= MIN_CAUGHT_FRACTION)
        self.smallest_caught = TEST_FRACTIONS[caught[0]] if len(caught) else None

    def match(self, view: UprightView) -> tuple[PatchMatch, PatchBank]:
        bank = self._diagonal_bank if view.is_diagonal else self._reference_bank
        return bank.match(view.patches, (), self._max_cost), bank

    def compute_anomalies(self, match: PatchMatch, weights: Floats | None = None) -> Floats:
        """Return (rows, columns) values on the scale of `threshold`."""
        weights = self._layer_weights if weights is None else weights
        distances = np.tensordot(weights, match.layer_distances, 1)
        return distances / (np.median(distances) + 1e-3) ** CONTRAST_EXPONENT

    @functools.cached_property
    def _diagonal_bank(self) -> PatchBank:
        """Each reference both upright and diagonal."""
        angles = [OCTANT_DEGREES * ((not v.is_diagonal) - v.octant) for v in self._views]
        others = encode_references(self._encoder, self._sources, angles)
        return PatchBank(np.array([(v.patches, others[i]) for i, v in enumerate(self._views)]))

    @functools.cached_property
    def _reference_bank(self) -> PatchBank:
        if not self.upright_encoder.has_any_angle:
            return self._own_bank
        return PatchBank(np.stack([encode_all_rotations(self._encoder, s) for s in self._sources]))

    @functools.cached_property
    def _held_out(self) -> list[list[int]]:
        """Each reference with those most like it, which may be of the same piece or batch."""
        means = self._own_bank.views.mean(axis=(1, 2))
        distances = np.linalg.norm(means[:, None] - means, axis=2) - np.eye(len(means))
        return np.argsort(distances, axis=1)[:, : max(len(means) // 4, 1)].tolist()

    def _match_held_out(self) -> list[PatchMatch]:
        return [
            self._reference_bank.match(view.patches, excluded, self._max_cost)
            for view, excluded in zip(self._views, self._held_out, strict=True)
        ]

    def _score_matches(self, matches: list[PatchMatch], weights: Floats | None = None) -> Floats:
        return np.array(
            [compute_anomaly_score(self.compute_anomalies(m, weights)) for m in matches]
        )

    def _match_planted_flaws(self) -> list[tuple[PatchMatch, list[PixelBox]]]:
        def prepare(index: int) -> tuple[Pixels, list[PixelBox]]:
            rng = np.random.default_rng(index)
            pixels = self._encoder.preprocess(self._sources[index])
            pixels = np.ascontiguousarray(np.rot90(pixels, -self._views[index].quarter_turns))
            is_free, flawed, boxes = np.ones(pixels.shape[:2], bool), pixels, list[PixelBox]()
            for number, fraction in enumerate(reversed(TEST_FRACTIONS)):
                left, top, right, bottom = box = choose_box(
                    pixels, is_free, fraction * is_free.size, rng
                )
                flawed = plant_alteration(flawed, box, FLAWS[(index + number) % len(FLAWS)], rng)
                is_free[max(top - 20, 0) : bottom + 20, max(left - 20, 0) : right + 20] = False
                boxes.insert(0, box)
            return flawed[None], boxes

        encoded = list(self._encoder.stream(prepare, range(TEST_IMAGE_COUNT)))
        match = self._reference_bank.match
        return [
            (match(outputs["patches"][0], self._held_out[index], self._max_cost), boxes)
            for index, outputs, boxes in encoded
        ]

    def _score_flaws(
        self, planted: list[tuple[PatchMatch, list[PixelBox]]], weights: Floats | None = None
    ) -> Floats:
        """Return (images, sizes) scores, each from the patches around one flaw."""
        scores = []
        for match, boxes in planted:
            windows = average_windows(self.compute_anomalies(match, weights))
            cells = np.array(boxes) * (len(windows) + 1) // self._encoder.preprocess.width
            scores.append(
                [
                    np.sort(windows[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1], None)[
                        -3:
                    ].mean()
                    for x1, y1, x2, y2 in cells
                ]
            )
        return np.array(scores)

    def _choose_layers(
        self, matches: list[PatchMatch], planted: list[tuple[PatchMatch, list[PixelBox]]]
    ) -> Floats:
        def compute_auc(weights: Floats) -> float:
            flawed = self._score_flaws(planted, weights)
            return float((flawed[..., None] > self._score_matches(matches, weights)).mean())

        gains = np.array([compute_auc(weights) for weights in LAYER_WEIGHTS])
        gains[0] += MIN_LAYER_GAIN
        return LAYER_WEIGHTS[gains.argmax()]
