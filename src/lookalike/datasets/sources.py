"""Selecting the reader for a data source."""

import os
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import DataError, SettingError
from lookalike.datasets import arrays, tables
from lookalike.datasets.dataset import Dataset
from lookalike.datasets.directories import read_directory
from lookalike.datasets.fakes import mark_fakes
from lookalike.images import IMAGE_SUFFIXES, find_images

# A path, a Dataset, (images, labels), or a PyTorch dataset of (image, label) items.
DataSource = Any


def load_dataset(source: DataSource, same_label: int | None = None) -> Dataset:
    """Read a data set. `same_label` is the value that means same in a bare 0/1 pair list."""
    if same_label not in (None, 0, 1):
        raise SettingError(f"`same_label` is {same_label}. It must be 0 or 1.")
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        return mark_fakes(_read_path(Path(source), same_label))
    if isinstance(source, tuple) and len(source) == 2:
        return mark_fakes(arrays.load_arrays(*source))
    if hasattr(source, "__getitem__") and hasattr(source, "__len__"):
        return arrays.load_torch_dataset(source)
    raise DataError("Give a path, (images, labels), or a dataset of (image, label) items.")


def _read_path(path: Path, same_label: int | None) -> Dataset:
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        if any(image.parent != path for image in find_images(path)):
            return read_directory(path)
        if (path / "train.csv").exists():
            return tables.read_split_pairs(path, same_label)
        return arrays.read_idx_directory(path) or read_directory(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.read_npz(path)
    if suffix in IMAGE_SUFFIXES or suffix in (".zip", ".tar", ".tgz"):
        raise DataError(f"{path} is one file. Give a directory with one directory for each class.")
    if suffix == ".gz" or (suffix != ".csv" and arrays.IDX_NAME.search(path.name)):
        return arrays.read_idx(path)
    return tables.read_table(path, same_label)
