"""Checking things that do not align: by their patches, by whole images, or with known fakes."""

from collections.abc import Iterator, Sequence
from typing import Literal

import cv2
import numpy as np

from lookalike.authenticity.foreground import Foreground
from lookalike.authenticity.patch_model import FALSE_ALARM_RATE, GENUINE_REVIEW_RATE, PatchModel
from lookalike.authenticity.results import CheckVerdict, Judgement, Reference, ReferenceTest
from lookalike.authenticity.upright_views import UprightView
from lookalike.core.arrays import Floats, PixelBox, Vectors
from lookalike.images import ImageSource, decode_image
from lookalike.matching.patches import PatchMatch, average_windows, compute_anomaly_score
from lookalike.models import Model, load_patch_encoder
from lookalike.scoring import compute_distance_matrix
from lookalike.scoring.references import compute_deviations, compute_upper_bound

MIN_REFERENCE_COUNT = 4
SMALL_FLAW_FRACTION = 0.01
# Another background moves a whole image far, so only more than this fraction of the distance to an
# unrelated one counts.
OTHER_OBJECT_FRACTION = 0.45
NEW_BACKGROUND_RATIO = 1.3  # to the largest border distance of any reference
# Multiples of the patch distance's threshold:
MISSING_PATCH_TOLERANCE = 2  # A reference's patch with no closer match is missing.
BUSY_BORDER_TOLERANCE = 1.5
OBSCURED_OBJECT_TOLERANCE = 3  # Within this, an object can be located on a busy background.
THRESHOLD_SOURCE = (
    "The threshold comes from checking each reference against the others, for about "
    f"{FALSE_ALARM_RATE:.0%} of genuine images to be called suspect."
)
OTHER_OBJECT = "As a whole, it is unlike every reference."


class VectorChecker:
    """Whole images: the score is calibrated on a model's known fakes, or else on the references.

    Args:
        model: What embedded `vectors`.
        references: Of one product and face.
        vectors: (references, dimensions).
        obstacle: Why no suspect can pass, if that is known already.
    """

    def __init__(
        self, model: Model, references: Sequence[Reference], vectors: Vectors, obstacle: str = ""
    ) -> None:
        self.references, self._model, self._vectors = references, model, vectors
        self._metric, self._known_fakes = model.manifest.distance, model.manifest.check
        distances = compute_distance_matrix(vectors, vectors, self._metric).clip(min=0)
        scores = np.sort(distances, axis=1)[:, 1:2].ravel()
        self._unusual_distance = min(
            compute_upper_bound(scores, 0.01), 1.3 * float(scores.max(initial=0))
        )
        self._method: Literal["patches", "vectors", "known fakes"] = "vectors"
        self._smallest_caught: float | None = None
        if calibration := self._known_fakes:
            self._method, self._description = "known fakes", calibration.describe()
            self._threshold = calibration.thresholds.different_above
            self._consistent_below = calibration.thresholds.same_below / self._threshold
            required_count = min(MIN_REFERENCE_COUNT, calibration.references)
        else:
            self._description = f"Whole images are compared. {THRESHOLD_SOURCE}"
            self._threshold = compute_upper_bound(scores, FALSE_ALARM_RATE)
            review_bound = compute_upper_bound(scores, GENUINE_REVIEW_RATE)
            self._consistent_below = review_bound / self._threshold
            required_count = MIN_REFERENCE_COUNT
            if self._threshold > model.unrelated_distance:
                obstacle = obstacle or "The references are as far apart as unrelated images."
        shortfall, self.obstacle = required_count - len(references), obstacle
        self._shortage = (shortfall > 0) * (
            f"A verdict needs {required_count} distinct references. Add {shortfall} more."
        )

    def describe(self) -> ReferenceTest:
        obstacle = self._shortage or self.obstacle
        return ReferenceTest(
            self.references[0].label,
            [reference.name for reference in self.references],
            self._method,
            f"{self._description} {obstacle}".strip(),
            None if obstacle else self._consistent_below,
            self._smallest_caught,
        )

    def measure_distances(self, vectors: Vectors) -> Vectors:
        """Return (count, references) distances."""
        return compute_distance_matrix(vectors, self._vectors, self._metric).clip(min=0)

    @property
    def is_sensitive(self) -> bool:
        return (self._smallest_caught or 1) <= SMALL_FLAW_FRACTION

    @property
    def other_object_distance(self) -> float:
        return max(OTHER_OBJECT_FRACTION * self._model.unrelated_distance, self._unusual_distance)

    def judge(self, images: Sequence[ImageSource], vectors: Vectors) -> Iterator[Judgement]:
        """Judge readable images, given their (count, dimensions) vectors."""
        distances = self.measure_distances(vectors)
        scores = distances.min(axis=1)
        if self._known_fakes:
            variation = self._known_fakes.usual_variation
            scores = compute_deviations(vectors, self._vectors, self._metric, variation)
        for score, nearest in zip(scores.tolist(), distances.argmin(axis=1), strict=True):
            deviation = score / self._threshold
            yield Judgement(*self._decide_verdict(deviation), deviation, self.references[nearest])

    def _decide_verdict(self, deviation: float) -> tuple[CheckVerdict, str]:
        if self._shortage:
            return "unsure", self._shortage
        if deviation > 1:
            return "suspect", "It differs from the references more than genuine images do."
        if self.obstacle:
            return "unsure", self.obstacle
        if deviation < self._consistent_below:
            return (
                "consistent",
                "It is within the references' variation. That is no proof of origin.",
            )
        return (
            "unsure",
            "It is near the threshold. Another photo, or more references, may settle it.",
        )


