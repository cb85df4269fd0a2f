"""Following a table from one export to the next, and finding its delisted items."""

import json
import os
from collections.abc import Collection, Sequence

from lookalike.core.exceptions import DataError, GalleryError
from lookalike.datasets import Catalogue
from lookalike.gallery.entries import Entry
from lookalike.gallery.storage import Repository, StoredItem

# More than this fraction of the products, if that is over the count, may be a truncated export.
MAX_REMOVED_FRACTION, MAX_UNCONFIRMED_REMOVALS = 0.2, 5


class TrackedTable:
    """Its feeds are the earlier tables that it continues. An export's file name often changes."""

    def __init__(
        self, repository: Repository, catalogue: Catalogue, entries: Sequence[Entry], is_whole: bool
    ) -> None:
        """`is_whole` says that the table lists all its products, as for `sync`."""
        self._is_whole = is_whole
        self._repository, self._catalogue = repository, catalogue
        self._path = os.fsencode(catalogue.path.resolve())
        self._headings = json.dumps(catalogue.headings)
        self._paths = {entry.path for entry in entries}
        self._products = {entry.label or entry.path for entry in entries}
        feeds = repository.feeds.list_feeds()
        self._feed_ids = [
            id for id, path, _ in feeds if path == self._path or self._shares_images(id)
        ]
        if is_whole and not self._feed_ids:  # Every URL changes when a shop moves its images.
            similar = (id for id, _, headings in feeds if headings == self._headings)
            self._feed_ids = list(filter(self._shares_labels, similar))[:1]

    def require_complete(self, unpublished_labels: Collection[str | None]) -> None:
        """Refuse what looks like a truncated export, before anything is changed."""
        path, advice = (
            self._catalogue.path,
            "Nothing was changed. If that is intended, set `force`.",
        )
        if self._catalogue.is_cut_off:
            raise DataError(f"{path} ends in the middle of a row, as if it were cut off. {advice}")
        stored = [(label or path, path) for _, label, path in self._list_items()]
        renamed = {product for product, path in stored if path in self._paths}
        products = {product for product, _ in stored}
        gone_count = len(products - self._products - renamed - set(unpublished_labels))
        limit = max(MAX_REMOVED_FRACTION * len(products), MAX_UNCONFIRMED_REMOVALS)
        if gone_count > min(limit, len(products) / 2):
            raise GalleryError(
                f"{path} lacks {gone_count} of its {len(products)} products, as if it were cut "
                f"off. {advice}"
            )

    def list_unlisted_items(self) -> list[StoredItem]:
        """Return the feed's items whose file or URL the table no longer names."""
        ids = [id for id, _, path in self._list_items() if path not in self._paths]
        return self._repository.find_by_ids(ids)

    def find_delisted_items(
        self, listed_ids: Collection[int], failed: Collection[Entry]
    ) -> list[StoredItem]:
        """A product with an image that cannot be read keeps its old ones."""
        labels, paths = {entry.label for entry in failed}, {entry.path for entry in failed}
        return self._repository.find_by_ids(
            id
            for id, label, path in self._list_items()
            if id not in listed_ids and path not in paths and not (label and label in labels)
        )

    def record(self, ids: Collection[int]) -> None:
        feeds, feed_id = self._repository.feeds, next(iter(self._feed_ids), None)
        if self._is_whole or feed_id is None:
            feed_id = feeds.write_feed(feed_id, self._path, self._headings)
            feeds.merge_feeds(self._feed_ids[1:], feed_id)
            self._feed_ids = [feed_id]
        feeds.assign_items(ids, feed_id)

    def _list_items(self) -> list[tuple[int, str | None, bytes]]:
        return [item for id in self._feed_ids for item in self._repository.feeds.iterate_items(id)]

    def _shares_images(self, feed_id: int) -> bool:
        """Labels alone would not show it: a table of the user's own photos shares them too."""
        items = self._repository.feeds.iterate_items(feed_id)
        return _overlap({path for _, _, path in items}, self._paths)

    def _shares_labels(self, feed_id: int) -> bool:
        items = self._repository.feeds.iterate_items(feed_id)
        return _overlap({label for _, label, _ in items}, self._products)


def _overlap(first: set[object], second: Collection[object]) -> bool:
    return 2 * len(first.intersection(second)) > min(len(first), len(second))
