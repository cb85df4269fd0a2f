"""Queries beside their hits, as one picture."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from lookalike.core.files import StrPath, validate_output_file, write_atomically
from lookalike.gallery import Gallery, Search
from lookalike.images import decode_image

MAX_ROWS, MAX_HITS = 20, 10


def plot_searches(searches: Sequence[Search], gallery: Gallery, out: StrPath) -> None:
    """Draw each query beside its hits.

    Args:
        searches: Searches of image files, or of words. The first 20 are drawn.
        gallery: The gallery that was searched.
        out: The `.png` file to write.
    """
    input_paths = chain(
        (search.query for search in searches if not search.is_text), gallery.iterate_file_paths()
    )
    validate_output_file(out, (".png",), input_paths)
    searches = searches[:MAX_ROWS]
    column_count = 1 + min(max(len(search.hits) for search in searches), MAX_HITS)
    figure = Figure(figsize=(1.9 * column_count, 2.3 * len(searches)), layout="constrained")
    rows = figure.subplots(len(searches), column_count, squeeze=False)
    for search, (query_axes, *hit_axes) in zip(searches, rows, strict=True):
        _draw_query(query_axes, search)
        for axes in hit_axes:
            axes.set_axis_off()
        for axes, hit in zip(hit_axes, search.hits, strict=False):
            name = hit.label or Path(hit.path or f"item {hit.id}").name
            _set_title(axes, name, f"{hit.similarity:.0f}%" + (", aligned" if hit.box else ""))
            if thumbnail := gallery.thumbnail(hit.id):
                axes.imshow(decode_image(thumbnail))
    with write_atomically(out) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=110)


def _draw_query(axes: Axes, search: Search) -> None:
    axes.set_axis_off()
    if search.is_text:
        _set_title(axes, search.query, search.verdict)
        return
    _set_title(axes, Path(search.query).name, search.verdict)
    axes.imshow(image := decode_image(search.query, 192))
    axes.autoscale(False)  # An outline may overhang the image.
    outline = search.hits[0].outline if search.hits else None
    if search.box:
        left, top, right, bottom = search.box
        outline = (left, top), (right, top), (right, bottom), (left, bottom)
    if outline:
        axes.add_patch(Polygon(np.multiply(outline, image.size), fill=False, ec="#19d3bd", lw=2))


def _set_title(axes: Axes, name: str, caption: str) -> None:
    title = name.encode(errors="replace").decode()[:26]
    axes.set_title(f"{title}\n{caption}", fontsize=9, parse_math=False)
