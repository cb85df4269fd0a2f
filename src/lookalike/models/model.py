"""A model in use: embedding and comparing images."""

import functools
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lookalike.core.arrays import Indices, Pixels, Vectors
from lookalike.core.display import Displayable
from lookalike.core.exceptions import DataError, ImageError, SettingError
from lookalike.core.extras import require_extra
from lookalike.core.parallel import ErrorHandler, SkipLog, map_images, raise_error
from lookalike.core.progress import track_progress
from lookalike.images import (
    Images,
    ImageSource,
    Region,
    expand_sources,
    get_source_name,
)
from lookalike.images.sources import HASH_PREFIX_BYTES
from lookalike.models.comparison import (
    Comparison,
)
from lookalike.models.derivation import InverseProjection
from lookalike.models.embeddings import Embeddings
from lookalike.models.encoder import Encoder
from lookalike.models.manifest import TRAINING_HASHES_FILE
from lookalike.models.pair_comparer import PairComparer
from lookalike.models.registry import BUILT_IN_MODELS, BuiltInModel, find_by_fingerprint
from lookalike.models.text_encoder import TextEncoder
from lookalike.models.views import warn_about_multiple_faces
from lookalike.scoring.bounds import SearchBounds

if TYPE_CHECKING:
    from lookalike.models.face_quality import FaceAssessor

log = logging.getLogger(__name__)


