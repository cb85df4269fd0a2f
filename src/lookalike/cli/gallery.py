"""`lookalike gallery`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

import lookalike
from lookalike.cli.options import (
    AllowPrivate,
    Columns,
    Device,
    GalleryModel,
    GalleryPath,
    Json,
    Ray,
    parse_key_values,
)
from lookalike.cli.output import print_result
from lookalike.core.exceptions import SettingError

app = typer.Typer(
    help="Keep a gallery of known images.",
    epilog="Example: lookalike gallery add shop.gallery catalogue/",
    no_args_is_help=True,
    rich_markup_mode=None,
)
NO_SUCH_ITEM = "{} has no such item. Give ids or paths from 'gallery list', or --label."


def format_item(item: lookalike.Item) -> str:
    return f"{item.id:>7}  {item.label or '-'}  {item.path or '-'}" + (
        f"  {item.title}" if item.title else ""
    )


def _open_or_create(
    path: Path, sources: list[Path], model: str | None, device: str
) -> lookalike.Gallery:
    for source in sources:  # A mistyped path should not leave an empty gallery behind.
        if not source.exists():
            raise SettingError(f"{source} does not exist. Check the path, or mount it.")
    from lookalike.models.registry import DEFAULT_GALLERY_MODEL

    default_model = None if path.exists() else DEFAULT_GALLERY_MODEL
    return lookalike.Gallery(path, model or default_model, device)


def print_changes(changes: lookalike.Changes, outcome: str, as_json: bool) -> None:
    counts = {
        **vars(changes),
        "ids": 0,
        "planned": 0,
        "warnings": 0,
        "skipped": len(changes.skipped),
    }
    summary = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    lines = [f"{c.action:8}{c.label or '-'}  {c.path or '-'}" for c in changes.planned]
    print_result(changes, "\n".join([*lines, f"{summary or 'No change'}. {outcome}"]), as_json)


def _print_changes(changes: lookalike.Changes, gallery: lookalike.Gallery, as_json: bool) -> None:
    print_changes(changes, f"The gallery holds {len(gallery)}.", as_json)


def _parse_keys(items: list[str] | None, label: str | None) -> list[int | str]:
    if not items and label is None:
        raise SettingError("Name the items: ids, paths, or --label.")
    return [int(item) if item.isdecimal() else item for item in items or []]


@app.command("add")
def add_images(
    path: GalleryPath,
    sources: Annotated[list[Path], Argument(help="Images, directories, tables or shop exports.")],
    model: GalleryModel = None,
    label: Annotated[str | None, Option(help="By default, the subdirectory's or row's.")] = None,
    meta: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Metadata for all.")] = None,
    columns: Columns = None,
    allow_private: AllowPrivate = False,
    ray: Ray = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Add images, making the gallery if it is new.

    Example: lookalike gallery add shop.gallery catalogue/ --model model/
    """
    metadata, headings = parse_key_values(meta, "meta"), parse_key_values(columns, "columns")
    with _open_or_create(path, sources, model, device) as gallery:
        changes = gallery.add(
            sources,
            label=label,
            metadata=metadata,
            columns=headings,
            allow_private=allow_private,
            ray=ray,
        )
        _print_changes(changes, gallery, as_json)


