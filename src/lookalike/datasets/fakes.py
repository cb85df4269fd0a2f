"""Recognising classes that hold the genuine and the counterfeit images of products."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookalike.datasets.dataset import Dataset
from lookalike.images import find_images

GENUINE_NAMES = frozenset({"authentic", "genuine", "real"})
FAKE_NAMES = frozenset(
    {"counterfeit", "counterfeits", "fake", "fakes", "forged", "forgery", "forgeries"}
)


def parse_product_label(label: str) -> tuple[str, str]:
    """Split `PRODUCT/authentic` into its product and "genuine", "fake" or, if unmarked, ""."""
    components = label.split("/")
    for depth, component in enumerate(components):
        if component.lower() in GENUINE_NAMES | FAKE_NAMES:
            return "/".join(
                components[:depth]
            ) or "product", "fake" if component.lower() in FAKE_NAMES else "genuine"
    return label, ""


def mark_fakes(data: Dataset) -> Dataset:
    """If there are genuine and fake classes, make the products the classes and mark the fakes."""
    products, statuses = np.array([parse_product_label(name) for name in data.classes]).T
    if not {"genuine", "fake"} <= set(statuses):
        return data
    by_product = Dataset.from_labels(
        data.name, data.images, products[data.labels], list(data.parts)
    )
    return replace(by_product, fake=(statuses == "fake")[data.labels])


def find_fakes_directory(sources: object) -> Path | None:
    """Return a subdirectory of `sources` whose name marks its images as fakes."""
    source_list = sources if isinstance(sources, list | tuple) else [sources]
    for directory in (
        Path(source) for source in source_list if isinstance(source, str | os.PathLike)
    ):
        for image in find_images(directory) if directory.is_dir() else ():
            if parse_product_label(image.parent.relative_to(directory).as_posix())[1] == "fake":
                return image.parent
    return None
