"""`lookalike search`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.gallery import format_item
from lookalike.cli.options import (
    Device,
    GalleryModel,
    GalleryPath,
    Json,
    Where,
)
from lookalike.cli.output import print_result
from lookalike.core.exceptions import SettingError
from lookalike.core.files import validate_output_file


def search_gallery(
    path: GalleryPath,
    images: Annotated[list[Path] | None, Argument(help="Images, or directories of them.")] = None,
    text: Annotated[str | None, Option(help="Words to search for, instead of images.")] = None,
    like: Annotated[
        str | None, Option(metavar="LABEL", help="Find products like this one.")
    ] = None,
    k: Annotated[int, Option("-k", help="How many hits.")] = 5,
    where: Where = None,
    by_item: Annotated[bool, Option("--by-item", help="Rank items, not labels.")] = False,
    all_faces: Annotated[bool, Option("--all-faces", help="Search every face.")] = False,
    plot: Annotated[Path | None, Option(help="A PNG of the queries beside their hits.")] = None,
    model: GalleryModel = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find the nearest things in a gallery.

    Example: lookalike search shop.gallery photo.jpg -k 5
    """
    from lookalike.images import expand_sources, iterate_source_paths

    if bool(images) + (text is not None) + (like is not None) != 1:
        raise SettingError("Give either images, --text or --like.")
    with lookalike.Gallery(path, model if path.exists() else None, device) as gallery:
        queries = expand_sources(images or [])
        if plot:
            input_paths = chain(iterate_source_paths(queries), gallery.iterate_file_paths())
            validate_output_file(plot, (".png",), input_paths)
        if like is not None:
            searches = [gallery.search_like(like, k, where=where, by_item=by_item)]
        elif text is None:
            searches = gallery.search_many(
                queries, k, where=where, by_item=by_item, all_faces=all_faces
            )
        else:
            searches = [gallery.search_text(text, k, where=where, by_item=by_item)]
        for search in searches:
            lines = [f"  {hit.similarity:3.0f}%{format_item(hit)}" for hit in search.hits]
            heading = f"{search.verdict}: {search.query}"
            print_result(search, "\n".join([heading, *lines, f"  {search.reason}"]), as_json)
        if plot:
            lookalike.plot_searches(searches, gallery, plot)
