"""Gathering the evidence on pairs among some images, each of which is embedded once."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lookalike.core.arrays import Pixels, Vectors
from lookalike.core.display import is_notebook
from lookalike.core.parallel import ErrorHandler, map_images
from lookalike.images import Crop, ImageSource, compute_content_hash, get_source_name
from lookalike.models.comparison import (
    MAX_COPY_DISTANCE,
    Comparison,
    Decision,
    adjust_similarity,
    decide_from_bound,
    decide_from_calibration,
    decide_from_prints,
    decode_print,
)
from lookalike.models.views import stack_views, warn_about_multiple_faces
from lookalike.scoring import compute_paired_distances, compute_similarity

if TYPE_CHECKING:
    from lookalike.matching.prints import PrintImage
    from lookalike.models.face_quality import FaceQuality
    from lookalike.models.model import Model

PRINT_CACHE_SIZE = 64  # images


class PairComparer:
    """Threads may share one."""

    def __init__(self, model: Model, images: Sequence[ImageSource], on_error: ErrorHandler) -> None:
        self._model, self._images = model, images
        self._vectors: dict[int, Vectors] = {}
        self._qualities: dict[int, FaceQuality] = {}
        self._decode = functools.lru_cache(PRINT_CACHE_SIZE)(lambda i: decode_print(images[i]))

        def prepare(image: ImageSource) -> tuple[Pixels, Crop]:
            crops = model.preprocess.extract_crops(image)
            return stack_views(crops), crops[0]

        group_photos = []
        for index, outputs, crop in model.stream(prepare, images, on_error):
            self._vectors[index] = outputs["vectors"][0]
            if crop.face_count:
                self._qualities[index] = model.face_assessor.assess(
                    outputs["vectors"], crop.problem
                )
            group_photos += [get_source_name(images[index])] * (crop.face_count > 1)
        warn_about_multiple_faces(group_photos)

    def compare(self, first: int, second: int) -> Comparison:
        model, a, b = self._model, self._images[first], self._images[second]
        metric, calibration = model.manifest.distance, model.manifest.calibration
        distance = float(
            compute_paired_distances(self._vectors[first], self._vectors[second], metric)
        )
        similarity = compute_similarity(distance, model.unrelated_distance, metric)
        is_photo = model.preprocess.subject == "photo"
        decision: Decision
        if distance < MAX_COPY_DISTANCE and compute_content_hash(a) == compute_content_hash(b):
            decision = "same", "They are the same image."
        elif doubt := self._find_doubt_about_faces(first, second, distance):
            decision = "unsure", doubt
        elif calibration:
            decision = decide_from_calibration(distance, calibration)
        elif is_photo and (verified := decide_from_prints(*self._decode_pair(first, second))):
            decision, similarity = verified, adjust_similarity(similarity, verified[0])
        else:
            bounds = model.search_bounds if is_photo else None
            ranked = (model.convert_for_ranking(self._vectors[i]) for i in (first, second))
            ranked_distance = float(compute_paired_distances(next(ranked), next(ranked), metric))
            decision = decide_from_bound(ranked_distance, bounds.unknown_above if bounds else None)
        probability = float(calibration.compute_probability(distance)) if calibration else None
        names = get_source_name(a), get_source_name(b)
        comparison = Comparison(*names, distance, similarity, probability, *decision)
        return comparison.attach_images((a, b)) if is_notebook() else comparison

    def _decode_pair(self, first: int, second: int) -> list[PrintImage]:
        """A single pair uses two cores; many pairs already use them all."""
        if len(self._images) > 2:
            return [self._decode(first), self._decode(second)]
        return [image for _, image in map_images(self._decode, (first, second))]

    def _find_doubt_about_faces(self, first: int, second: int, distance: float) -> str:
        if not self._qualities:
            return ""
        from lookalike.models.face_quality import SHARED_DAMAGE, describe_poor_face

        for index, subject in ((first, "The first face"), (second, "The second face")):
            if self._qualities[index].problem:
                return describe_poor_face(self._qualities[index], subject)
        calibration, assessor = self._model.manifest.calibration, self._model.face_assessor
        penalty = sum(
            assessor.compute_penalty(self._qualities[own], self._vectors[other], distance) / 2
            for own, other in ((first, second), (second, first))
        )
        is_doubtful = calibration and distance < calibration.same_below <= distance + penalty
        return SHARED_DAMAGE if is_doubtful else ""
