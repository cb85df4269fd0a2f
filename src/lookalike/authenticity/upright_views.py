"""Encoding each image in the orientation of the first reference, if most references share it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from lookalike.authenticity.reference_cache import (
    encode_all_rotations,
    encode_references,
)
from lookalike.core.arrays import Floats, Pixels
from lookalike.images import ImageSource
from lookalike.matching.patches import PatchBank
from lookalike.models.patch_encoder import PatchEncoder

BATCH_SIZE = 32
MAX_ROTATED_FRACTION = 0.25  # of the references


@dataclass(frozen=True)
class UprightView:
    """Only quarter turns are undone, since another rotation would cut off the corners."""

    patches: Floats  # (rows, columns, dimensions)
    octant: int = 0  # the image's anticlockwise rotation, in steps of 45 degrees

    @property
    def quarter_turns(self) -> int:
        """The anticlockwise rotation from this view to the image."""
        return self.octant // 2

    @property
    def is_diagonal(self) -> bool:
        return self.octant % 2 == 1


class UprightEncoder:
    """If the references lie at any angle, no image is rotated."""

    def __init__(self, encoder: PatchEncoder, references: Sequence[ImageSource]) -> None:
        self._encoder = encoder
        self._probe = PatchBank(encode_all_rotations(encoder, references[0])[None])
        encoded = list(encode_references(encoder, references).values())
        views = list(map(self._find_octant, encoded))
        rotated_count = sum(view.octant > 0 for view in views)
        self.has_any_angle = rotated_count > MAX_ROTATED_FRACTION * len(references)
        if self.has_any_angle:
            views = list(map(UprightView, encoded))
        self.reference_views = self._undo_quarter_turns(references, views)

    def stream_views(self, sources: Sequence[ImageSource]) -> Iterator[UprightView]:
        """One stream holds every image, since the encoder chooses its device by their count."""
        create_view = UprightView if self.has_any_angle else self._find_octant
        encoded = zip(sources, self._encode_turned(sources, [0] * len(sources)), strict=True)
        # Encoding and matching each use every core, so they alternate.
        for batch in batched(encoded, BATCH_SIZE, strict=False):
            views = [create_view(patches) for _, patches in batch]
            yield from self._undo_quarter_turns([source for source, _ in batch], views)

    def _find_octant(self, patches: Floats) -> UprightView:
        return UprightView(patches, self._probe.find_rotation(patches))

    def _undo_quarter_turns(
        self, sources: Sequence[ImageSource], views: list[UprightView]
    ) -> list[UprightView]:
        turned = [index for index, view in enumerate(views) if view.quarter_turns]
        corrected = self._encode_turned(
            [sources[index] for index in turned], [views[index].quarter_turns for index in turned]
        )
        for index, patches in zip(turned, corrected, strict=True):
            views[index] = UprightView(patches, views[index].octant)
        return views

    def _encode_turned(
        self, sources: Sequence[ImageSource], quarter_turns: list[int]
    ) -> Iterator[Floats]:
        def prepare(index: int) -> tuple[Pixels, None]:
            pixels = self._encoder.preprocess(sources[index])
            return np.rot90(pixels, -quarter_turns[index])[None], None

        results = self._encoder.stream(prepare, range(len(sources)))
        return (outputs["patches"][0] for _, outputs, _ in results)
