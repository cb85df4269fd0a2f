"""The features of references, encoded once and cached by content."""

import contextlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from PIL import Image

from lookalike.core.arrays import Floats, Pixels
from lookalike.core.cache import get_cache_directory
from lookalike.core.exceptions import ImageError
from lookalike.core.files import write_atomically
from lookalike.core.parallel import ErrorHandler, raise_error
from lookalike.images import ImageSource, compute_content_hash
from lookalike.models.encoder import Encoder

OCTANT_DEGREES = 45
MAX_MEMORY_BYTES = 256 * 2**20  # enough for 16 references in all rotations

_upload_cache: LRUCache[Path, np.ndarray] = LRUCache(MAX_MEMORY_BYTES, lambda array: array.nbytes)
_upload_lock = threading.Lock()


def encode_references(
    encoder: Encoder,
    sources: Sequence[ImageSource],
    angles: Sequence[int] | None = None,
    on_error: ErrorHandler = raise_error,
) -> dict[int, Floats]:
    """Return, by index, each image's output in float16, after a rotation by its one of `angles`.

    Those of files are cached on disk, and those of uploads only in memory.
    """
    angles = [angle % 360 for angle in angles or [0] * len(sources)]
    precision = encoder.get_runtime(len(sources)).precision.partition(":")[0].replace(" ", "-")
    cache_key_parts = 3, encoder.fingerprint[:24], encoder.preprocess.subject, precision
    directory = get_cache_directory() / "references" / "-".join(map(str, cache_key_parts))
    features, cache_paths = dict[int, np.ndarray](), dict[int, Path]()
    for index, source in enumerate(sources):
        if isinstance(source, str | os.PathLike | bytes):
            with contextlib.suppress(ImageError, OSError, ValueError, EOFError, KeyError):
                name = f"{compute_content_hash(source).hex()}-{angles[index]}.npy"
                cache_paths[index] = directory / name
                features[index] = _read_cached(source, cache_paths[index])
    missing = [index for index in range(len(sources)) if index not in features]

    def prepare(index: int) -> tuple[Pixels, int]:
        return rotate_pixels(encoder.preprocess(sources[index]), angles[index])[None], index

    for _, outputs, index in encoder.stream(prepare, missing, lambda i, e: on_error(missing[i], e)):
        features[index] = outputs[encoder.output_name][0].astype(np.float16)
        if index in cache_paths:
            _write_cached(sources[index], cache_paths[index], features[index])
    return dict(sorted(features.items()))


def encode_all_rotations(encoder: Encoder, source: ImageSource) -> Floats:
    """Return (octants, ...) outputs, anticlockwise from upright."""
    angles = range(0, 360, OCTANT_DEGREES)
    return np.stack(list(encode_references(encoder, [source] * len(angles), angles).values()))


def _read_cached(source: ImageSource, path: Path) -> np.ndarray:
    if not isinstance(source, bytes):
        return np.load(path)
    with _upload_lock:
        return _upload_cache[path]


def _write_cached(source: ImageSource, path: Path, features: np.ndarray) -> None:
    if isinstance(source, bytes):
        with _upload_lock:
            _upload_cache[path] = features
    else:
        with contextlib.suppress(OSError), write_atomically(path) as temporary_path:
            np.save(temporary_path, features)


def rotate_pixels(pixels: Pixels, degrees: float) -> Pixels:
    """Reflect the image into the corners, so that the rotation itself adds nothing new."""
    if not degrees % 90:
        return np.rot90(pixels, int(degrees // 90))
    margin = len(pixels) // 4
    padded = Image.fromarray(np.pad(pixels, ((margin,) * 2, (margin,) * 2, (0, 0)), "reflect"))
    rotated = np.asarray(padded.rotate(degrees, Image.Resampling.BICUBIC))
    return rotated[margin:-margin, margin:-margin]
