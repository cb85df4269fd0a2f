"""Gathering the rows of a table into products."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import DataError
from lookalike.datasets.catalogues.cells import (
    parse_price,
    parse_value,
    split_images,
    unescape_text,
)
from lookalike.datasets.catalogues.formats import PLAIN, WOOCOMMERCE, choose_layout
from lookalike.datasets.table_reader import Row, normalize_heading
from lookalike.images import Region, Url

log = logging.getLogger(__name__)

DERIVED_KEYS = ("title", "sku", "price", "max_price", "currency")
OPTION_NAME = re.compile(r"((?:option|attribute)\d+)name")


@dataclass(frozen=True, slots=True)
class Listing:
    label: str | None  # None if the table has no column for it
    images: list[Path | Region | Url]
    metadata: dict[str, Any]


class Catalogue:
    """An export has one listing for each product, and a plain table one for each row.

    Args:
        path: A CSV or TSV file.
        columns: The heading to use for a role, where the automatic choice is wrong.
        resolve_paths: Without it, paths stay as written, and no other file is looked at.
    """

    def __init__(
        self, path: Path, columns: Mapping[str, str] | None = None, resolve_paths: bool = True
    ) -> None:
        self._resolve_paths = resolve_paths
        layout = choose_layout(path, columns or {})
        log.info("%s", layout.describe())
        table, self._format = layout.table, layout.format
        self.path, self.headings, self.is_cut_off = path, table.headings, table.ends_within_row
        self.unpublished_labels: list[str | None] = []
        self._has_decimal_commas = table.delimiter == ";"
        self._role_headings = {role: table.headings[i] for role, i in layout.columns.items()}
        self._image_roles = [f"image {number}" for number in range(len(layout.image_indices))]
        # The keys that the table governs: where a listing lacks one, its stored value is cleared.
        self.keys: dict[str, None] = {}
        columns_by_role = {r: i for r, i in layout.columns.items() if not r.startswith("image")}
        repeated = dict(zip(self._image_roles, layout.image_indices, strict=True))
        rows = table.iterate_rows(columns_by_role | repeated, may_repeat=self._image_roles[1:])
        listings = list(
            self._read_plain(rows) if self._format is PLAIN else self._read_export(rows)
        )
        self.listings = [listing for listing in listings if listing.images]
        if unpublished_count := len(self.unpublished_labels):
            log.info("Left out %d draft or archived products.", unpublished_count)
        if len(self.listings) < len(listings):
            log.info("Left out %d products without an image.", len(listings) - len(self.listings))
        if not self.listings:
            raise DataError(f"{path} has no published product with an image.")

    def _read_plain(self, rows: Iterator[Row]) -> Iterator[Listing]:
        headings = self._role_headings
        kept_roles: dict[str, str] = {role: role for role in ("title", "price") if role in headings}
        kept_roles |= {"status": headings["status"]} if "status" in headings else {}
        if normalize_heading(headings.get("label", "")) == "sku":
            kept_roles["label"] = headings["label"]
        for row in rows:
            label = row.cells.get("label")
            label = label and " ".join(unescape_text(label).split())
            if not self._is_published(row):
                self.unpublished_labels.append(label)
                continue
            cells = row.other_cells | {key: row.cells[role] for role, key in kept_roles.items()}
            self.keys = self.keys or dict.fromkeys(cells)
            metadata = {key: self._parse(row, key, cell) for key, cell in cells.items() if cell}
            yield Listing(label, self._list_images([row]), metadata)

    def _read_export(self, rows: Iterator[Row]) -> Iterator[Listing]:
        for label, members in self._group_rows(rows).items():
            if not self._is_published(members[0]):
                self.unpublished_labels.append(label)
                continue
            published = [row for row in members if self._is_published(row)]
            yield Listing(label, self._list_images(published), self._merge_metadata(published))
            members.clear()

    def _group_rows(self, rows: Iterator[Row]) -> dict[str, list[Row]]:
        """The product's own row comes first, and then its variants and further images."""
        groups, labels_by_id = defaultdict[str, list[Row]](list), dict[str, str]()
        variations = []
        for row in rows:
            cells = row.cells
            own_key = cells.get("label") or cells.get("id")
            if not own_key:
                raise row.make_error(f"'{self._role_headings['label']}' is empty. Fill it in.")
            if self._format is WOOCOMMERCE and "variation" in cells["type"].lower():
                variations.append(row)
                continue
            key = own_key if self._format is WOOCOMMERCE else cells.get("parent") or own_key
            groups[label := " ".join(unescape_text(key).split())].append(row)
            labels_by_id[f"id:{cells.get('id')}"] = label
        for row in variations:
            parent = unescape_text(
                row.cells.get("parent") or row.cells.get("label") or row.cells["id"]
            )
            groups[labels_by_id.get(parent, parent)].append(row)
        return groups

    def _is_published(self, row: Row) -> bool:
        status = unescape_text(row.cells.get("status", "")).lower().removesuffix(".0")
        if self._format.published_values and status not in self._format.published_values:
            return status in ("publish", "published", "active", "yes")
        return status not in self._format.unpublished_values

    def _list_images(self, rows: Sequence[Row]) -> list[Path | Region | Url]:
        def read_path(row: Row, text: str) -> Path:
            return row.resolve_path(text) if self._resolve_paths else Path(text.replace("\\", "/"))

        images = [
            Url(text) if Url.is_url(text) else row.apply_box(read_path(row, text))
            for row in rows
            for role in self._image_roles
            for text in split_images(row.cells[role])
        ]
        return list(dict.fromkeys(images))

    def _merge_metadata(self, rows: Sequence[Row]) -> dict[str, Any]:
        """A value that differs between variants is a list. The price is the lowest."""
        values, option_names = defaultdict[str, dict[Any, None]](dict), dict[str, str]()
        prices: list[tuple[float, str]] = []
        for row in rows:
            for key, cell in self._list_cells(row, option_names):
                self.keys[key] = None
                if cell:
                    values[key][self._parse(row, key, cell)] = None
            cell = row.cells.get("sale price") or row.cells.get("price", "")
            prices += filter(None, [parse_price(row, cell, self._has_decimal_commas)])
        metadata = {key: [*v] if len(v) > 1 else next(iter(v)) for key, v in values.items()}
        titles = (row.cells["title"] for row in rows if row.cells["title"])
        derived: dict[str, Any] = {"title": unescape_text(next(titles, ""))}
        if prices:
            (lowest, currency), (highest, _) = min(prices), max(prices)
            derived |= {"price": lowest, "currency": currency}
            derived |= {"max_price": highest} if highest > lowest else {}
        else:  # such as "on request"
            derived["price"] = next(filter(None, (row.cells.get("price") for row in rows)), "")
        self.keys |= dict.fromkeys(DERIVED_KEYS)
        return metadata | {key: value for key, value in derived.items() if value != ""}

    def _list_cells(self, row: Row, option_names: dict[str, str]) -> Iterator[tuple[str, str]]:
        """An option's name, which only a product's first row has, is the key of its values."""
        yield "sku", row.cells.get("sku", row.cells.get("label", ""))
        for heading, cell in row.other_cells.items():
            if option := OPTION_NAME.fullmatch(normalize_heading(heading)):
                option_names[option[1]] = cell or option_names.get(option[1], "")
        for heading, cell in row.other_cells.items():
            if OPTION_NAME.fullmatch(name := normalize_heading(heading)):
                continue
            if key := option_names.get(name.removesuffix("s").removesuffix("value")):
                cells = cell.split(", ") if self._format is WOOCOMMERCE else [cell]
                yield from ((key, text) for text in cells if key.lower() not in DERIVED_KEYS)
            elif not re.fullmatch(self._format.private_pattern, name):
                yield heading, cell

    def _parse(self, row: Row, key: str, cell: str) -> Any:
        return parse_value(row, key, cell, self._has_decimal_commas)