@app.command("sync")
def sync_source(
    path: GalleryPath,
    source: Annotated[Path, Argument(help="A directory, a table or a shop export.")],
    model: GalleryModel = None,
    force: Annotated[
        bool, Option("--force", help="Remove items even if the source seems to be incomplete.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    columns: Columns = None,
    allow_private: AllowPrivate = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Follow a directory or a table: add, update and remove.

    Example: lookalike gallery sync shop.gallery products.csv
    """
    headings = parse_key_values(columns, "columns")
    with TemporaryDirectory() as directory:
        path = Path(directory, path.name) if dry_run and not path.exists() else path
        with _open_or_create(path, [source], model, device) as gallery:
            changes = gallery.sync(
                source, force=force, dry_run=dry_run, columns=headings, allow_private=allow_private
            )
            outcome = "That was a dry run." if dry_run else f"The gallery holds {len(gallery)}."
    print_changes(changes, outcome, as_json)


@app.command("edit")
def edit_items(
    path: GalleryPath,
    items: Annotated[list[str] | None, Argument(help="Ids, or the paths of items.")] = None,
    label: Annotated[str | None, Option(help="Edit every item with this label.")] = None,
    new_label: Annotated[str | None, Option(help="The label that they get.")] = None,
    metadata: Annotated[
        list[str] | None,
        Option("--meta", metavar="KEY=VALUE", help="Set a key; without a value, remove it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Change labels and metadata. A later sync keeps the change.

    Example: lookalike gallery edit shop.gallery --label old-kettle --new-label kettle
    """
    from lookalike.datasets.catalogues.cells import parse_plain_value

    cells = parse_key_values(metadata, "metadata").items()
    values = {key: parse_plain_value(key, cell) if cell else None for key, cell in cells}
    with lookalike.Gallery(path) as gallery:
        changes = gallery.edit(
            _parse_keys(items, label), label=label, new_label=new_label, metadata=values
        )
        if not changes.updated + changes.unchanged:
            raise SettingError(NO_SUCH_ITEM.format(path))
        _print_changes(changes, gallery, as_json)


@app.command("remove")
def remove_items(
    path: GalleryPath,
    items: Annotated[list[str] | None, Argument(help="Ids, or the paths of items.")] = None,
    label: Annotated[str | None, Option(help="Remove every item with this label.")] = None,
    as_json: Json = False,
) -> None:
    """Remove items, and wipe their vectors and thumbnails from the files.

    Example: lookalike gallery remove shop.gallery --label old-kettle
    """
    keys = _parse_keys(items, label)
    with lookalike.Gallery(path) as gallery:
        if not (changes := gallery.remove(keys, label=label)).removed:
            raise SettingError(NO_SUCH_ITEM.format(path))
        _print_changes(changes, gallery, as_json)


@app.command("upgrade")
def upgrade_gallery(
    path: GalleryPath,
    model: Annotated[str, Option(help="The model to move to.")],
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Embed everything again with another model. If it is stopped, run it again.

    Example: lookalike gallery upgrade shop.gallery --model new-model/
    """
    with lookalike.Gallery(path, device=device) as gallery:
        _print_changes(gallery.upgrade(model), gallery, as_json)


@app.command("calibrate")
def calibrate_gallery(
    path: GalleryPath,
    false_match: Annotated[
        float,
        Option(
            "--false-match", "--false-accept", help="The share of strangers that may get 'match'."
        ),
    ] = 0.01,
    queries: Annotated[
        Path | None,
        Option(help="New photos, in a subdirectory for each label, to fit and test on."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Set the rate of false matches. A labelled gallery calibrates itself for 1% unasked.

    Example: lookalike gallery calibrate shop.gallery --queries photos/
    """
    with lookalike.Gallery(path) as gallery:
        if queries:
            rates = gallery.calibrate_on_queries(queries, false_match)
            print_result(rates, _format_rates(rates), as_json)
            return
        thresholds = gallery.calibrate(false_match)
        if gallery.model.verifies_hits:
            text = f"Up to {100 * false_match:g}% of photos of absent things may now get 'match'."
        elif thresholds is None:
            raise SettingError(f"{path} has too few labels to calibrate on. Add at least 5.")
        else:
            limit = thresholds.unknown_above
            unknown = "never unknown" if limit is None else f"unknown above {limit:.3f}"
            text = f"Match below {thresholds.match_below:.3f}; {unknown}."
    print_result(thresholds or {"false_match": false_match}, text, as_json)


def _format_rates(rates: lookalike.QueryRates) -> str:
    return (
        f"Fitted to {rates.queries} queries. Each was judged at thresholds from the other labels:\n"
        f"  the right label is first  {rates.top_1:6.1%}\n"
        f"  a right match             {rates.right_match:6.1%}\n"
        f"  a wrong match             {rates.wrong_match:6.1%}\n"
        f"  unknown, though stocked   {rates.stocked_unknown:6.1%}\n"
        f"  a match, though absent    {rates.absent_match:6.1%}"
    )
