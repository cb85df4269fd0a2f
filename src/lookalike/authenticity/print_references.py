"""Laying references on each other: where the object is, which agree, and what varies."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from lookalike.authenticity.results import Reference
from lookalike.core.arrays import Floats, Mask
from lookalike.core.parallel import map_images
from lookalike.matching.homography import Alignment
from lookalike.matching.prints import (
    CHANGED_ABOVE,
    NO_EVIDENCE,
    UNCHANGED_BELOW,
    PrintComparison,
    PrintImage,
    compare_prints,
    infer_extent,
    locate_print,
)
from lookalike.matching.sensitivity import find_smallest_caught, simulate_photo
from lookalike.models.comparison import decode_print

# Of each reference: those that are aligned with it, that show its extent, and that are compared
NEAR_CANDIDATE_COUNT, FAR_CANDIDATE_COUNT, EXTENT_VIEW_COUNT, PARTNER_COUNT = 5, 6, 3, 3
MAX_MIRRORED_COUNT = 10  # Mirroring costs new keypoints, and many references need it less.
# Fractions of what two references both show, and agree on:
MIN_SAME_LAYOUT_FRACTION, MIN_SAME_DESIGN_FRACTION = 0.6, 0.9
PROBE_COUNT = 4
CLEARLY_UNCHANGED_BELOW = UNCHANGED_BELOW - 1.5

type View = tuple[PrintReference, PrintImage, Alignment]  # The image may be mirrored.


@dataclass(eq=False)
class PrintReference:
    reference: Reference
    # The other references that were laid on this one, and what that showed
    partners: dict[PrintReference, PrintComparison] = field(default_factory=dict)
    variable: Mask | None = None  # where it differs from all its partners, as in a serial number
    is_variation_known: bool = False  # whether enough references vary there to excuse it
    variant: list[PrintReference] = field(default_factory=list)  # those with the same print

    @functools.cached_property
    def image(self) -> PrintImage:
        return decode_print(self.reference.source)

    def compare(self, query: PrintImage, alignment: Alignment) -> PrintComparison | None:
        comparison = compare_prints(query, self.image, alignment)
        return (
            self.exclude_variable(comparison)
            if comparison and self.is_variation_known
            else comparison
        )

    def exclude_variable(self, comparison: PrintComparison) -> PrintComparison:
        if self.variable is None:
            return comparison
        cells = comparison.move_to_cells(self.variable)
        changed = np.where(cells, NO_EVIDENCE, comparison.changed)
        return replace(comparison, changed=changed, is_seen=comparison.is_seen & ~cells)

    @property
    def smallest_caught(self) -> float | None:
        """The smallest planted alteration that is noticed in another image of this print."""
        results = (member._own_smallest_caught for member in self.variant[:PARTNER_COUNT])
        return min(filter(None, results), default=None)

    @functools.cached_property
    def _own_smallest_caught(self) -> float | None:
        held_out = [c for partner, c in self.partners.items() if partner in self.variant]
        if held_out:
            return find_smallest_caught(self.exclude_variable(min(held_out, key=_get_score)))
        identity = Alignment(np.eye(3), self.image.keypoints.geometry[:, :2])
        comparison = self.compare(self.image, identity)
        return find_smallest_caught(simulate_photo(comparison)) if comparison else None


def link_references(references: Sequence[PrintReference], distances: Floats) -> None:
    """Fill in each one's partners and extent. `distances` are those of their vectors."""

    def align_views(index: int, others: Iterable[PrintReference]) -> list[View]:
        image = references[index].image
        views = [(o, o.image, a) for o in others if (a := locate_print(o.image, image))]
        return sorted(views, key=_count_inliers, reverse=True)

    def align_candidates(index: int) -> list[View]:
        order = [references[i] for i in np.argsort(distances[index]) if i != index]
        near, far = order[:NEAR_CANDIDATE_COUNT], order[NEAR_CANDIDATE_COUNT:]
        views = align_views(index, near + far[:: len(far) // FAR_CANDIDATE_COUNT + 1])
        if len(references) <= MAX_MIRRORED_COUNT and len(views) < NEAR_CANDIDATE_COUNT:
            for other in near:
                if alignment := locate_print(other.image.mirrored, references[index].image):
                    views.append((other, other.image.mirrored, alignment))
        return sorted(views, key=_count_inliers, reverse=True)

    def find_extent(index: int) -> Mask | None:
        """The least similar photos have other scenes, so they agree only on the object."""
        image, views = references[index].image, candidates[index]
        strong = [view for view in views if 4 * _count_inliers(view) > _count_inliers(views[0])]
        strong = strong if len(strong) >= EXTENT_VIEW_COUNT else views[:EXTENT_VIEW_COUNT]
        strong.sort(key=lambda view: -distances[index, references.index(view[0])])
        selected = [view[1:] for view in strong[:EXTENT_VIEW_COUNT]]
        return infer_extent(selected, image) if image.extent is None else None

    def compare_partner(reference: PrintReference, view: View) -> None:
        comparison = compare_prints(view[1], reference.image, view[2])
        if comparison and has_same_layout(comparison):
            reference.partners.setdefault(view[0], comparison)

    def find_partner(index: int) -> None:
        reference = references[index]
        if reference.image.is_in_scene:  # The first alignments may have been of the scene.
            others = (view[0] for view in candidates[index])
            candidates[index] = align_views(index, others) or candidates[index]
        for view in candidates[index][:PARTNER_COUNT]:
            compare_partner(reference, view)
            if any(c.score < UNCHANGED_BELOW for c in reference.partners.values()):
                break

    def join_variant(variant: list[PrintReference]) -> None:
        """Each has so far met only its best partners, which leaves one print in several parts."""
        links = [
            (member, view)
            for member in variant
            for view in candidates[references.index(member)]
            if view[0] not in variant and view[0] not in member.partners
        ]
        for member, view in sorted(links, key=lambda link: -_count_inliers(link[1]))[
            :PARTNER_COUNT
        ]:
            compare_partner(member, view)

    indices = range(len(references))
    candidates = [views for _, views in map_images(align_candidates, indices)]
    for index, extent in list(map_images(find_extent, indices)):
        if extent is not None:
            references[index].image.set_extent_in_scene(extent)
    list(map_images(find_partner, indices))
    list(map_images(join_variant, find_components(references, has_same_print)))


def are_identical_prints(references: Sequence[PrintReference], distances: Floats) -> bool:
    """Test a few: pieces of a printed thing agree in every detail, unlike biscuits or screws."""

    def compare_with_typical_partner(index: int) -> bool:
        # The nearest may be another photo of the same piece.
        partner = references[np.argsort(distances[index])[len(references) // 3]]
        reference, image = references[index].image, partner.image
        alignment = locate_print(image, reference)
        comparison = compare_prints(image, reference, alignment) if alignment else None
        return comparison is not None and comparison.score < CLEARLY_UNCHANGED_BELOW

    results = map_images(compare_with_typical_partner, range(PROBE_COUNT))
    return sum(is_identical for _, is_identical in results) >= PROBE_COUNT - 1


def find_components(
    references: Sequence[PrintReference], is_linked: Callable[[PrintComparison], bool]
) -> list[list[PrintReference]]:
    groups = {reference: [reference] for reference in references}
    for reference in references:
        for partner, comparison in reference.partners.items():
            if partner in groups and partner not in groups[reference] and is_linked(comparison):
                merged = groups[reference] + groups[partner]
                groups.update(dict.fromkeys(merged, merged))
    return list({id(group): group for group in groups.values()}.values())


def mark_variable_regions(references: Sequence[PrintReference], is_known: bool) -> None:
    """Where a reference differs from all its partners, no suspect can be expected to agree."""
    for reference in references:
        shape, masks = reference.image.pixels.shape, []
        reference.is_variation_known = is_known
        for comparison in filter(has_same_design, reference.partners.values()):
            cells = (comparison.evidence > UNCHANGED_BELOW).astype(np.uint8)
            widened = cv2.dilate(cells, np.ones((7, 7))) > 0
            masks.append(comparison.move_to_reference(widened, shape))
        reference.variable = np.logical_and.reduce(masks) if masks else None


def has_same_layout(comparison: PrintComparison) -> bool:
    return comparison.agreeing_fraction >= MIN_SAME_LAYOUT_FRACTION * comparison.seen_fraction


def has_same_design(comparison: PrintComparison) -> bool:
    return comparison.agreeing_fraction >= MIN_SAME_DESIGN_FRACTION * comparison.seen_fraction


def has_same_print(comparison: PrintComparison) -> bool:
    return comparison.score <= CHANGED_ABOVE


def _count_inliers(view: View) -> int:
    return len(view[2].inliers)


def _get_score(comparison: PrintComparison) -> float:
    return comparison.score
