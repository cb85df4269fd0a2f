"""Checking printed goods: find which reference a suspect shows, and where the two differ."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lookalike.authenticity.print_references import PrintReference, has_same_design
from lookalike.authenticity.results import AlignedPair, CheckVerdict, Judgement, ReferenceTest
from lookalike.images import encode_thumbnail
from lookalike.matching.homography import Alignment, find_correspondences
from lookalike.matching.prints import (
    CHANGED_ABOVE,
    MIN_SEEN_FRACTION,
    UNCHANGED_BELOW,
    PrintComparison,
    PrintImage,
    is_near_centre,
    locate_print,
    measure_canvas_box,
)
from lookalike.matching.sensitivity import TEST_FRACTIONS, is_sharp_enough

MAX_ALIGNED_COUNT = 10  # references; the others have fewer votes
MAX_VARIANT_COUNT = 3  # Sister products align with each other, so several are compared.
MAX_MERGED_COUNT = 3
VOTING_QUERY_COUNT, VOTING_REFERENCE_COUNT = 700, 300  # of the strongest keypoints
NOT_FOUND_DEVIATION = 1.0
OFF_CENTRE = (
    "The print was found only beside the middle of the photo, so it may be a neighbour's. "
    "Photograph the article in the middle."
)

type Candidate = tuple[PrintReference, Alignment]


class PrintChecker:
    """Threads may share one. It takes the references of all products."""

    def __init__(self, references: Sequence[PrintReference]) -> None:
        self.references = references

    def judge(self, suspect: PrintImage) -> tuple[Judgement, PrintReference] | None:
        """Return None if the suspect shows no reference."""
        best, is_mirrored = self._compare_variants(suspect), False
        if not (best and has_same_design(best[1])):
            other = self._compare_variants(suspect.mirrored)
            if other and (not best or _rate_fit(other[1]) > _rate_fit(best[1])):
                best, is_mirrored = other, True
        if not best:
            return None
        reference, comparison, count = best
        verdict, reason = _decide_verdict(comparison, reference, count, is_mirrored)
        points = comparison.query_points[comparison.is_object] / suspect.pixels.shape[1::-1]
        if verdict == "consistent" and not is_near_centre(points):
            verdict, reason = "unsure", OFF_CENTRE
        regions, canvas = comparison.find_regions(), comparison.registration
        first, second = (
            encode_thumbnail(Image.fromarray(pixels), max(pixels.shape))
            for pixels in (canvas.reference, canvas.query)
        )
        return Judgement(
            verdict,
            reason,
            convert_to_deviation(comparison.score),
            reference.reference,
            regions=[suspect.measure_box(comparison.query_points[r], is_mirrored) for r in regions],
            aligned_pair=AlignedPair(first, second, list(map(measure_canvas_box, regions))),
        ), reference

    def _compare_variants(
        self, suspect: PrintImage
    ) -> tuple[PrintReference, PrintComparison, int] | None:
        """Return the best reference, the comparison, and how many references that rests on."""
        by_variant: dict[int, list[Candidate]] = {}
        for candidate in self._align(suspect):
            by_variant.setdefault(id(candidate[0].variant), []).append(candidate)
        results = []
        for candidates in list(by_variant.values())[:MAX_VARIANT_COUNT]:
            compared = [
                (reference, comparison)
                for reference, alignment in candidates[:MAX_MERGED_COUNT]
                if (comparison := reference.compare(suspect, alignment))
            ]
            if compared:
                (reference, first), *others = compared
                merged = first.merge([comparison for _, comparison in others])
                results.append((reference, merged, len(compared)))
                if merged.score < UNCHANGED_BELOW and merged.seen_fraction >= MIN_SEEN_FRACTION:
                    break
        return max(results, key=lambda result: _rate_fit(result[1]), default=None)

    def _align(self, suspect: PrintImage) -> list[Candidate]:
        """Return the references that are found in the suspect, those with most inliers first."""
        references = self.references
        if len(references) > MAX_ALIGNED_COUNT:
            strongest = suspect.keypoints.take_strongest(VOTING_QUERY_COUNT)

            def count_votes(reference: PrintReference) -> int:
                keypoints = reference.image.keypoints.take_strongest(VOTING_REFERENCE_COUNT)
                return len(np.unique(find_correspondences(strongest, keypoints)[1]))

            references = sorted(references, key=count_votes, reverse=True)[:MAX_ALIGNED_COUNT]
        aligned = [(r, a) for r in references if (a := locate_print(suspect, r.image))]
        return sorted(aligned, key=lambda candidate: -len(candidate[1].inliers))


def convert_to_deviation(score: float) -> float:
    return float(np.logaddexp(0, score) / np.logaddexp(0, CHANGED_ABOVE))


def describe_print_test(reference: PrintReference) -> ReferenceTest:
    smallest = reference.smallest_caught
    held_out = "another reference" if reference.variant[1:] else "a blurred copy of the reference"
    outcome = (
        f"from {100 * smallest:g}% of the object's area were caught"
        if smallest
        else f"of {TEST_FRACTIONS[-1]:.0%} of the object's area were missed, so nothing can pass"
    )
    return ReferenceTest(
        reference.reference.label,
        [member.reference.name for member in reference.variant],
        "print",
        f"The print is aligned and compared. Alterations planted in {held_out} {outcome}.",
        convert_to_deviation(UNCHANGED_BELOW) if smallest else None,
        smallest,
    )


def _rate_fit(comparison: PrintComparison) -> float:
    """A sister product agrees over most of its area too, so any difference weighs heavily."""
    return comparison.agreeing_fraction - 0.1 * max(comparison.score, UNCHANGED_BELOW)


def _decide_verdict(
    comparison: PrintComparison, reference: PrintReference, count: int, is_mirrored: bool
) -> tuple[CheckVerdict, str]:
    basis = "the reference" if count == 1 else f"{count} references"
    extent = (
        f"The print was laid on {basis}{' in mirror image' * is_mirrored}; "
        f"{1 - comparison.seen_fraction:.0%} of it was hidden"
    )
    extent += " or varies between the references." if reference.is_variation_known else "."
    if comparison.extent_is_inferred:
        extent += " What lies around it in the reference was taken for background."
    if comparison.score > CHANGED_ABOVE >= reference.exclude_variable(comparison).score:
        advice = "If that is a serial number or a date, give at least 4 references."
        return "unsure", f"It differs only where the references differ from each other. {advice}"
    if comparison.score > CHANGED_ABOVE:
        region_count = len(comparison.find_regions())
        return "suspect", f"It differs in {region_count} region{'s' * (region_count > 1)}. {extent}"
    if comparison.seen_fraction < MIN_SEEN_FRACTION:
        advice = "Photograph the whole face, without fingers or glare on it."
        return "unsure", f"Too little of it is seen. {extent} {advice}"
    if comparison.score > UNCHANGED_BELOW:
        advice = "Photograph the marked region again, sharp and without glare."
        return (
            "unsure",
            f"It shows a difference that light or a finger could cause. {extent} {advice}",
        )
    if not (smallest := reference.smallest_caught):
        advice = "Give a larger, sharper reference that has print on it."
        return "unsure", f"The reference has too little detail to show an alteration. {advice}"
    if not is_sharp_enough(comparison, smallest):
        advice = "Photograph it again, nearer and in focus."
        return "unsure", f"It is too blurred or small to show an alteration. {extent} {advice}"
    if is_mirrored:
        advice = "If the camera mirrored the photo, flip it and check again."
        return "unsure", f"It agrees only as a mirror image. {extent} {advice}"
    return "consistent", f"No difference was found. {extent} That is no proof of origin."
