"""A CSV or TSV file, as people and spreadsheets save it, to rows of named cells."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from lookalike.core.exceptions import DataError
from lookalike.images import IMAGE_SUFFIXES, Region

MAX_TABLE_BYTES = 500 * 10**6
MAX_HEADER_LINE = 20
MAX_CELL_LENGTH = 10**7  # A description may embed pictures.

type Columns = Mapping[str, Sequence[str]]  # each column's role, and the headings that it may have

BOX_COLUMNS: Columns = {"box": ("box", "bbox"), "box_a": ("boxa",), "box_b": ("boxb",)}
CORNER_ROLES, EXTENT_ROLES = ("x1", "y1", "x2", "y2"), ("x", "y", "width", "height")


@dataclass(frozen=True)
class Row:
    table_path: Path
    line_number: int
    cells: dict[str, str]  # by role
    other_cells: dict[str, str] = field(default_factory=dict)  # by heading, including blank ones

    def make_error(self, problem: str) -> DataError:
        return DataError(f"{self.table_path}, line {self.line_number}: {problem}")

    def get_text(self, role: str) -> str:
        if not self.cells[role]:
            raise self.make_error(f"'{role}' is empty. Fill it in or remove the line.")
        return unicodedata.normalize("NFC", " ".join(self.cells[role].split()))

    def get_number(self, role: str) -> float:
        try:
            return float(self.get_text(role).replace(",", "."))
        except ValueError:
            raise self.make_error(f"'{self.cells[role]}' under '{role}' is not a number.") from None

    def get_image(self, role: str) -> Path | Region:
        """Return the file in this column, cropped to the row's box if it has one."""
        self.get_text(role)
        return self.apply_box(self.resolve_path(self.cells[role]), f"box_{role}")

    def apply_box(self, path: Path, box_role: str = "box") -> Path | Region:
        if box := self.cells.get(box_role) or self.cells.get("box"):
            try:
                left, top, right, bottom = map(float, re.split(r"[\s,;]+", box.strip("[]() ")))
            except ValueError:
                raise self.make_error(f"the box '{box}' is not 'left,top,right,bottom'.") from None
        elif any(map(self.cells.get, CORNER_ROLES)):
            left, top, right, bottom = map(self.get_number, CORNER_ROLES)
        elif any(map(self.cells.get, EXTENT_ROLES[:2])):
            left, top, width, height = map(self.get_number, EXTENT_ROLES)
            right, bottom = left + width, top + height
        else:
            return path
        if not np.isfinite([left, top, right, bottom]).all():
            raise self.make_error("its box is not four numbers.")
        return Region(path, (left, top, right, bottom))

    def resolve_path(self, text: str) -> Path:
        """Find a file relative to the table, or else to the working directory."""
        text = text.replace("\\", "/")
        spellings = [text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))]
        for base in (self.table_path.parent, Path()):
            for spelling in spellings:
                if (base / spelling).exists():
                    return base / spelling
        if PureWindowsPath(text).drive and not Path(text).is_absolute():
            raise self.make_error(f"{text} is on a Windows drive. Make it relative to the table.")
        return self.table_path.parent / text


