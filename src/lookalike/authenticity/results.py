"""What a check returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lookalike.core.arrays import PixelBox, Vectors
from lookalike.core.display import Displayable
from lookalike.images import ImageSource
from lookalike.models import Model

CheckVerdict = Literal["consistent", "suspect", "unsure"]


@dataclass(frozen=True)
class Check:
    image: str
    deviation: float  # higher is more suspect; the threshold is 1
    nearest: str  # the reference that it is most like
    verdict: CheckVerdict
    reason: str
    sha256: str
    nearest_sha256: str
    label: str | None = None  # the product; None if it shows none of the references' products
    regions: list[PixelBox] = field(default_factory=list)  # in its own pixels, strongest first
    metadata: dict[str, str] = field(default_factory=dict)  # the other cells of its table row


@dataclass(frozen=True)
class AlignedPair:
    """Two JPEGs of one size, in which each point of the print has the same position."""

    reference: bytes
    suspect: bytes
    regions: list[PixelBox]


@dataclass(frozen=True)
class Reference:
    source: ImageSource
    name: str
    sha256: str
    label: str


@dataclass(frozen=True)
class Judgement:
    """What one method concludes about one suspect."""

    verdict: CheckVerdict
    reason: str
    deviation: float
    nearest: Reference
    is_identified: bool = True
    regions: list[PixelBox] = field(default_factory=list)
    patch_deviations: Vectors | None = None  # (rows, columns), where these gave the verdict
    aligned_pair: AlignedPair | None = None


@dataclass(frozen=True)
class Finding:
    """A check with what a report needs to draw it."""

    check: Check
    image: ImageSource
    judgement: Judgement


@dataclass(frozen=True)
class ReferenceTest:
    """How a group of references, of one product and face, was used and what it can detect."""

    label: str
    references: list[str]
    method: Literal["print", "patches", "vectors", "known fakes"]
    description: str
    consistent_below: float | None  # None if these references can pass nothing
    smallest_caught: float | None = None  # a planted alteration, as a fraction of the area


@dataclass(frozen=True)
class Case(Sequence[Check], Displayable):
    """The checks, in the order of the suspects, and the inputs that they used."""

    findings: list[Finding] = field(repr=False)
    references: dict[str, str]  # the name of each that was used, by SHA-256
    model: Model
    fingerprints: dict[str, str]  # of the networks that were used, by role
    tests: list[ReferenceTest]  # of the groups that suspects were judged against
    skipped: list[str]  # unreadable files and odd references

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        selected = self.findings[index]
        return (
            [finding.check for finding in selected]
            if isinstance(selected, list)
            else selected.check
        )
