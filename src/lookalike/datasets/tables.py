"""What the rows of a table mean: labelled images, pairs or triplets."""

import contextlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lookalike.core.exceptions import DataError
from lookalike.datasets.dataset import Dataset
from lookalike.datasets.directories import PART_NAMES
from lookalike.datasets.table_reader import Columns, Row, read_lines, read_rows
from lookalike.images import ImageSource, find_images
from lookalike.scoring import Pairs

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
PATH_HEADINGS = ("path", "image", "file", "filename", "filepath", "imagepath", "img")
LABELLED_COLUMNS: Columns = {
    "path": PATH_HEADINGS,
    "label": ("label", "class", "identity", "person", "name"),
}
PAIR_COLUMNS: Columns = {
    "a": ("a", "first", "left", *(f"{word}{end}" for word in PATH_HEADINGS for end in "1a")),
    "b": ("b", "second", "right", *(f"{word}{end}" for word in PATH_HEADINGS for end in "2b")),
}
TRIPLET_COLUMNS: Columns = {
    "anchor": ("anchor",),
    "positive": ("positive", "pos"),
    "negative": ("negative", "neg"),
}
FACESCRUB_COLUMNS: Columns = {"name": ("name",), "image_id": ("imageid",), "bbox": ("bbox",)}
OPTIONAL_COLUMNS: Columns = {
    "same": ("same", "issame"),
    "different": ("different", "isdifferent"),
    "similarity": ("similarity", "grade"),
    "target": ("label", "target", "y"),
    "split": ("split", "part"),
    "face_id": ("faceid",),
}
BOOLEAN_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

GradedPair = tuple[ImageSource, ImageSource, float, str]  # two images, their grade, and the part


def read_table(path: Path, same_label: int | None) -> Dataset:
    """Read a table of any supported layout."""
    if _is_lfw(path):
        return _build_pair_dataset(str(path), _read_lfw_pairs(path))
    rows = read_rows(
        path, [TRIPLET_COLUMNS, PAIR_COLUMNS, LABELLED_COLUMNS, FACESCRUB_COLUMNS], OPTIONAL_COLUMNS
    )
    roles = rows[0].cells
    if "path" in roles:
        images = [row.get_image("path") for row in rows]
        labels = [row.get_text("label") for row in rows]
        return Dataset.from_labels(str(path), images, labels, [_parse_part(row) for row in rows])
    if "image_id" in roles:
        return _read_facescrub(path, rows)
    return _build_pair_dataset(
        str(path), (pair for row in rows for pair in _parse_pairs(row, same_label))
    )


def read_split_pairs(directory: Path, same_label: int | None) -> Dataset:
    """Read the lists that `lookalike pairs` writes, as the parts of one data set."""
    graded_pairs = (
        (first, second, grade, part)
        for part in ("train", "val", "test")
        if (path := directory / f"{part}.csv").exists()
        for row in read_rows(path, [TRIPLET_COLUMNS, PAIR_COLUMNS], OPTIONAL_COLUMNS)
        for first, second, grade, _ in _parse_pairs(row, same_label)
    )
    return _build_pair_dataset(str(directory), graded_pairs)


def read_unlabelled_pairs(path: Path) -> list[tuple[ImageSource, ImageSource]]:
    """Read the columns `a` and `b`, or LFW's pairs, in the file's order."""
    if _is_lfw(path):
        return [(a, b) for a, b, _, _ in _read_lfw_pairs(path)]
    return [(row.get_image("a"), row.get_image("b")) for row in read_rows(path, [PAIR_COLUMNS], {})]


def is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in TABLE_SUFFIXES


def read_suspects(path: Path) -> list[tuple[ImageSource, dict[str, str]]]:
    """Return each row's image, and its other cells by heading."""
    rows = read_rows(path, [{"path": (*PATH_HEADINGS, "photo", "picture", "suspect")}], {})
    return [(row.get_image("path"), row.other_cells) for row in rows]


def _parse_part(row: Row) -> str:
    if "split" not in row.cells:
        return ""
    if (part := PART_NAMES.get(row.get_text("split").lower())) is None:
        raise row.make_error(f"the split '{row.cells['split']}' is not train, val or test.")
    return part


