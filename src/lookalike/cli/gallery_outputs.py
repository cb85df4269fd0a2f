"""The `lookalike gallery` commands that only read the gallery."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lookalike
from lookalike.cli.gallery import format_item, print_changes
from lookalike.cli.options import GalleryPath, Json, Overwrite, Where
from lookalike.cli.output import convert_to_dict, print_result

PAGE_SIZE = 10_000

app = typer.Typer(rich_markup_mode=None)


@app.command("list")
def list_items(
    path: GalleryPath,
    words: Annotated[
        list[str] | None, Argument(help="Only items with these in their label or metadata.")
    ] = None,
    label: Annotated[str | None, Option(help="Only this label.")] = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """List the items: id, label, path and title.

    Example: lookalike gallery list shop.gallery steel kettle
    """
    text, last_id = " ".join(words or []), 0
    with lookalike.Gallery(path) as gallery:
        while items := gallery.list(
            label=label, text=text, where=where, after=last_id, limit=PAGE_SIZE
        ):
            last_id = items[-1].id
            for item in items:
                print_result(item, format_item(item), as_json)


@app.command("neighbors")
def write_neighbors(
    path: GalleryPath,
    out: Annotated[Path, Option(help="The .csv file to write.")],
    k: Annotated[int, Option("-k", help="How many for each product.")] = 10,
    as_json: Json = False,
) -> None:
    """Write the similar products of every product.

    Example: lookalike gallery neighbors shop.gallery --out similar.csv
    """
    with lookalike.Gallery(path) as gallery:
        row_count = len(gallery.neighbors(k, out=out))
    print_result({"out": str(out), "rows": row_count}, f"Wrote {row_count} rows to {out}.", as_json)


@app.command("publish")
def publish_gallery(
    path: GalleryPath,
    url: Annotated[str, Argument(help="Such as postgresql://user@host/database.")],
    table: Annotated[str, Option(help="It is created if it is missing.")] = "lookalike_items",
    as_json: Json = False,
) -> None:
    """Keep a PostgreSQL table of labels, metadata and vectors in step with the gallery.

    Example: lookalike gallery publish shop.gallery postgresql://localhost/shop
    """
    with lookalike.Gallery(path) as gallery:
        changes = gallery.publish(url, table=table)
    print_changes(changes, f"The table {table} is up to date.", as_json)


@app.command("duplicates")
def list_duplicates(path: GalleryPath, as_json: Json = False) -> None:
    """Group the items that are copies or edited versions of one picture.

    Example: lookalike gallery duplicates shop.gallery
    """
    with lookalike.Gallery(path) as gallery:
        groups = gallery.duplicates()
    for group in groups:
        kinds = ["keep", *(duplicate.kind for duplicate in group.details.duplicates)]
        lines = [f"  {kind:10}{format_item(item)}" for kind, item in zip(kinds, group, strict=True)]
        result = {"items": group, **convert_to_dict(group.details)}
        print_result(result, "\n".join([f"{group.kind}:", *lines]), as_json)
    if not groups and not as_json:
        print("No duplicates.")


@app.command("backup")
def back_up_gallery(
    path: GalleryPath,
    out: Annotated[Path, Option(help="The file to write.")],
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Copy a gallery into one file, even while it is served or changed.

    Example: lookalike gallery backup shop.gallery --out backup.gallery
    """
    with lookalike.Gallery(path) as gallery:
        gallery.backup(out, overwrite=overwrite)
    print_result({"out": str(out)}, f"Wrote {out}.", as_json)
