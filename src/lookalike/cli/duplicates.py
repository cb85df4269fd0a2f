"""`lookalike duplicates`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.options import Json, Reports
from lookalike.cli.output import print_note, print_result
from lookalike.core.files import REPORT_SUFFIXES, validate_output_file


def find_duplicates(
    paths: Annotated[list[Path], Argument(help="Images, or directories of them.")],
    against: Annotated[
        list[Path] | None, Option(help="Find which of the images also appear in this collection.")
    ] = None,
    report: Reports = None,
    as_json: Json = False,
) -> None:
    """Group copies and edited versions of one picture. Nothing is deleted.

    Example: lookalike duplicates photos/ --report duplicates.html
    """
    for path in report or []:
        validate_output_file(path, REPORT_SUFFIXES)
    groups = lookalike.find_duplicates(paths, against=against or None)
    for group in groups:
        lines = [f"  {duplicate.kind:10}{duplicate.path}" for duplicate in group.duplicates]
        heading = f"{group.kind}:\n  {'yours' if against else 'keep':10}{group.keep}"
        print_result(group, "\n".join([heading, *lines]), as_json)
    if not groups and not as_json:
        print("No duplicates.")
    for path in report or []:
        lookalike.write_duplicates(groups, path)
        print_note(f"Wrote {path}.")
