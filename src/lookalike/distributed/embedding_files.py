"""Embedding images into one file or, on Ray, into a resumable directory of shards."""

import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Pixels, Vectors
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.extras import require_extra
from lookalike.core.files import StrPath, escape_surrogates, validate_output_file, write_file
from lookalike.core.parallel import SkipLog
from lookalike.datasets import Catalogue
from lookalike.datasets.tables import is_table
from lookalike.distributed.catalogues import embed_catalogue
from lookalike.distributed.ray_cluster import stream_encoded
from lookalike.images import Images, ImageSource, Preprocess, expand_sources
from lookalike.images.discovery import split_sources
from lookalike.models import Embeddings, Model, load
from lookalike.models.embeddings import EMBEDDING_SUFFIXES

log = logging.getLogger(__name__)

SHARD_SIZE = 4096  # vectors in a Parquet file; a restart repeats at most this many
FINGERPRINT_FILE = "_model"  # Parquet readers ignore names that start with an underscore.


@dataclass(frozen=True)
class EmbeddingOutput:
    out: str
    images: int
    dimensions: int
    skipped: list[str]  # why each unreadable image was left out


def write_embeddings(
    images: Images,
    out: StrPath,
    model: StrPath | Model = "general",
    *,
    columns: Mapping[str, str] | None = None,
    allow_private: bool = False,
    ray: str | None = None,
    device: str = "auto",
) -> EmbeddingOutput:
    """Embed images and save their vectors.

    Args:
        images: An image or a directory, or an iterable of these; with `ray`, only paths. Or one
            table or shop export, whose labels and other columns are saved too.
        out: A `.npz` or `.parquet` file. With `ray`, a directory of Parquet files, which a second
            call completes.
        model: A model, or what `load` takes.
        columns: As for `Gallery.add`.
        allow_private: As for `Gallery.add`.
        ray: The address of a Ray cluster to embed on, or "local".
        device: As for `load`.
    """
    model = load(model, device)
    images = split_sources(images, model.preprocess.grey)
    tables = [Path(source) for source in images if is_table(source)]
    if tables and (ray or len(images) > 1):
        raise SettingError("Give a table on its own, and without `ray`.")
    if ray:
        require_extra("ray", "`ray`")
        image_count, skipped = _write_shards(model, expand_sources(images), Path(out), ray)
    else:
        validate_output_file(out, EMBEDDING_SUFFIXES)
        embeddings = (
            embed_catalogue(model, Catalogue(tables[0], columns), allow_private)
            if tables
            else model.embed(images)
        )
        embeddings.save(out)
        image_count, skipped = len(embeddings.paths), embeddings.skipped
    return EmbeddingOutput(os.fspath(out), image_count, model.manifest.dimensions, skipped)


def _write_shards(
    model: Model, sources: list[ImageSource], directory: Path, ray: str
) -> tuple[int, list[str]]:
    finished = _read_finished_paths(directory, model)
    paths = [Path(os.path.abspath(str(source))) for source in sources]  # noqa: PTH100
    names = {path: escape_surrogates(str(path)) for path in paths}
    remaining = [path for path, name in names.items() if name not in finished]
    if finished:
        log.info("Resuming after %d vectors.", len(finished))
    skipped, shard = SkipLog(), dict[str, Vectors]()

    def flush_shard() -> None:
        filename = f"part-{hashlib.sha256(''.join(shard).encode()).hexdigest()[:16]}.parquet"
        Embeddings(list(shard), np.stack(list(shard.values())), []).save(directory / filename)
        finished.update(shard)
        shard.clear()

    try:
        for index, outputs, _ in stream_encoded(model, prepare_pixels, remaining, skipped, ray):
            shard[names[remaining[index]]] = outputs["vectors"][0]
            if len(shard) >= SHARD_SIZE:
                flush_shard()
    finally:
        if shard:
            flush_shard()
    lines = (f"{escape_surrogates(message)}\n" for message in skipped.messages)
    write_file(directory / "_skipped.txt", "".join(lines))
    if not finished:
        cause = "".join(skipped.messages[:1])
        raise DataError(f"None of the images can be read. Can Ray's workers see them? {cause}")
    return len(finished), skipped.messages


def _read_finished_paths(directory: Path, model: Model) -> set[str]:
    import pyarrow.parquet

    if directory.suffix == ".npz" or directory.is_file():
        raise SettingError(
            f"With `ray`, `out` is a directory of Parquet files. Replace {directory}."
        )
    fingerprint_path = directory / FINGERPRINT_FILE
    if not any(directory.glob("[!.]*")):
        write_file(fingerprint_path, model.fingerprint)
    if not fingerprint_path.is_file() or fingerprint_path.read_text() != model.fingerprint:
        raise SettingError(
            f"{directory} holds other files, or another model's. Choose another `out`."
        )
    tables = (
        pyarrow.parquet.read_table(shard, columns=["paths"])
        for shard in directory.glob("part-*.parquet")
    )
    return {path for table in tables for path in table["paths"].to_pylist()}


def prepare_pixels(preprocess: Preprocess, source: ImageSource) -> tuple[Pixels, None]:
    return preprocess(source)[None], None
