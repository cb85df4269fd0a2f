"""A directory with one subdirectory for each class, optionally nested or split into parts."""

import logging
from pathlib import Path

from lookalike.core.exceptions import DataError
from lookalike.datasets.dataset import Dataset
from lookalike.images import find_images

log = logging.getLogger(__name__)

PART_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def read_directory(root: Path) -> Dataset:
    """Give each image the path of its directory as its class."""
    components_by_path = {path: path.relative_to(root).parts[:-1] for path in find_images(root)}
    if not components_by_path:
        raise DataError(f"{root} holds no images. Put them in one directory for each class.")
    # A directory "train" with images directly in it is a class: photos of trains.
    is_split = any(
        len(components) > 1 and components[0].lower() in PART_NAMES
        for components in components_by_path.values()
    )
    rows, skipped_paths = [], []
    for path, components in components_by_path.items():
        part = PART_NAMES.get(components[0].lower()) if is_split and components else ""
        label = "/".join(components[1:] if is_split else components)
        if label and part is not None:
            rows.append((path, label, part))
        else:
            skipped_paths.append(path)
    if not rows:
        raise DataError(f"The images in {root} have no classes. Make one directory for each class.")
    if skipped_paths:
        expected_location = (
            "a class directory of train, val or test" if is_split else "a class directory"
        )
        log.warning(
            "Left out %d images not in %s, such as %s.",
            len(skipped_paths),
            expected_location,
            skipped_paths[0],
        )
    images, labels, parts = zip(*rows, strict=True)
    return Dataset.from_labels(str(root), images, labels, parts)
