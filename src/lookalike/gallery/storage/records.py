"""The rows that the repository reads and writes."""

import json
import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.images import Region, Url
from lookalike.scoring import Distance


@dataclass(frozen=True)
class Settings:
    """The names are stored keys."""

    model: str
    model_nearby: str | None  # the model's directory, relative to the gallery
    fingerprint: str
    distance: Distance
    false_match: float
    last_id: int = 0
    # Running totals: counting a million rows would take longer than a search.
    removed: int = 0
    restored: int = 0
    relabelled: int = 0
    edited: int = 0  # changes of metadata
    wiped: int = 0  # the value of `removed` when the log was last emptied
    fitted_at: int | None = None  # the value of `change_count` when `thresholds` were fitted
    thresholds: dict[str, Any] | None = None
    query_thresholds: dict[str, Any] | None = None  # from the user's labelled queries
    index: dict[str, Any] | None = None
    next_fingerprint: str | None = None  # of an upgrade in progress

    @property
    def item_count(self) -> int:
        return self.last_id - self.removed + self.restored

    @property
    def change_count(self) -> int:
        return self.last_id + self.removed + self.restored + self.relabelled


@dataclass(frozen=True)
class StoredItem:
    id: int | None  # None until it is inserted
    label: str | None
    path: bytes | None  # File names need not be text. It may be a URL.
    box: str | None  # JSON
    metadata: str  # JSON
    hash: bytes | None
    stamp: str | None
    label_is_explicit: bool  # as opposed to the name of its directory

    @property
    def is_remote(self) -> bool:
        return self.path is not None and Url.is_url(os.fsdecode(self.path))

    @property
    def source(self) -> Path | Region | None:
        if self.path is None or self.is_remote:
            return None
        path = Path(os.fsdecode(self.path))
        return Region(path, tuple(json.loads(self.box))) if self.box else path


def fold_text(text: str) -> str:
    """Return one spelling for texts that differ only in case or in the encoding of accents."""
    return unicodedata.normalize("NFC", text.casefold())
