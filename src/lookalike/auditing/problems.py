"""The checks of a data set, and how each problem is worded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lookalike.auditing.shortcuts import find_shortcuts
from lookalike.core.arrays import Indices
from lookalike.core.exceptions import DataError, ImageError
from lookalike.core.files import StrPath
from lookalike.core.parallel import ignore_error
from lookalike.datasets import Dataset, DataSource, load_dataset
from lookalike.duplicates import find_index_groups
from lookalike.images import compute_content_hash, get_source_name
from lookalike.models import Model, load
from lookalike.scoring.retrieval import find_neighbours

NEIGHBOUR_COUNT = 5

ProblemKind = Literal[
    "unreadable",
    "copy-across-classes",
    "copy-across-splits",
    "wrong-label",
    "tiny-class",
    "shortcut",
]


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    message: str
    files: list[str]


def audit(
    data: DataSource, model: StrPath | Model = "general", *, same_label: int | None = None
) -> list[Problem]:
    """Find what would make a good score false: copies, wrong labels and shortcuts.

    Args:
        data: Labelled images, as for `train`.
        model: A model, or what `load` takes.
        same_label: As for `train`.
    """
    dataset, model = load_dataset(data, same_label), load(model)
    errors: dict[int, ImageError] = {}
    indices, vectors = model.embed_indexed(dataset.images, errors.__setitem__)
    problems = [
        Problem("unreadable", str(error), [get_source_name(dataset.images[index])])
        for index, error in errors.items()
    ]
    if not len(indices):
        raise DataError(f"{dataset.name} has no image that can be read. {problems[0].message}")
    dataset = dataset.take(indices)
    hashes = [compute_content_hash(image) for image in dataset.images]
    nearest, _ = find_neighbours(vectors, model.manifest.distance, NEIGHBOUR_COUNT)
    # An edited image leaks between splits, but may well be of another class, as a fake is.
    near_copies = [
        (min(group.keep, index), max(group.keep, index))
        for group in find_index_groups(dataset.images, ignore_error)
        for index, relation in group.relations.items()
        if relation.kind == "copy"
        or (
            relation.kind == "edited"
            and _classify_copy(dataset, group.keep, index) == "copy-across-splits"
        )
    ]
    return [
        *problems,
        *find_model_free_problems(dataset, hashes),
        *_find_misplaced_copies(dataset, near_copies, "nearly the same image"),
        *_find_wrong_labels(dataset, nearest),
    ]


def find_model_free_problems(data: Dataset, hashes: Sequence[bytes]) -> list[Problem]:
    """Run the checks that need no network."""
    first_index_by_hash: dict[bytes, int] = {}
    copies = [
        (first_index_by_hash.setdefault(digest, index), index)
        for index, digest in enumerate(hashes)
    ]
    problems = list(_find_misplaced_copies(data, copies, "identical"))
    if data.pairs is None:
        for members in data.group_by_class():
            if len(members) == 1:
                name = data.classes[data.labels[members[0]]]
                message = f"The class {name} has one image, so it has no same pair. Add another."
                problems.append(
                    Problem("tiny-class", message, [get_source_name(data.images[members[0]])])
                )
    for feature, auc in find_shortcuts(data) if data.fake is not None else ():
        message = (
            f"Shortcut: {feature} alone tells genuine from fake (AUC {auc:.2f}), so a model may "
            "learn that instead. Capture both in the same way."
        )
        problems.append(Problem("shortcut", message, []))
    return problems


def _format_class_name(data: Dataset, index: int) -> str:
    suffix = "" if data.fake is None else " (fake)" if data.fake[index] else " (genuine)"
    return data.classes[data.labels[index]] + suffix


def _classify_copy(data: Dataset, a: int, b: int) -> ProblemKind | None:
    if data.pairs is None and _format_class_name(data, a) != _format_class_name(data, b):
        return "copy-across-classes"
    return "copy-across-splits" if data.parts[a] != data.parts[b] else None


def _find_misplaced_copies(
    data: Dataset, copies: Iterable[tuple[int, int]], relation: str
) -> Iterator[Problem]:
    for a, b in copies:
        if kind := _classify_copy(data, a, b):
            files = [get_source_name(data.images[index]) for index in (a, b)]
            first, second = (
                _format_class_name(data, index)
                if kind == "copy-across-classes"
                else data.parts[index]
                for index in (a, b)
            )
            message = (
                f"{files[0]} and {files[1]} are {relation}, but in {first} and {second}. "
                "Remove one."
            )
            yield Problem(kind, message, files)


def _find_wrong_labels(data: Dataset, nearest: Indices) -> Iterator[Problem]:
    """Report an image whose neighbours are of another class, while its own class is compact.

    `nearest` holds the (images, neighbours) indices.
    """
    if data.pairs is not None or not nearest.size:
        return
    sizes, neighbour_labels = np.bincount(data.labels), data.labels[nearest]
    consistent_counts = np.bincount(data.labels, neighbour_labels[:, 0] == data.labels)
    for index in np.flatnonzero((neighbour_labels != data.labels[:, None]).all(1)).tolist():
        label, ((majority_label, votes),) = (
            data.labels[index],
            Counter(neighbour_labels[index]).most_common(1),
        )
        is_surrounded = votes >= max(min(NEIGHBOUR_COUNT - 1, sizes[majority_label]), 3)
        if is_surrounded and consistent_counts[label] >= max(0.8 * (sizes[label] - 1), 2):
            name = get_source_name(data.images[index])
            given_class, likely_class = data.classes[label], data.classes[majority_label]
            message = f"{name} is labelled {given_class}, but looks like {likely_class}. Check it."
            yield Problem("wrong-label", message, [name])