class Model(Encoder, Displayable):
    """A Siamese network with its preprocessing and calibration. Open one with `load`."""

    def __init__(
        self,
        directory: Path,
        device: str = "auto",
        thread_count: int | None = None,
        alias: str | None = None,
    ) -> None:
        super().__init__(directory, device, thread_count)
        self.alias = alias  # the built-in or hub name, if the directory is in a cache

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def name(self) -> str:
        """The argument with which `load` opens it again."""
        return self.alias or str(self.directory)

    @property
    def unrelated_distance(self) -> float:
        """The distance with a similarity of 0. Before calibration, that of a right angle."""
        return self.manifest.calibration.unrelated if self.manifest.calibration else 1.0

    @functools.cached_property
    def _ranking_model(self) -> BuiltInModel | None:
        """The built-in model whose words, verification and bounds apply."""
        if (base := self.manifest.base) and base.ranks_hits:
            return BUILT_IN_MODELS[base.name]
        return find_by_fingerprint(self.fingerprint)

    @functools.cached_property
    def inverse_projection(self) -> InverseProjection | None:
        """It is set if a gallery ranks this model's hits by the vectors of its base."""
        base = self.manifest.base
        return InverseProjection(self.directory) if base and base.ranks_hits else None

    def convert_for_ranking(self, vectors: Vectors) -> Vectors:
        """Return the vectors to which `search_bounds` and the text tower apply."""
        inverse = self.inverse_projection
        return inverse.restore_vectors(vectors) if inverse else vectors

    @property
    def has_text_tower(self) -> bool:
        return bool(self._ranking_model and self._ranking_model.text)

    @property
    def verifies_hits(self) -> bool:
        return bool(self._ranking_model and self._ranking_model.verifies_hits)

    @functools.cached_property
    def search_bounds(self) -> SearchBounds | None:
        if (built_in := self._ranking_model) and built_in.bounds_path.exists():
            return SearchBounds.model_validate_json(built_in.bounds_path.read_bytes())
        return None

    def embed_text(self, texts: str | Sequence[str]) -> Vectors:
        """Return (count, dimensions) vectors that are comparable with those of images.

        Args:
            texts: One text, or several. The first 63 tokens of each are read.
        """
        vectors = self.text_encoder.encode([texts] if isinstance(texts, str) else texts)
        inverse = self.inverse_projection
        return inverse.project_direction(vectors) if inverse else vectors

    @functools.cached_property
    def text_encoder(self) -> TextEncoder:
        """Its vectors are comparable with those of `convert_for_ranking`."""
        if not (built_in := self._ranking_model) or not built_in.text:
            raise SettingError(
                f"The model {self.name} has no text tower, so it cannot read words. siglip2 can; "
                "'lookalike gallery upgrade' moves a gallery to it."
            )
        return TextEncoder(built_in)

    def embed(self, images: Images) -> Embeddings:
        """Embed images. Unreadable ones are skipped and logged, unless only one is given.

        Args:
            images: A path, directory, bytes, PIL image or RGB array, or an iterable of these.
        """
        sources = expand_sources(images, self.preprocess.grey)
        skipped = SkipLog(len(sources))
        indices, vectors = self.embed_indexed(sources, skipped)
        if sources and not len(indices):
            raise DataError(f"None of the {len(sources)} images can be read. {skipped.messages[0]}")
        paths = [get_source_name(sources[index]) for index in indices]
        return Embeddings(paths, vectors, skipped.messages)

    def compare(self, a: ImageSource, b: ImageSource) -> Comparison:
        """Say whether two images show the same thing.

        Args:
            a: A path, bytes, a PIL image or an RGB array.
            b: Another.
        """
        return PairComparer(self, [a, b], raise_error).compare(0, 1)

    def compare_pairs(self, pairs: Iterable[tuple[ImageSource, ImageSource]]) -> list[Comparison]:
        """Compare in order, embedding each image once. Unreadable pairs are skipped and logged.

        Args:
            pairs: The images of each pair, as for `compare`.
        """
        pairs = list(pairs)
        images = {_get_identity(image): image for pair in pairs for image in pair}
        positions, errors = {key: i for i, key in enumerate(images)}, dict[int, ImageError]()
        comparer, readable = PairComparer(self, list(images.values()), errors.__setitem__), []
        for number, pair in enumerate(pairs, 1):
            first, second = (positions[_get_identity(image)] for image in pair)
            if error := errors.get(first) or errors.get(second):
                log.warning("Skipped pair %d: %s", number, error)
            else:
                readable.append((first, second))
        if pairs and not readable:
            raise DataError("None of the pairs can be read. Check their paths.")
        results = map_images(lambda pair: comparer.compare(*pair), readable)
        return [result for _, result in track_progress(results, len(readable), "Comparing")]

    @functools.cached_property
    def face_assessor(self) -> FaceAssessor:
        from lookalike.models.face_quality import FaceAssessor, add_controls, crop_sample_face

        vectors = self.get_runtime().run(add_controls(crop_sample_face(self.preprocess)))["vectors"]
        return FaceAssessor(self.manifest.distance, self.unrelated_distance, vectors)

    def to_torch(self, backbone: Any = None) -> Any:
        """Return a `torch.nn.Module` from (count, height, width, channels) uint8 pixels to vectors.

        Args:
            backbone: For a model that was trained with your own module, an instance of that.
        """
        require_extra("train", "to_torch")
        from lookalike.models.gpu import load_network

        return load_network(self.directory, self.manifest, backbone).eval()

    def describe(self) -> dict[str, Any]:
        """Return the manifest as JSON values, with the precision that is served here."""
        fields = self.manifest.model_dump(mode="json", exclude={"files"})
        return {"precision": self.get_runtime().precision, **fields}

    def stream_vectors(
        self, images: Sequence[ImageSource], on_error: ErrorHandler = raise_error
    ) -> Iterator[tuple[int, Vectors]]:
        """Yield the index and (dimensions,) vector of each readable image, in order."""

        def prepare(image: ImageSource) -> tuple[Pixels, int]:
            (crop,) = self.preprocess.extract_crops(image)
            return crop.pixels[None], crop.face_count

        group_photos = []
        for index, outputs, face_count in self.stream(prepare, images, on_error):
            if face_count > 1:
                group_photos.append(get_source_name(images[index]))
            yield index, outputs["vectors"][0]
        warn_about_multiple_faces(group_photos)

    def embed_indexed(
        self, images: Sequence[ImageSource], on_error: ErrorHandler = raise_error
    ) -> tuple[Indices, Vectors]:
        """Return the indices of the readable images, and their (count, dimensions) vectors."""
        indices: list[int] = []
        vectors = np.empty((len(images), self.manifest.dimensions), np.float32)
        for index, vector in self.stream_vectors(images, on_error):
            vectors[len(indices)] = vector
            indices.append(index)
        return np.array(indices, np.int64), vectors[: len(indices)]

    def validate_vectors(self, vectors: Vectors) -> Vectors:
        """Return a user's (count, dimensions) vectors at the length that the distance needs."""
        if vectors.shape[1:] != (self.manifest.dimensions,) or not np.isfinite(vectors).all():
            raise DataError(f"Each vector must be {self.manifest.dimensions} finite numbers.")
        if self.manifest.distance not in ("cosine", "correlation"):
            return vectors
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not lengths.all():
            raise DataError("A vector of zeros has no direction to compare. Leave it out.")
        lengths[np.abs(lengths - 1) < 1e-5] = 1  # The model's own vectors stay bit for bit.
        return (vectors / lengths).astype(np.float32, copy=False)

    def is_trained_on(self, hashes: Iterable[bytes]) -> list[bool]:
        """Say for each content hash whether the weights were trained on that image."""
        content = (self.directory / TRAINING_HASHES_FILE).read_bytes()
        prefixes = set(map(bytes, batched(content, HASH_PREFIX_BYTES, strict=True)))
        return [digest[:HASH_PREFIX_BYTES] in prefixes for digest in hashes]


def _get_identity(image: ImageSource) -> Hashable:
    if isinstance(image, str | os.PathLike):
        return os.fspath(image)
    return image if isinstance(image, Region) else id(image)
