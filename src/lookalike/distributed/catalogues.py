"""Embedding the images of a table, with its columns."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from lookalike.core.exceptions import DataError, ImageError
from lookalike.core.parallel import SkipLog
from lookalike.core.progress import track_progress
from lookalike.datasets import Catalogue
from lookalike.images import ImageSource, Url, get_source_name
from lookalike.images.downloads import PREFETCH_COUNT, Downloader, Validators
from lookalike.models import Embeddings, Model


def embed_catalogue(model: Model, catalogue: Catalogue, allow_private: bool) -> Embeddings:
    """Return one vector for each image of each listing."""
    rows = [(image, listing) for listing in catalogue.listings for image in listing.images]
    skipped, names, listings, blocks = SkipLog(), [], [], []
    with Downloader(allow_private) as downloader:
        fetched = _fetch_images([image for image, _ in rows], downloader, skipped)
        for batch in batched(
            track_progress(fetched, len(rows), "Embedding"), PREFETCH_COUNT, strict=False
        ):
            indices, vectors = model.embed_indexed([source for _, source in batch], skipped)
            names += [get_source_name(batch[index][1]) for index in indices]
            listings += [rows[batch[index][0]][1] for index in indices]
            blocks.append(vectors)
    if not names:
        raise DataError(f"None of the {len(rows)} images can be read. {skipped.messages[0]}")
    columns = {key: [listing.metadata.get(key) for listing in listings] for key in catalogue.keys}
    columns["label"] = [listing.label for listing in listings]
    kept = {key: values for key, values in columns.items() if any(v is not None for v in values)}
    return Embeddings(names, np.concatenate(blocks), skipped.messages, kept)


def _fetch_images(
    images: Sequence[ImageSource | Url], downloader: Downloader, skipped: SkipLog
) -> Iterator[tuple[int, ImageSource]]:
    downloads = downloader.stream((url, Validators()) for url in images if isinstance(url, Url))
    for index, image in enumerate(images):
        if not isinstance(image, Url):
            yield index, image
        elif isinstance(outcome := next(downloads), ImageError):
            skipped(index, outcome)
        elif outcome.content is not None:
            yield index, outcome.content
