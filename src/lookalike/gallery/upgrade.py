"""Embedding every item again with another model, beside the vectors in use."""

from itertools import batched

import numpy as np

from lookalike.core.arrays import Pixels
from lookalike.core.exceptions import GalleryError, ImageError
from lookalike.core.parallel import SkipLog
from lookalike.gallery.binding import describe_binding
from lookalike.gallery.ingestion import COMMIT_BATCH_SIZE
from lookalike.gallery.pending import ImageData, prepare_image
from lookalike.gallery.storage import Repository
from lookalike.images import ImageSource, compute_content_hash, get_source_name
from lookalike.models import Model

DERIVED_SETTINGS = "next_fingerprint", "index", "thresholds", "query_thresholds", "fitted_at"


def upgrade_vectors(repository: Repository, model: Model) -> int:
    """Return how many items were embedded. The last step swaps the vectors and the binding."""
    with repository.transaction(write=True):
        if repository.read_settings().next_fingerprint != model.fingerprint:
            repository.discard_staged_vectors()
            repository.write_settings(next_fingerprint=model.fingerprint)

    def prepare(id: int) -> tuple[Pixels, ImageData]:
        try:
            source = load_item_source(repository, id)
            return prepare_image(model.preprocess, source, model.verifies_hits)
        except ImageError as error:
            raise ImageError(f"Item {id}: {error}") from None

    def require_no_other_upgrade() -> None:
        if repository.read_settings().next_fingerprint != model.fingerprint:
            raise GalleryError(f"Another upgrade of {repository.path} has taken over.")

    embedded_count = 0
    while True:  # Items may be added meanwhile.
        with repository.transaction(write=True):
            require_no_other_upgrade()
            if not len(ids := repository.list_ids_to_upgrade()):
                repository.commit_staged_vectors()
                if not model.verifies_hits:
                    repository.features.clear()
                derived = dict.fromkeys(DERIVED_SETTINGS)
                repository.write_settings(**describe_binding(model, repository.path), **derived)
                return embedded_count
        results = model.stream(prepare, ids.tolist(), SkipLog())
        for batch in batched(results, COMMIT_BATCH_SIZE, strict=False):
            with repository.transaction(write=True):
                require_no_other_upgrade()
                for index, outputs, data in batch:
                    repository.stage_vector(int(ids[index]), outputs["vectors"][0])
                    if data.features:
                        repository.features.write_features(int(ids[index]), data.features)
            embedded_count += len(batch)
        if failed_count := len(np.intersect1d(ids, repository.list_ids_to_upgrade())):
            raise GalleryError(
                f"{failed_count} items cannot be embedded again, so {repository.path} keeps its "
                "model. Restore, sync or remove them, and run the upgrade again."
            )


def load_item_source(repository: Repository, id: int) -> ImageSource:
    """Return the image that an item was made from."""
    for item in repository.find_by_ids([id]):
        if source := item.source:
            if compute_content_hash(source) != item.hash:
                raise ImageError(f"{get_source_name(source)} has changed since it was added.")
            return source
    if (original := repository.get_original(id)) is None:
        raise ImageError("It was added as a vector, with no image.")
    return original