def _parse_pairs(row: Row, same_label: int | None) -> Iterator[GradedPair]:
    if "anchor" in row.cells:
        yield row.get_image("anchor"), row.get_image("positive"), 1, _parse_part(row)
        yield row.get_image("anchor"), row.get_image("negative"), 0, _parse_part(row)
    else:
        first, second = map(row.get_image, "ab")
        yield first, second, _parse_grade(row, same_label), _parse_part(row)


def _parse_grade(row: Row, same_label: int | None) -> float:
    role = next(
        (name for name in ("same", "different", "similarity", "target") if name in row.cells), None
    )
    if role is None:
        raise DataError(f"{row.table_path} does not say which pairs match. Add a column 'same'.")
    if role == "similarity":
        if not 0 <= (grade := row.get_number(role)) <= 1:
            raise row.make_error(f"the similarity {grade:g} is not between 0 and 1.")
        return grade
    value = row.get_text(role).lower()
    with contextlib.suppress(DataError):
        value = f"{row.get_number(role):g}"  # A spreadsheet may write 1 as 1,00.
    if value in ("same", "different"):
        return value == "same"
    if value not in BOOLEAN_VALUES:
        raise row.make_error(f"'{row.cells[role]}' is not same, different, 1, 0, true or false.")
    if role != "target":
        return BOOLEAN_VALUES[value] == (role == "same")
    if same_label is None:
        raise DataError(
            f"In {row.table_path}, a label of 1 could mean same or different. Set `same_label` to "
            "the value that means same, 1 or 0, or name the column 'same'."
        )
    return BOOLEAN_VALUES[value] == bool(same_label)


def _build_pair_dataset(name: str, graded_pairs: Iterable[GradedPair]) -> Dataset:
    # An image that is listed in two parts is entered twice, and later treated as a copy.
    index: dict[tuple[ImageSource, str], int] = {}
    rows = [
        (*(index.setdefault((image, part), len(index)) for image in images), grade)
        for *images, grade, part in graded_pairs
    ]
    first, second, grades = np.array(rows, np.float64).T
    pairs = Pairs(first.astype(np.int64), second.astype(np.int64), grades.astype(np.float32))
    images, parts = zip(*index, strict=True)
    return Dataset.from_pairs(name, images, pairs, parts)


def _find_sibling_images(table: Path) -> dict[str, Path]:
    return {path.stem.replace(" ", "_"): path for path in find_images(table.parent)}


def _is_lfw(path: Path) -> bool:
    return bool(re.match(r"\s*\d+([ \t]+\d+)?\s*\n\S+[ \t]+\d+\s", "".join(read_lines(path)[:20])))


def _read_lfw_pairs(path: Path) -> Iterator[GradedPair]:
    """Lines are `name n m` for one person and `name n other m` for two."""
    files = _find_sibling_images(path)

    def get_photo_path(person: str, number: str) -> Path:
        stem = f"{person}_{number.zfill(4)}"
        return files.get(stem, path.parent / person / f"{stem}.jpg")

    for line_number, text in enumerate("".join(read_lines(path)).strip().splitlines()[1:], 2):
        match text.split():
            case [person, first_number, second_number]:
                yield (
                    get_photo_path(person, first_number),
                    get_photo_path(person, second_number),
                    1,
                    "",
                )
            case [person, first_number, other_person, second_number]:
                yield (
                    get_photo_path(person, first_number),
                    get_photo_path(other_person, second_number),
                    0,
                    "",
                )
            case [_, *_]:
                raise Row(path, line_number, {}).make_error("an LFW pair has three or four fields.")


def _read_facescrub(path: Path, rows: list[Row]) -> Dataset:
    """Downloads are `NAME_IMAGEID`, or `NAME_IMAGEID_FACEID` once cropped to the face."""
    files = _find_sibling_images(path)
    images: list[ImageSource] = []
    names = []
    for row in rows:
        stem = f"{row.get_text('name').replace(' ', '_')}_{row.get_text('image_id')}"
        if stem in files:
            images.append(row.apply_box(files[stem]))
        elif cropped := files.get(f"{stem}_{row.cells.get('face_id')}"):
            images.append(cropped)
        else:
            continue
        names.append(row.get_text("name"))
    if not images:
        raise DataError(f"No image of {path} is beside it. Name them like {stem}.jpg.")
    if len(images) < len(rows):
        log.warning("%d of the %d faces in %s are downloaded.", len(images), len(rows), path)
    return Dataset.from_labels(str(path), images, names)
