"""The methods of a gallery that only read it."""

import builtins
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.exceptions import SettingError
from lookalike.core.extras import require_extra
from lookalike.core.files import StrPath, validate_output_file, write_atomically
from lookalike.gallery.backup import back_up_gallery
from lookalike.gallery.binding import (
    describe_binding,
    is_bound_to,
    load_bound_model,
    require_binding,
)
from lookalike.gallery.entries import normalize_label
from lookalike.gallery.filters import Filter, FilterIndex
from lookalike.gallery.results import Changes, Item, Product, Search
from lookalike.gallery.search import Query, Searcher
from lookalike.gallery.similar import Neighbor, find_similar_products, write_neighbors
from lookalike.gallery.storage import Repository
from lookalike.gallery.storage.connection import get_log_paths
from lookalike.gallery.storage.records import fold_text
from lookalike.gallery.thresholds import ThresholdSummary, get_thresholds, summarize_thresholds
from lookalike.images import Images, ImageSource, expand_sources
from lookalike.models import Model, load
from lookalike.scoring.calibration import DEFAULT_FALSE_ACCEPT
from lookalike.scoring.open_set import SearchThresholds

if TYPE_CHECKING:  # It imports OpenCV, which most searches do not need.
    from lookalike.gallery.duplicates import ItemGroup

MAX_FIND_WORDS = 20