@dataclass(frozen=True)
class Table:
    path: Path
    headings: list[str]
    delimiter: str
    lines: list[str] = field(repr=False)
    header_index: int

    def iterate_rows(
        self, columns: Mapping[str, int], may_repeat: Sequence[str] = ()
    ) -> Iterator[Row]:
        """`columns` has the index of each role. Blank rows and repeated headers are left out.

        Only the roles in `may_repeat` may share their heading with another column.
        """
        names = list(map(normalize_heading, self.headings))
        for role, index in columns.items():
            if names.count(names[index]) > 1 and role not in may_repeat:
                raise DataError(f"{self.path} has two columns called '{names[index]}'. Remove one.")
        other_columns = {
            heading: index
            for index, heading in enumerate(self.headings)
            if heading and index not in columns.values()
        }
        row_count = 0
        for line_number, cells in self._parse_records():
            by_role = {role: cells[index] for role, index in columns.items()}
            is_header = all(normalize_heading(cells[i]) == names[i] for i in columns.values())
            if any(by_role.values()) and not is_header:
                by_heading = {heading: cells[index] for heading, index in other_columns.items()}
                yield Row(self.path, line_number, by_role, by_heading)
                row_count += 1
        if not row_count:
            raise DataError(f"{self.path} has a header but no rows.")

    @property
    def ends_within_row(self) -> bool:
        """Say whether the last line has neither its line break nor all its cells."""
        if self.lines[-1].endswith("\n"):
            return False
        (cells,) = deque(csv.reader(self.lines, delimiter=self.delimiter), maxlen=1)
        return any(map(str.strip, cells)) and len(cells) < len(self.headings)

    def _parse_records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of each record's first line, and its cells padded to the headings."""
        lines, start, column_count = self.lines, self.header_index + 1, len(self.headings)
        reader = csv.reader(lines[start:], delimiter=self.delimiter, skipinitialspace=True)
        while (first := start + reader.line_num) < len(lines):
            try:
                cells = next(reader)
                if any("\n" in cell for cell in cells):
                    _validate_quotes(
                        lines[first : start + reader.line_num], self.delimiter, column_count
                    )
            except csv.Error:
                problem = "a quote is not closed. Close it, or write a quote inside text as two."
                raise Row(self.path, first + 1, {}).make_error(problem) from None
            if any(cell.strip() for cell in cells[column_count:]):
                problem = (
                    f"more cells than headings. Put quotes round text with '{self.delimiter}'."
                )
                raise Row(self.path, first + 1, {}).make_error(problem)
            yield first + 1, [cell.strip() for cell in cells] + [""] * (column_count - len(cells))


def read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise DataError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is over {MAX_TABLE_BYTES // 10**6} MB. Split it into parts.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return lines


def iterate_headers(path: Path) -> Iterator[Table]:
    """Yield the table under each line and delimiter that could be its header."""
    lines = read_lines(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    for header_index, line in enumerate(lines[:MAX_HEADER_LINE]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            try:
                headings = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
            except csv.Error as error:
                raise DataError(f"{path} is not a table ({error}). Save it as CSV.") from None
            yield Table(path, headings, delimiter, lines, header_index)


def read_rows(path: Path, layouts: Sequence[Columns], optional: Columns) -> list[Row]:
    """Read the rows under the first line whose headings complete one of the layouts.

    Box columns are recognised in every table.
    """
    for table in iterate_headers(path):
        for layout in layouts:
            columns = find_columns(table.headings, {**BOX_COLUMNS, **layout, **optional})
            if columns.keys() >= layout.keys():
                return list(table.iterate_rows(columns))
    expected = " or ".join(f"'{','.join(layout)}'" for layout in layouts)
    raise DataError(f"{path} has no header that Lookalike knows. Name its columns {expected}.")


def normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).lower()


def find_columns(headings: list[str], columns: Columns) -> dict[str, int]:
    names = list(map(normalize_heading, headings))
    for roles in (CORNER_ROLES, EXTENT_ROLES):
        if set(roles) <= set(names):  # Alone, `width` and `height` describe a product.
            columns = {**columns, **{role: (role,) for role in roles}}
    return {
        role: names.index(name)
        for role, choices in columns.items()
        for name in reversed(choices)  # The first choice that is present wins.
        if name in names
    }


def _validate_quotes(lines: list[str], delimiter: str, column_count: int) -> None:
    """Refuse a record of several lines that has swallowed the rows after an unclosed quote."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    image_counts = [
        sum(Path(cell.strip('" \n')).suffix.lower() in IMAGE_SUFFIXES for cell in cells)
        for line in lines
        if len(cells := line.split(delimiter)) == column_count
    ]
    if np.count_nonzero(image_counts) > 1:  # A stray quote in a later row has closed it.
        raise csv.Error
