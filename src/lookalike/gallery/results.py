"""What a gallery returns."""

import os
import re
from dataclasses import dataclass
from typing import Any, Literal, Self

from lookalike.core.display import Displayable
from lookalike.images import Box

SearchVerdict = Literal["match", "unknown", "unsure", "uncalibrated"]
TITLE_KEYS = ("title", "producttitle", "productname", "name")


@dataclass(frozen=True)
class Item:
    id: int
    label: str | None
    path: str | None  # or its URL; None if it was added from memory
    metadata: dict[str, Any]

    @property
    def title(self) -> str | None:
        """The metadata's title or name, however its key is spelled."""
        values = {re.sub(r"[\W_]+", "", key).lower(): value for key, value in self.metadata.items()}
        titles = (values.get(key) for key in TITLE_KEYS)
        return next((title for title in titles if title and isinstance(title, str)), None)


@dataclass(frozen=True)
class Product(Item):
    """The first item of a label."""

    item_count: int


@dataclass(frozen=True)
class Hit(Item):
    distance: float
    similarity: float
    # Where a verified item is in the query, as fractions of the query's width and height.
    box: Box | None = None
    outline: tuple[tuple[float, ...], ...] | None = None  # a convex polygon, which may overhang


@dataclass(frozen=True)
class Search(Displayable):
    query: str
    verdict: SearchVerdict  # on the first hit
    hits: list[Hit]
    box: Box | None = None  # of the face that was searched
    faces: int = 0  # in the whole query
    reason: str = ""  # the evidence for the verdict
    is_text: bool = False  # whether `query` is the words that were searched for


@dataclass(frozen=True)
class QueryRates:
    """Fractions of labelled queries, each judged at thresholds fitted to other labels."""

    queries: int
    top_1: float  # This and the next three are of the queries whose label is in the gallery.
    right_match: float
    wrong_match: float
    stocked_unknown: float
    absent_match: float  # with each query's own label hidden


@dataclass(frozen=True)
class PlannedChange:
    action: str  # added, updated, moved or removed
    label: str | None
    path: str | None

    @classmethod
    def describe(cls, action: str, label: str | None, path: bytes | None) -> Self:
        return cls(action, label, os.fsdecode(path) if path else None)


@dataclass(frozen=True)
class Changes:
    added: int = 0
    updated: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    excluded: int = 0  # files that `sync` left out, because the user had removed them
    ids: tuple[int, ...] = ()  # of the added items
    skipped: tuple[str, ...] = ()  # why each unreadable image was left out
    unpublished: int = 0  # the draft and archived products of a table, which were left out
    planned: tuple[PlannedChange, ...] = ()  # what a dry run would do
    warnings: tuple[str, ...] = ()  # on images that were added, such as a poor face
