"""Groups of duplicates, as an HTML page and as CSV."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookalike.core.files import REPORT_SUFFIXES, StrPath, validate_output_file, write_file
from lookalike.core.parallel import map_images
from lookalike.core.spreadsheets import write_csv_rows
from lookalike.duplicates import DuplicateGroup
from lookalike.images import decode_image, encode_thumbnail
from lookalike.reports.heatmaps import mark_regions
from lookalike.reports.templates import encode_data_url, render_template

PREVIEW_SIDE = 300
MAX_DRAWN_GROUPS = 1000  # A larger page would not open; the CSV has them all.


def write_duplicates(groups: Sequence[DuplicateGroup], out: StrPath) -> None:
    """Write groups of duplicates.

    Args:
        groups: What `find_duplicates` returned.
        out: An `.html` file, which marks the differences, or a `.csv` file.
    """
    validate_output_file(out, REPORT_SUFFIXES, (path for group in groups for path in group.paths))
    write_file(
        out, _render_csv(groups) if Path(out).suffix.lower() == ".csv" else _render_page(groups)
    )


def _render_csv(groups: Sequence[DuplicateGroup]) -> str:
    rows: list[list[object]] = [["group", "path", "kind", "reason", "regions"]]
    for number, group in enumerate(groups, 1):
        rows.append([number, group.keep, "keep", "", ""])
        rows += [
            [number, d.path, d.kind, d.reason, json.dumps(d.regions)] for d in group.duplicates
        ]
    write_csv_rows(text := io.StringIO(), rows)
    return text.getvalue()


def _render_page(groups: Sequence[DuplicateGroup]) -> str:
    previews = [images for _, images in map_images(_draw_group, groups[:MAX_DRAWN_GROUPS])]
    return render_template("duplicates.html", groups=groups, previews=previews)


def _draw_group(group: DuplicateGroup) -> list[tuple[str, tuple[int, int]]]:
    """Return each member's picture, and its size."""
    previews = []
    for source, boxes in zip(
        group.sources, [[], *(d.regions for d in group.duplicates)], strict=True
    ):
        image = decode_image(source, PREVIEW_SIDE)
        size = image.info["full_size"]
        marked = mark_regions(image, np.reshape(boxes, (-1, 4)) / (size * 2))
        previews.append((encode_data_url(encode_thumbnail(marked, PREVIEW_SIDE)), size))
    return previews
