"""Sorting one product's references into groups, and choosing the method for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lookalike.authenticity.checkers import (
    MIN_REFERENCE_COUNT,
    OTHER_OBJECT_FRACTION,
    PatchChecker,
    VectorChecker,
)
from lookalike.authenticity.inputs import get_file_label
from lookalike.authenticity.print_references import (
    PrintReference,
    are_identical_prints,
    find_components,
    has_same_design,
    has_same_layout,
    has_same_print,
    link_references,
    mark_variable_regions,
)
from lookalike.authenticity.reference_cache import encode_references
from lookalike.authenticity.results import Reference
from lookalike.core.arrays import Floats, Vectors
from lookalike.core.parallel import SkipLog, map_images
from lookalike.images.ink import is_handwriting
from lookalike.models import Model
from lookalike.scoring import compute_distance_matrix
from lookalike.scoring.references import select_representatives

MAX_REFERENCE_COUNT = 32  # of a group; more add time and little else
MIN_DOMINANT_FRACTION = 0.6  # Beside groups that hold this many, a lone reference is a mistake.
MIN_DOMINANT_COUNT = 3
MAX_SETUP_FRACTION = 0.18  # of the distance of unrelated images, between photos of one set-up
HANDWRITING_SAMPLE_COUNT = 5
UNKNOWN_HANDWRITING = (
    "The references are handwriting, and this model cannot tell a forgery from a genuine hand. "
    "Train one on genuine and forged signatures, with the subject ink."
)


@dataclass
class ReferenceGroups:
    """The groups of all products."""

    model: Model
    skipped: SkipLog
    prints: list[PrintReference] = field(default_factory=list)
    odd_messages: list[str] = field(default_factory=list)
    checkers: list[VectorChecker] = field(default_factory=list)

    @property
    def references(self) -> list[Reference]:
        others = [reference for checker in self.checkers for reference in checker.references]
        return [member.reference for member in self.prints] + others

    def add_product(self, references: Sequence[Reference]) -> None:
        model = self.model
        if model.manifest.check or model.preprocess.subject != "photo":
            references, vectors = self._embed(references)
            is_untrained = model.preprocess.subject == "ink" and not model.manifest.training
            if references:
                obstacle = UNKNOWN_HANDWRITING * is_untrained
                self.checkers.append(VectorChecker(model, references, vectors, obstacle))
            return
        if len(references) > 1:
            references, vectors = self._embed(references)
        if (is_written := self._detect_handwriting(references)) is None:
            return
        if is_written:
            obstacle = UNKNOWN_HANDWRITING * (not model.manifest.training)
            self.checkers.append(VectorChecker(model, *self._embed(references), obstacle))
        elif len(references) == 1:  # One artwork needs no vector.
            self._add_variants([[PrintReference(references[0])]])
        else:
            self._add_photos(*self._select_representatives(references, vectors))

    def _detect_handwriting(self, references: Sequence[Reference]) -> bool | None:
        """Return None if none can be read."""
        sources = [reference.source for reference in references[:HANDWRITING_SAMPLE_COUNT]]
        votes = [vote for _, vote in map_images(is_handwriting, sources, self.skipped)]
        return 2 * sum(votes) > len(votes) if votes else None

    def _embed(self, references: Sequence[Reference]) -> tuple[list[Reference], Vectors]:
        sources = [reference.source for reference in references]
        encoded = encode_references(self.model, sources, on_error=self.skipped)
        vectors = np.array(list(encoded.values()), np.float32)
        vectors = self.model.validate_vectors(vectors) if encoded else vectors
        return [references[index] for index in encoded], vectors

    def _measure_distances(self, vectors: Vectors) -> Floats:
        return compute_distance_matrix(vectors, vectors, self.model.manifest.distance).clip(min=0)

    def _select_representatives(
        self, references: Sequence[Reference], vectors: Vectors
    ) -> tuple[list[PrintReference], Vectors]:
        """Return the most typical of each cluster first. Every cluster is represented."""
        distances = self._measure_distances(vectors)
        kept = [
            cluster[index]
            for cluster in self._cluster(distances)
            for index in select_representatives(
                distances[np.ix_(cluster, cluster)], MAX_REFERENCE_COUNT
            )
        ]
        return [PrintReference(references[index]) for index in kept], vectors[kept]

    def _cluster(self, distances: Floats) -> list[list[int]]:
        from scipy.sparse.csgraph import connected_components

        limit = OTHER_OBJECT_FRACTION * self.model.unrelated_distance
        count, labels = connected_components(distances < limit)
        return [np.flatnonzero(labels == label).tolist() for label in range(count)]

    def _add_photos(self, members: list[PrintReference], vectors: Vectors) -> None:
        distances = self._measure_distances(vectors)
        # In one set-up even biscuits align, so there only identical prints are taken for prints.
        is_one_setup = len(members) >= MIN_REFERENCE_COUNT and (
            np.median(distances) < MAX_SETUP_FRACTION * self.model.unrelated_distance
        )
        if is_one_setup and not are_identical_prints(members, distances):
            checker_count, message_count = len(self.checkers), len(self.odd_messages)
            self._add_groups(members, vectors, [])
            if all(checker.is_sensitive for checker in self.checkers[checker_count:]):
                return
            if not (designs := _find_designs(members, distances)):
                return
            del self.checkers[checker_count:], self.odd_messages[message_count:]
            self.prints = [member for member in self.prints if member not in members]
            self._add_groups(members, vectors, designs)
        else:
            self._add_groups(members, vectors, _find_designs(members, distances))

    def _add_groups(
        self, members: list[PrintReference], vectors: Vectors, designs: list[list[PrintReference]]
    ) -> None:
        distances, printed = self._measure_distances(vectors), [m for d in designs for m in d]
        rest = [index for index, member in enumerate(members) if member not in printed]
        lone: list[PrintReference] = []
        for cluster in self._cluster(distances[np.ix_(rest, rest)]) if rest else []:
            indices = [rest[index] for index in cluster]
            is_added = not printed and self._add_patch_group(
                [members[index].reference for index in indices], vectors[indices]
            )
            lone += [] if is_added else [members[index] for index in indices]
        grouped_count = len(members) - len(lone)
        if _is_dominant(grouped_count, len(members)):
            self._leave_out([member.reference for member in lone], "matches no other reference")
            lone = []
        for member in lone if not grouped_count and len(lone) > 1 else []:  # a set of artworks
            member.reference = _label_by_file(member.reference, members)
        self._add_variants([[member] for member in lone])
        for design in designs:
            self._add_layout(design)

    def _add_patch_group(self, references: list[Reference], vectors: Vectors) -> bool:
        if len(references) < MIN_REFERENCE_COUNT:
            return False
        checker = PatchChecker(self.model, references, vectors)
        odd_indices = checker.patches.odd_indices
        if len(odd_indices) and len(references) > MIN_REFERENCE_COUNT + 1:
            self._leave_out([references[i] for i in odd_indices], "differs from the others")
            kept = np.delete(np.arange(len(references)), odd_indices)
            checker = PatchChecker(self.model, [references[i] for i in kept], vectors[kept])
        self.checkers.append(checker)
        return not checker.obstacle  # Otherwise each may still serve as the artwork of a print.

    def _add_layout(self, members: list[PrintReference]) -> None:
        """References of one layout are one print, several variants, or vary in a few regions."""
        variants = find_components(members, has_same_print)
        lone = [variant[0] for variant in variants if len(variant) == 1]
        self._add_variants([variant for variant in variants if len(variant) > 1])
        if _is_dominant(len(members) - len(lone), len(members)):
            self._leave_out([member.reference for member in lone], "differs from the others")
            return
        for design in find_components(lone, has_same_design):
            mark_variable_regions(design, is_known := len(design) >= MIN_REFERENCE_COUNT)
            self._add_variants([design] if is_known else [[member] for member in design])

    def _add_variants(self, variants: list[list[PrintReference]]) -> None:
        for variant in variants:
            for member in variant:
                member.variant = variant
            self.prints += variant

    def _leave_out(self, references: Sequence[Reference], problem: str) -> None:
        for reference in references:
            self.odd_messages.append(f"The reference {reference.name} {problem}, and was left out.")


def _find_designs(members: list[PrintReference], distances: Floats) -> list[list[PrintReference]]:
    """If few references align, what aligns is a backdrop, or one piece photographed twice."""
    list(map_images(lambda member: member.image, members))
    link_references(members, distances)
    designs = [group for group in find_components(members, has_same_layout) if len(group) > 1]
    return designs if 2 * sum(map(len, designs)) >= len(members) else []


def _is_dominant(count: int, total: int) -> bool:
    return count >= max(MIN_DOMINANT_FRACTION * total, MIN_DOMINANT_COUNT)


def _label_by_file(reference: Reference, members: Sequence[PrintReference]) -> Reference:
    is_shared = sum(member.reference.label == reference.label for member in members) > 1
    return replace(reference, label=get_file_label(reference.name)) if is_shared else reference
