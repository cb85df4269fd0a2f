"""The headings of each kind of export, and choosing the columns of a table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lookalike.core.exceptions import DataError, SettingError, format_suggestion
from lookalike.datasets.table_reader import (
    BOX_COLUMNS,
    Columns,
    Table,
    find_columns,
    iterate_headers,
    normalize_heading,
)
from lookalike.datasets.tables import PATH_HEADINGS

USER_ROLES = ("label", "image", "title", "price", "status")
ROLE_ALIASES = {"key": "label", "path": "image", "images": "image"}
IMAGE_WORD = re.compile(r"image|img|photo|picture")
NOT_AN_IMAGE = re.compile(r"alt|position|count|width|height|caption|credit|id$")
IMAGE_SERIES = re.compile(rf"({IMAGE_WORD.pattern})s?(url|link|src|path|file)?s?\d*(url|link)?")
OTHER_KEYS = ("handle", "id", "productid", "itemid", "productcode", "itemnumber", "articlenumber")


@dataclass(frozen=True)
class ExportFormat:
    """Headings are normalized, and listed in order of preference."""

    name: str
    required_roles: tuple[str, ...]
    columns: Columns  # A role that starts with "image" holds images.
    # Columns that are not kept: costs, and links to paid files, must not reach a shop's visitors.
    private_pattern: str = ""
    published_values: tuple[str, ...] = ()
    unpublished_values: tuple[str, ...] = ("draft", "archived")


SHOPIFY = ExportFormat(
    "Shopify",
    ("label", "title", "image"),
    {
        "label": ("handle", "urlhandle"),
        "title": ("title",),
        "image": ("imagesrc", "productimageurl", "imagesource"),
        "image of variant": ("variantimage", "variantimageurl"),
        "price": ("variantprice", "price"),
        "sku": ("variantsku", "sku"),
        "status": ("status",),
    },
    r"costperitem|imageposition|imagealttext",
)
WOOCOMMERCE = ExportFormat(
    "WooCommerce",
    ("type", "title", "image", "status"),
    {
        "label": ("sku",),
        "id": ("id",),
        "type": ("type",),
        "title": ("name",),
        "image": ("images",),
        "price": ("regularprice",),
        "sale price": ("saleprice",),
        "parent": ("parent",),
        "status": ("published",),
    },
    r"download\d.*|purchasenote|costofgoods|meta.*cost.*|attribute\d+(visible|global|default)",
    published_values=("1", "true", ""),
)
GOOGLE_MERCHANT = ExportFormat(
    "Google Merchant",
    ("label", "title", "image"),
    {
        "label": ("id", "gid", "idid"),
        "parent": ("itemgroupid", "gitemgroupid"),
        "title": ("title", "gtitle", "titletitle"),
        "image": ("imagelink", "gimagelink", "imagelinkimagelink"),
        "price": ("price", "gprice"),
        "sale price": ("saleprice", "gsaleprice"),
        "status": ("status",),
    },
    r"g?(costofgoodssold|autopricingminprice)",
)
PLAIN = ExportFormat(
    "plain",
    ("image",),
    {
        **BOX_COLUMNS,
        "label": ("label", "class", "identity", "person", "sku", "name"),
        "image": PATH_HEADINGS,
        "status": ("status",),
    },
)


@dataclass(frozen=True)
class Layout:
    table: Table
    format: ExportFormat
    columns: dict[str, int]  # the index of each role
    image_indices: list[int]  # A heading may be repeated, so these are not roles.

    def describe(self) -> str:
        roles = {role: [self.columns[role]] for role in USER_ROLES if role in self.columns} | {
            "image": self.image_indices
        }
        parts = [
            f"{role} from {' and '.join(repr(self.table.headings[i]) for i in indices)}"
            for role, indices in roles.items()
        ]
        kind = "a plain table" if self.format is PLAIN else f"a {self.format.name} export"
        return f"{self.table.path.name} is {kind}: {', '.join(parts)}."


def choose_layout(path: Path, overrides: Mapping[str, str]) -> Layout:
    """`overrides` has the heading that the user chose for a role."""
    chosen = {_parse_role(role): normalize_heading(heading) for role, heading in overrides.items()}
    tables = list(iterate_headers(path))
    for table in tables:
        names = list(map(normalize_heading, table.headings))
        if not set(chosen.values()) <= set(names):
            continue
        for export in (SHOPIFY, WOOCOMMERCE, GOOGLE_MERCHANT, PLAIN):
            columns = find_columns(table.headings, export.columns)
            columns |= {role: names.index(name) for role, name in chosen.items() if role == "image"}
            if columns.keys() >= set(export.required_roles) and _is_export(export, names):
                return _complete_layout(table, export, columns, chosen)
    widest = max(tables, key=lambda table: sum(map(bool, table.headings)), default=None)
    if widest is None:
        raise DataError(f"{path} is empty. Export it again.")
    return _guess_layout(widest, chosen)


def _is_export(export: ExportFormat, names: list[str]) -> bool:
    """An image column that the user chose does not make a table an export."""
    return export is PLAIN or bool(set(export.columns["image"]) & set(names))


def _parse_role(role: str) -> str:
    if (name := ROLE_ALIASES.get(role.lower(), role.lower())) not in USER_ROLES:
        raise SettingError(f"`columns` has no role '{role}'. {format_suggestion(role, USER_ROLES)}")
    return name


def _guess_layout(table: Table, chosen: Mapping[str, str]) -> Layout:
    names = list(map(normalize_heading, table.headings))
    listed = ", ".join(filter(None, table.headings[:30]))[:500]
    if missing := set(chosen.values()) - set(names):
        raise SettingError(f"{table.path} has no column '{min(missing)}'. It has: {listed}.")
    indices = [
        index
        for index, name in enumerate(names)
        if IMAGE_WORD.search(name)
        and not NOT_AN_IMAGE.search(name)
        and "." not in table.headings[index]
    ] or [index for index, name in enumerate(names) if name == "url"]
    if len({re.sub(r"\d", "", names[index]) for index in indices}) != 1:
        found = " or ".join(repr(table.headings[index]) for index in indices)
        problem = (
            f"could have its images in {found}" if indices else f"has no column 'path' ({listed})"
        )
        raise DataError(f"{table.path} {problem}. Name the column: `columns` image=HEADING.")
    columns = find_columns(table.headings, PLAIN.columns) | {"image": indices[0]}
    return _complete_layout(table, PLAIN, columns, chosen)


def _complete_layout(
    table: Table, export: ExportFormat, columns: dict[str, int], chosen: Mapping[str, str]
) -> Layout:
    names = list(map(normalize_heading, table.headings))
    columns |= {role: names.index(name) for role, name in chosen.items()}
    if "label" in chosen and export is GOOGLE_MERCHANT:
        columns.pop("parent", None)
    if export is PLAIN and "label" not in columns:
        keys = [index for index, name in enumerate(names) if name in OTHER_KEYS]
        if len(keys) > 1:
            found = " or ".join(repr(table.headings[index]) for index in keys)
            raise DataError(
                f"The products of {table.path} could be labelled by {found}. Name the column: "
                "`columns` label=HEADING."
            )
        columns |= {"label": keys[0]} if keys else {}
    image_indices = [index for role, index in columns.items() if role.startswith("image")]
    first_name = re.sub(r"\d", "", names[columns["image"]])
    for index, name in enumerate(names if "image" not in chosen else []):
        is_next = name != names[columns["image"]] and re.sub(r"\d", "", name) == first_name
        if is_next or re.fullmatch(rf"g?(additional{IMAGE_SERIES.pattern})+", name):
            image_indices.append(index)
    return Layout(table, export, columns, list(dict.fromkeys(image_indices)))
