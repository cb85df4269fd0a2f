"""Choosing the items that a search considers."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from lookalike.core.arrays import Indices, Vectors, is_among
from lookalike.gallery.neighbours import NeighbourFinder
from lookalike.gallery.results import Hit, Item
from lookalike.gallery.storage import Repository, Settings

SHORTLIST_SIZE, MAX_ITEMS_PER_LABEL = 96, 3
MIN_CROSS_STYLE_COUNT = 24


def get_identity(item: Item) -> str | int:
    """An item without a label stands for a thing of its own."""
    return item.label or item.id


def index_labels(items: Sequence[Item]) -> Indices:
    indices: dict[str | int, int] = {}
    return np.array([indices.setdefault(get_identity(item), len(indices)) for item in items])


def select_hits(hits: Iterable[Hit], k: int, by_item: bool) -> list[Hit]:
    """Keep the first `k` items, or the first item of each of the first `k` labels."""
    best: dict[str | int, Hit] = {}
    for hit in hits:
        best.setdefault(hit.id if by_item else get_identity(hit), hit)
    return list(best.values())[:k]


class ShortlistFinder:
    """Call its methods in the transaction of their `settings`. Hits have no similarity yet."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self.neighbours = repository, NeighbourFinder(repository)
        self._ids_by_style: tuple[Hashable, dict[bool, Indices]] = None, {}

    def find_nearest(
        self, query: Vectors, k: int, settings: Settings, allowed_ids: Indices | None, by_item: bool
    ) -> list[Hit]:
        """Widen the search until it has `k` labels, or there are no more items."""
        count = k if by_item else 4 * k
        while True:
            count = min(count, settings.item_count)
            neighbours = self._find_items(query, count, settings, allowed_ids)
            hits = select_hits(neighbours, k, by_item)
            if len(hits) >= k or len(neighbours) < count or count == settings.item_count:
                return hits
            count *= 4

    def find_candidates(
        self,
        query: Vectors,
        is_studio: bool,
        k: int,
        settings: Settings,
        allowed_ids: Indices | None,
        by_item: bool,
    ) -> list[Hit]:
        """Return the items to re-rank, in the order of their ids."""
        nearest = self._find_items(query, 2 * SHORTLIST_SIZE, settings, allowed_ids)
        items = _limit_labels(nearest)[:SHORTLIST_SIZE]
        if len(select_hits(items, max(k, 2), False)) < max(k, 2):
            # The verdict needs a second label, even if only one hit is asked for.
            nearest = self.find_nearest(query, 2, settings, allowed_ids, False)
            nearest += self.find_nearest(query, k, settings, allowed_ids, by_item)
            items += nearest
        elif by_item:
            items += nearest[:k]
        # Photos are nearer to a photo than any studio picture is, and would fill the shortlist.
        other_ids = self._list_ids_by_style(not is_studio, settings)
        if allowed_ids is not None:
            other_ids = other_ids[is_among(other_ids, allowed_ids)]
        listed_count = np.isin([item.id for item in items], other_ids).sum()
        if listed_count < min(MIN_CROSS_STYLE_COUNT, len(other_ids)):
            others = self._find_items(query, 2 * MIN_CROSS_STYLE_COUNT, settings, other_ids)
            items += _limit_labels(others)
        return [item for _, item in sorted({item.id: item for item in items}.items())]

    def _find_items(
        self, query: Vectors, count: int, settings: Settings, allowed_ids: Indices | None
    ) -> list[Hit]:
        count = min(count, settings.item_count)
        ids, distances = self.neighbours.find(query, count, settings, allowed_ids)
        items = {item.id: item for item in self._repository.get_items(ids)}
        return [
            Hit(**vars(items[id]), distance=distance, similarity=0)
            for id, distance in zip(ids.tolist(), distances.tolist(), strict=True)
        ]

    def _list_ids_by_style(self, is_studio: bool, settings: Settings) -> Indices:
        version, ids = self._ids_by_style
        if version != (current := (settings.fingerprint, settings.change_count)):
            ids = {style: self._repository.features.list_ids(style) for style in (False, True)}
            self._ids_by_style = current, ids
        return ids[is_studio]


def _limit_labels(neighbours: Iterable[Hit]) -> list[Hit]:
    counts, items = Counter[str | int](), []
    for item in neighbours:
        counts[get_identity(item)] += 1
        if counts[get_identity(item)] <= MAX_ITEMS_PER_LABEL:
            items.append(item)
    return items