class PatchChecker(VectorChecker):
    """Patches find a flaw, and the whole image finds another object. It takes 4 references."""

    def __init__(
        self, model: Model, references: Sequence[Reference], vectors: Vectors, obstacle: str = ""
    ) -> None:
        super().__init__(model, references, vectors, obstacle)
        self.encoder = load_patch_encoder(model.device)
        self.patches = patches = PatchModel(self.encoder, [r.source for r in references])
        self._method, self._consistent_below = "patches", patches.consistent_below
        self._smallest_caught = smallest = patches.smallest_caught
        scope = " near their own position" * patches.uses_position
        self._description = f"Patches are matched{scope}. {THRESHOLD_SOURCE}"
        if smallest:
            self._description += (
                f" Planted flaws from {100 * smallest:g}% of the image were caught."
            )
        else:
            self.obstacle = obstacle or (
                "These references vary so much that flaws planted in them went unnoticed. "
                "Photograph them alike, and on a plain background."
            )

    def judge(self, images: Sequence[ImageSource], vectors: Vectors) -> Iterator[Judgement]:
        views = self.patches.upright_encoder.stream_views(images)
        for image, view, row in zip(images, views, self.measure_distances(vectors), strict=True):
            yield self._judge_patches(image, view, row)

    def _judge_patches(
        self, image: ImageSource, view: UprightView, distances: Vectors
    ) -> Judgement:
        match, bank = self.patches.match(view)
        deviations = self.patches.compute_anomalies(match) / self.patches.threshold
        distance = float(distances.min())
        nearest = self.references[
            int(distances.argmin()) if distance <= 1e-3 else match.best_reference
        ]
        is_unusual = (deviation := compute_anomaly_score(deviations)) >= self._consistent_below
        verdict, reason = self._decide_verdict(deviation)
        if is_unusual and (located := self._locate_on_new_background(match, bank.views)):
            interior, is_obscured = located
            deviation = compute_anomaly_score(deviations := deviations * interior)
            verdict, reason = self._decide_verdict(deviation)
            reason += " The background is new, so the article's outline was not compared."
            if is_obscured:
                verdict = "unsure"
                reason = "The background is too unlike the references'. Use one like theirs."
        elif distance > (limit := self.other_object_distance):
            deviation = max(deviation, distance / limit)
            return Judgement("suspect", OTHER_OBJECT, deviation, nearest, is_identified=False)
        grid = np.ascontiguousarray(np.rot90(deviations, view.quarter_turns), np.float32)
        regions = _find_regions(grid, self._consistent_below, image)
        return Judgement(verdict, reason, deviation, nearest, True, regions, grid)

    def _locate_on_new_background(
        self, match: PatchMatch, views: Vectors
    ) -> tuple[Vectors, bool] | None:
        """If the background is new, return the object's interior, and whether it is obscured."""
        threshold = self.patches.distance_threshold
        foreground = Foreground(match, views, threshold)
        is_new = match.border_distance > NEW_BACKGROUND_RATIO * self.patches.max_border_distance
        if not (is_new or foreground.has_other_objects()):
            return None
        interior = foreground.compute_interior()
        if interior is not None and foreground.is_complete(MISSING_PATCH_TOLERANCE):
            return interior, False
        is_busy = is_new and match.border_distance > BUSY_BORDER_TOLERANCE * threshold
        interior = foreground.compute_interior(OBSCURED_OBJECT_TOLERANCE) if is_busy else None
        return None if interior is None else (interior, True)


def _find_regions(deviations: Floats, min_deviation: float, image: ImageSource) -> list[PixelBox]:
    """Return the boxes of the deviating patches in the image's pixels, strongest first."""
    if compute_anomaly_score(deviations) < min_deviation:
        return []
    windows = average_windows(deviations)
    is_marked = (windows >= max(min_deviation, 0.6 * float(windows.max()))).astype(np.uint8)
    count, components, stats, _ = cv2.connectedComponentsWithStats(is_marked)
    scale = np.array(decode_image(image, 32).info["full_size"]) / deviations.shape[::-1]
    labels = sorted(range(1, count), key=lambda label: -windows[components == label].max())
    corners = [(stats[label, :2], stats[label, :2] + stats[label, 2:4] + 1) for label in labels]
    return [tuple((scale * pair).round().astype(int).ravel().tolist()) for pair in corners]
