"""Writing CSV that a spreadsheet shows as it is."""

import csv
from collections.abc import Iterable
from typing import TextIO

from lookalike.core.files import escape_surrogates


def write_csv_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """The byte-order mark makes Excel read it as UTF-8."""
    file.write("\ufeff")
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_escape_formula, r) for r in rows)


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    cell = escape_surrogates(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
