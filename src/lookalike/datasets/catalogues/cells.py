"""What a cell holds: several images, a number or a price."""

import functools
import re
import unicodedata

from lookalike.datasets.table_reader import Row, normalize_heading
from lookalike.images import IMAGE_SUFFIXES

type Value = str | int | float

# A comma may also be part of a URL or of a file's name, so what is around it decides.
BEFORE_URL = re.compile(r"[\s,;|]+(?=https?://)", re.IGNORECASE)
AFTER_FILE = re.compile(
    rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\s*[,;|\n]\s*", re.IGNORECASE
)
NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,9})?", re.ASCII)
DECIMAL_COMMA = re.compile(r"-?(0|[1-9]\d{0,14}),\d{1,2}", re.ASCII)
SCIENTIFIC = re.compile(r"\d(\.\d+)?[eE][-+]\d\d", re.ASCII)
MONEY = re.compile(r"([^\d\s.,-]{0,4})\s*(\d[\d\s.,'\u2019]{0,20}?)\s*([^\d\s.,-]{0,4})")
TEXT_HEADING = re.compile(
    r".*(sku|skus|gtin|barcode|isbn|mpn|code|number|version|title|name|handle|phone)|g?id|ean|upc|zip"
)


def split_images(cell: str) -> list[str]:
    parts: list[str] = []
    for part in BEFORE_URL.split(cell):
        parts += [part] if "://" in part else AFTER_FILE.sub("\\1\0", part).split("\0")
    return [text for part in parts if (text := part.strip(" ,;|\n"))]


def unescape_text(cell: str) -> str:
    """Exports put an apostrophe before what a spreadsheet would change, such as 007 or -1."""
    return cell[1:] if re.match(r"'[-+=@\d]", cell) else cell


def parse_value(row: Row, heading: str, cell: str, has_decimal_commas: bool) -> Value:
    is_price = _classify_heading(heading) == "price"
    if is_price and (price := parse_price(row, cell, has_decimal_commas)):
        return price[0]
    return parse_plain_value(heading, cell, has_decimal_commas)


def parse_plain_value(heading: str, cell: str, has_decimal_commas: bool = False) -> Value:
    """Identifiers, and numbers with leading zeros, stay text."""
    if _classify_heading(heading) == "text" or cell.startswith("'"):
        return unescape_text(cell)
    if has_decimal_commas and DECIMAL_COMMA.fullmatch(cell):
        return float(cell.replace(",", "."))
    if number := NUMBER.fullmatch(cell):
        return float(cell) if number[2] else int(cell)
    return cell


def parse_price(row: Row, cell: str, has_decimal_commas: bool) -> tuple[float, str] | None:
    """Return the amount and the currency, or None for a text such as "on request"."""
    text = unicodedata.normalize("NFKC", unescape_text(cell))
    if SCIENTIFIC.fullmatch(text):
        return float(text), ""
    if not (match := MONEY.fullmatch(text)):
        return None
    digits, currency = re.sub(r"[\s'\u2019]", "", match[2]), match[1] or match[3]
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits) and ("," in digits or has_decimal_commas):
        raise row.make_error(f"the price '{cell}' may be in thousands. Write it with two decimals.")
    *groups, last = re.split(r"[.,]", digits)
    separators = re.findall(r"[.,]", digits)
    has_fraction = bool(separators) and separators.count(separators[-1]) == 1
    whole = groups if has_fraction else [*groups, last]
    if any(len(group) not in (2, 3) for group in whole[1:]):
        return None
    return float(f"{''.join(whole)}.{last if has_fraction else 0}"), currency


@functools.lru_cache(maxsize=1024)
def _classify_heading(heading: str) -> str:
    name = normalize_heading(heading)
    if TEXT_HEADING.fullmatch(name) or re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", heading):
        return "text"
    return "price" if name.endswith("price") else "other"
