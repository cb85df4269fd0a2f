"""Images held as arrays: IDX files, `.npz` files, NumPy arrays and PyTorch datasets."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.exceptions import DataError
from lookalike.datasets.dataset import Dataset, ImageSubset, concatenate_datasets

MAX_ARRAY_BYTES = 4 * 2**30
IDX_NAME = re.compile(r"idx\d|ubyte", re.IGNORECASE)
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
NPZ_KEYS = {"images": "labels", "x": "y", "data": "target"}


def load_arrays(images: Any, labels: Any, name: str = "arrays") -> Dataset:
    """Pair any indexable images with their labels, plain or one-hot.

    `images` is (count, height, width), with or without channels, or a sequence of images. `labels`
    is (count,), (count, 1) or (count, classes).
    """
    labels = np.asarray(labels)
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    if len(shape := getattr(images, "shape", (0, 0, 0))) not in (3, 4) and _is_numeric(images):
        raise DataError(f"{name} has images of shape {shape}. Reshape to (count, height, width).")
    if labels.ndim != 1 or len(labels) != len(images) or not len(labels):
        raise DataError(f"{name} has {len(images)} images and {labels.size} labels. Give one each.")
    return Dataset.from_labels(name, ImageSubset(images, np.arange(len(labels))), labels)


def _is_numeric(images: Any) -> bool:
    return getattr(images.dtype, "kind", "f") in "biuf"


def load_torch_dataset(dataset: Any) -> Dataset:
    """Wrap a map-style dataset of (image, label) items. Its images stay where they are."""
    name = type(dataset).__name__
    labels = []
    for index in range(len(dataset)):
        item = dataset[index]
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise DataError(f"Item {index} of the {name} is not an (image, label) pair.")
        labels.append(np.asarray(item[1]))
    return load_arrays(dataset, labels, name)


def read_npz(path: Path) -> Dataset:
    """Read `images` and `labels`, `x` and `y`, or Keras's `x_train`, `y_train`, `x_test`..."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            arrays = {key.lower(): file[key] for key in file}
    # zipfile reports an unknown version, compression or encryption as a RuntimeError.
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise DataError(f"{path} cannot be read ({error}). Save it with numpy.savez.") from None
    datasets = {
        part: load_arrays(arrays[pattern % images], arrays[pattern % labels], str(path))
        for images, labels in NPZ_KEYS.items()
        for part in ("", "train", "val", "test")
        for pattern in ([f"%s_{part}", f"{part}_%s"] if part else ["%s"])
        if pattern % images in arrays and pattern % labels in arrays
    }
    if not datasets:
        raise DataError(f"{path} holds {sorted(arrays)}. Name its arrays 'images' and 'labels'.")
    return concatenate_datasets(str(path), {"": datasets[""]} if "" in datasets else datasets)


def read_idx_directory(directory: Path) -> Dataset | None:
    """Read a directory laid out as MNIST is, or return None if it has no IDX images."""
    files = [
        path
        for path in sorted(directory.glob("[!.]*"))
        if IDX_NAME.search(path.name) and "images" in path.name and path.is_file()
    ]
    if len(files) < 2:
        return read_idx(files[0]) if files else None
    paths_by_part = {"train" if "train" in path.name else "test": path for path in files}
    return concatenate_datasets(
        str(directory), {part: read_idx(path) for part, path in paths_by_part.items()}
    )


def read_idx(path: Path) -> Dataset:
    """Read an IDX images file and the labels file beside it."""
    stem = path.name.removesuffix(".gz").replace("images", "labels").replace("idx3", "idx1")
    images = _read_idx_array(path)
    if images.ndim < 3:
        raise DataError(f"{path} holds no images. Give the images file; its labels are found.")
    for labels in (path.with_name(stem), path.with_name(f"{stem}.gz")):
        if labels != path and labels.is_file():
            return load_arrays(images, _read_idx_array(labels), str(path))
    raise DataError(f"{path} has no labels. Put {stem} or {stem}.gz beside it.")


def _read_idx_array(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        is_zipped = file.read(2) == b"\x1f\x8b"  # Browsers unzip a download and keep its name.
    try:
        with gzip.open(path) if is_zipped else path.open("rb") as file:
            magic, type_code, rank = struct.unpack(">HBB", file.read(4))
            if magic or type_code not in IDX_TYPES:
                raise ValueError("its header is not IDX")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), IDX_TYPES[type_code]
            size = math.prod(shape) * np.dtype(dtype).itemsize
            _check_size(path, size)
            content = bytearray()
            while len(content) <= size and (block := file.read(2**20)):
                content += block
            if len(content) != size or not size:
                raise ValueError(f"its length does not fit its shape {shape}")
            return np.frombuffer(content, dtype).reshape(shape)
    except (struct.error, ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is not a whole IDX file ({error}). Fetch it again.") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        limit = MAX_ARRAY_BYTES // 2**30
        raise DataError(f"{path} unpacks to more than {limit} GB. Save its images in directories.")