class GalleryReader:
    """The base of `Gallery`, which documents the arguments."""

    def __init__(
        self, path: StrPath, model: StrPath | Model | None = None, device: str = "auto"
    ) -> None:
        self.path, self._device = Path(path).resolve(), device
        self._required_model = self._model = None if model is None else load(model, device)
        if self._model and not self.path.exists():
            calibration = self._model.manifest.calibration
            rate = calibration.false_accept if calibration else DEFAULT_FALSE_ACCEPT
            Repository.create(
                self.path, **describe_binding(self._model, self.path), false_match=rate
            )
        self._repository = Repository(self.path)
        self._searcher, self._filters = Searcher(self._repository), FilterIndex(self._repository)
        if self._model:
            require_binding(self._repository.read_settings(), self._model, self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._repository.read_settings().item_count

    def close(self) -> None:
        """Release the file, which then holds the whole gallery."""
        self._repository.close()

    @property
    def model(self) -> Model:
        settings = self._repository.read_settings()
        if self._required_model:
            require_binding(settings, self._required_model, self.path)
        if self._model is None or not is_bound_to(settings, self._model):
            self._model = load_bound_model(settings, self.path, self._device)
        return self._model

    @property
    def thresholds(self) -> SearchThresholds | None:
        """The distances behind the verdicts, or None if there is nothing to calibrate on."""
        return get_thresholds(self._repository, self._repository.read_settings(), self.model)

    def list(
        self,
        *,
        label: str | None = None,
        text: str = "",
        where: Filter | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> builtins.list[Item]:
        """Return items in the order of their ids.

        Args:
            label: Only those with this label, or with none if it is empty.
            text: Only those that have each of these words in their label, title or metadata.
            where: As for `search`.
            after: Only those with a higher id.
            limit: At most this many.
        """
        label = None if label is None else normalize_label(label) or ""
        words, ids = _split_find_words(text), self._filters.select_ids(where)
        if ids is not None:
            ids = ids[ids > after][: None if label is not None or words else limit]
        return self._repository.list_items(label, after, limit, words, ids)

    def list_products(
        self,
        *,
        text: str = "",
        where: Filter | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Product]:
        """Return one item for each label, in the order of the labels. Items without one lead.

        Args:
            text: As for `list`.
            where: As for `search`.
            after: Only those with a later label.
            limit: At most this many.
        """
        repository, ids = self._repository, self._filters.select_ids(where)
        with repository.transaction():
            counts = dict(repository.fields.list_labels(after, limit, _split_find_words(text), ids))
            items = {item.id: item for item in repository.get_items(counts)}
        return [Product(**vars(items[id]), item_count=count) for id, count in counts.items()]

    def describe_thresholds(self) -> ThresholdSummary:
        """Say what the verdicts of a search rest on."""
        return summarize_thresholds(self._repository, self.model)

    def thumbnail(self, id: int) -> bytes | None:
        """Return a small JPEG of the item with this `id`, if it exists and came with an image."""
        return self._repository.get_thumbnail(id)

    def search(
        self, image: ImageSource, k: int = 5, *, where: Filter | None = None, by_item: bool = False
    ) -> Search:
        """Find the nearest labels, each with its best item.

        Args:
            image: A path, bytes, a PIL image or an RGB array.
            k: The number of hits.
            where: Conditions on the metadata or "label": texts such as "price<=5", or a dictionary
                such as {"colour": ["red", "blue"], "price<=": 5}, where a list means any of them.
            by_item: Rank items instead of labels.
        """
        return self.search_many([image], k, where=where, by_item=by_item)[0]

    def search_many(
        self,
        images: Images,
        k: int = 5,
        *,
        where: Filter | None = None,
        by_item: bool = False,
        all_faces: bool = False,
    ) -> builtins.list[Search]:
        """As `search`, for each image. Unreadable ones are skipped and logged.

        Args:
            images: An image or a directory, or an iterable of these.
            all_faces: Search each face of each image, not only the most prominent.
        """
        model, allowed_ids = self.model, self._filters.select_ids(where)
        sources = expand_sources(images, model.preprocess.grey)
        return self._searcher.search_images(model, sources, k, allowed_ids, by_item, all_faces)

    def search_vector(
        self, vector: ArrayLike, k: int = 5, *, where: Filter | None = None, by_item: bool = False
    ) -> Search:
        """As `search`, for a `vector` of shape (dimensions,) from this gallery's model."""
        model, allowed_ids = self.model, self._filters.select_ids(where)
        (query,) = model.validate_vectors(np.asarray(vector, np.float32).reshape(1, -1))
        return self._searcher.search(model, Query(query), k, allowed_ids, by_item)[0]

    def search_text(
        self, text: str, k: int = 5, *, where: Filter | None = None, by_item: bool = False
    ) -> Search:
        """As `search`, for the words of `text`. The model needs a text tower."""
        model, allowed_ids = self.model, self._filters.select_ids(where)
        return self._searcher.search_text(model, text, k, allowed_ids, by_item)

    def search_like(
        self, label: str, k: int = 5, *, where: Filter | None = None, by_item: bool = False
    ) -> Search:
        """As `search`, for the products that look most like the one with this `label`."""
        allowed_ids = self._filters.select_ids(where)
        label = normalize_label(label) or ""
        return self._searcher.search_like(self.model, label, k, allowed_ids, by_item)

    def neighbors(self, k: int = 10, *, out: StrPath | None = None) -> builtins.list[Neighbor]:
        """Return the similar products of every label, nearest first.

        Args:
            k: The number for each label.
            out: A `.csv` file to write them to.
        """
        if k < 1:
            raise SettingError(f"`k` is {k}. Ask for at least 1 neighbor.")
        if out:
            validate_output_file(out, (".csv",), self.iterate_file_paths())
        repository = self._repository
        unrelated = self._searcher.get_unrelated_distance(self.model, repository.read_settings())
        neighbors = list(find_similar_products(repository, k, unrelated))
        if out:
            with (
                write_atomically(out) as path,
                path.open("w", encoding="utf-8", newline="") as file,
            ):
                write_neighbors(file, neighbors)
        return neighbors

    def duplicates(self) -> builtins.list[ItemGroup]:
        """Group the items that are one picture. Each group is a list of items, with a `kind`."""
        from lookalike.gallery.duplicates import find_item_duplicates

        return find_item_duplicates(self._repository)

    def publish(self, url: str, *, table: str = "lookalike_items") -> Changes:
        """Bring a PostgreSQL table in step with the gallery, in one transaction.

        Args:
            url: Such as postgresql://user@host/database. The server needs pgvector.
            table: Its name, after any schema and a dot. It is created if it is missing.
        """
        require_extra("postgres", "Publishing")
        from lookalike.gallery.publishing import publish_items

        return publish_items(self._repository, url, table, self.model.manifest.dimensions)

    def backup(self, out: StrPath, *, overwrite: bool = False) -> None:
        """Write a consistent copy as one file, while others search and add.

        Args:
            out: The file to write.
            overwrite: Replace a gallery at `out`, such as an earlier backup.
        """
        back_up_gallery(self._repository, out, overwrite, self.iterate_file_paths())

    def iterate_file_paths(self) -> Iterator[StrPath]:
        """Yield the gallery's own files and its items' originals, which no output may replace."""
        yield from (self.path, *get_log_paths(self.path))
        yield from self._repository.list_paths()


def _split_find_words(text: str) -> list[str]:
    return fold_text(normalize_label(text) or "").split()[:MAX_FIND_WORDS]
