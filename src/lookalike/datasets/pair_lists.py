"""Drawing balanced pairs from classes, and writing them as lists."""

import csv
import os
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Indices
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import StrPath, validate_parent_directory, write_atomically
from lookalike.core.parallel import SkipLog, map_images
from lookalike.core.progress import track_progress
from lookalike.datasets.dataset import Dataset
from lookalike.datasets.sources import DataSource, load_dataset
from lookalike.datasets.splits import split_holdout
from lookalike.images import (
    ImageSource,
    Region,
    compute_content_hash,
    decode_image,
    get_source_name,
)
from lookalike.scoring import Pairs


def sample_pairs(data: Dataset, rng: np.random.Generator) -> Pairs:
    """Give each genuine image in a class of two or more a same and then a different partner.

    The different one is a fake of its own product, where there are any.
    """
    if data.fake is None:
        return _sample_class_pairs(data.labels, rng)
    genuine, fakes = np.flatnonzero(~data.fake), np.flatnonzero(data.fake)
    pairs = _sample_class_pairs(data.labels[genuine], rng).reindex(genuine)
    fakes = fakes[np.argsort(data.labels[fakes], kind="stable")]
    products = data.labels[pairs.first]
    start = np.searchsorted(data.labels[fakes], products)
    end = np.searchsorted(data.labels[fakes], products, side="right")
    has_fake = ~pairs.same & (end > start)
    pairs.second[has_fake] = fakes[rng.integers(start[has_fake], end[has_fake])]
    return pairs


def _sample_class_pairs(labels: Indices, rng: np.random.Generator) -> Pairs:
    order = np.argsort(labels, kind="stable")
    start = np.searchsorted(labels[order], labels[order])
    size = np.bincount(labels)[labels[order]]
    positions = np.flatnonzero(size > 1)
    start, size = start[positions], size[positions]
    genuine = start + (positions - start + rng.integers(1, size)) % size
    impostor = (start + size + rng.integers((len(labels) - size).clip(1))) % len(labels)
    partners = np.column_stack([genuine, impostor]).ravel()
    grades = np.tile(np.array([1, 0], np.float32), len(positions))
    return Pairs(order[positions].repeat(2), order[partners], grades)


def write_pairs(data: DataSource, out: StrPath, seed: int = 0) -> dict[str, int]:
    """Write `train.csv`, `val.csv` and `test.csv`, which share no image; count their pairs.

    Images that are not files are saved in `out`, so that the lists can name them.

    Args:
        data: Images with classes, as for `train`.
        out: A new or empty directory.
        seed: The same seed gives the same lists.
    """
    output_directory, rng = Path(out).resolve(), np.random.default_rng(seed)
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise SettingError(f"{out} already exists. Give `out` a new or empty directory.")
    validate_parent_directory(output_directory)
    dataset = load_dataset(data)
    if dataset.pairs is not None:
        raise DataError(f"{dataset.name} is already a pair list. Give images with classes.")
    counts = {}
    with write_atomically(output_directory) as temporary_path:
        temporary_path.mkdir()
        for name, part in _split_three_ways(_deduplicate_images(dataset), rng).items():
            cells = [
                _format_image_cells(image, f"{name}-{index}", temporary_path)
                for index, image in enumerate(part.images)
            ]
            pairs = _drop_repeated_pairs(sample_pairs(part, rng))
            has_boxes = any(box for _, box in cells)
            with (temporary_path / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(["a", "b", "same", *["box_a", "box_b"] * has_boxes])
                for a, b, same in zip(pairs.first, pairs.second, pairs.same, strict=True):
                    paths, boxes = zip(cells[a], cells[b], strict=True)
                    writer.writerow([*paths, int(same), *boxes * has_boxes])
            counts[name] = len(pairs)
    return counts


def _deduplicate_images(data: Dataset) -> Dataset:
    def decode_and_hash(image: ImageSource) -> bytes:
        decode_image(image, min_side=32)
        return compute_content_hash(image)

    results = map_images(decode_and_hash, data.images, SkipLog())
    hashes = dict(track_progress(results, len(data), "Reading"))
    return data.take(np.fromiter(hashes, np.int64)).deduplicate(list(hashes.values()))[0]


def _split_three_ways(data: Dataset, rng: np.random.Generator) -> dict[str, Dataset]:
    parts = {
        name: data.select_part(name) for name in ("train", "val", "test") if name in data.parts
    }
    parts.setdefault("train", data.take(np.flatnonzero(data.parts == "")))
    for name, fraction in (("test", 0.15), ("val", 0.18)):
        if name not in parts and (split := split_holdout(parts["train"], rng, fraction)):
            parts[name] = parts["train"].take(split.held_out)
            parts["train"] = parts["train"].take(split.train)
    if len(parts) < 3 or not all(part.has_both_pair_types() for part in parts.values()):
        raise DataError(
            f"{data.name} is too small for three lists. "
            "Give 6 classes of 2 images, or 2 classes of 6."
        )
    return {name: parts[name] for name in ("train", "val", "test")}


def _drop_repeated_pairs(pairs: Pairs) -> Pairs:
    """Drop pairs that were drawn from both ends, keeping equal numbers of same and different."""
    _, first_indices = np.unique(
        np.sort([pairs.first, pairs.second], axis=0), axis=1, return_index=True
    )
    same, different = (
        first_indices[pairs.same[first_indices]],
        first_indices[~pairs.same[first_indices]],
    )
    count = min(len(same), len(different))
    balanced = [indices[np.arange(count) * len(indices) // count] for indices in (same, different)]
    return pairs[np.sort(np.concatenate(balanced))]


def _format_image_cells(image: ImageSource, stem: str, output_directory: Path) -> tuple[str, str]:
    """Return a path and a box. The path starts with a dot: no spreadsheet reads it as a formula."""
    if not isinstance(image, str | os.PathLike | Region):
        decode_image(image).save(output_directory / f"{stem}.png")
        return f"./{stem}.png", ""
    path = Path(
        os.path.relpath(Path(get_source_name(image)).resolve(), output_directory)
    ).as_posix()
    return path, " ".join(map(str, image.box)) if isinstance(image, Region) else ""
