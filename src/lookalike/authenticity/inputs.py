"""What a user passes to `check`, as suspects and as the references of each product."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from lookalike.authenticity.results import Reference
from lookalike.core.exceptions import DataError
from lookalike.core.parallel import ErrorHandler, map_images
from lookalike.datasets.fakes import GENUINE_NAMES, find_fakes_directory
from lookalike.datasets.tables import is_table, read_suspects
from lookalike.images import (
    Images,
    ImageSource,
    compute_content_hash,
    expand_sources,
    get_source_name,
)
from lookalike.images.discovery import split_sources

type References = Images | Mapping[str, Images]

DEFAULT_LABEL = "product"


def expand_suspects(images: Images, grey: bool) -> list[tuple[ImageSource, dict[str, str]]]:
    """Return each image with the other cells of its table row."""
    return [
        suspect
        for source in split_sources(images, grey)
        for suspect in (
            read_suspects(Path(source))
            if is_table(source)
            else [(image, {}) for image in expand_sources([source], grey)]
        )
    ]


def read_products(
    references: References, grey: bool, on_error: ErrorHandler
) -> list[list[Reference]]:
    """Return the distinct references of each product."""
    labelled = _label_references(references, grey)
    products = defaultdict[str, dict[str, Reference]](dict)
    sources = [source for source, _, _ in labelled]
    for index, digest in map_images(compute_content_hash, sources, on_error):
        source, product, label = labelled[index]
        reference = Reference(source, get_source_name(source), digest.hex(), label)
        products[product].setdefault(reference.sha256, reference)
    return [list(product.values()) for product in products.values()]


def _label_references(references: References, grey: bool) -> list[tuple[ImageSource, str, str]]:
    """Return each image, its product and its label. Only subdirectories separate products."""
    if isinstance(references, Mapping):
        return [
            (image, str(label), str(label))
            for label, images in references.items()
            for image, _, _ in _label_references(images, grey)
        ]
    sources = split_sources(references, grey)
    if directory := find_fakes_directory(sources):
        raise DataError(f"`references` holds the directory {directory}. Give only genuine images.")
    labelled = []
    for source in sources:
        is_path = isinstance(source, str | os.PathLike)
        for image in expand_sources([source], grey):
            if is_path and image is not source:
                subdirectories = Path(get_source_name(image)).relative_to(source).parts[:-1]
                product = next((n for n in subdirectories if n.lower() not in GENUINE_NAMES), "")
                labelled.append((image, product, product or _get_directory_label(Path(source))))
            elif len(sources) > 1:
                label = _get_directory_label(Path(source).parent) if is_path else DEFAULT_LABEL
                labelled.append((image, "", label))
            else:
                labelled.append((image, "", get_file_label(get_source_name(image))))
    return labelled


def get_file_label(name: str) -> str:
    return DEFAULT_LABEL if name.startswith("<") else Path(name).stem


def _get_directory_label(directory: Path) -> str:
    """`bag/genuine` holds a bag."""
    directory = directory.resolve()
    is_generic = directory.name.lower() in {*GENUINE_NAMES, "references"}
    return (directory.parent if is_generic else directory).name or DEFAULT_LABEL
