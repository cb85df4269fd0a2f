"""The `where` parameter: parsing it, and finding the items that pass."""

import json
import math
import operator
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from cachetools import LRUCache

from lookalike.core.arrays import Indices, Mask
from lookalike.core.exceptions import SettingError
from lookalike.gallery.entries import normalize_label
from lookalike.gallery.storage import Repository, Settings
from lookalike.gallery.storage.records import fold_text

# Texts such as "price<=5", or a dictionary. There a key may end with an operator, and a list,
# tuple or set stands for any one of its values.
type Filter = str | Iterable[str] | Mapping[str, Any]

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
# With a leading zero or many digits it is a code, which only its own spelling matches.
NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)", re.ASCII)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
CACHED_COLUMN_COUNT, CACHED_FILTER_COUNT = 16, 16


@dataclass(frozen=True)
class Condition:
    key: str  # folded
    operator: str
    values: tuple[str, ...]


def parse_filter(where: Filter) -> tuple[Condition, ...]:
    """All conditions must hold. The values of one key under `=` are alternatives."""
    values_by_test: dict[tuple[str, str], list[str]] = {}
    for key, symbol, value in _iterate_comparisons(where):
        options = value if isinstance(value, list | tuple | set) else [value]
        texts = [o if isinstance(o, str) else json.dumps(o, default=float) for o in options]
        test = fold_text(key.strip()), "=" if symbol == "==" else symbol
        values_by_test.setdefault(test, []).extend(texts)
    return tuple(Condition(*test, tuple(values)) for test, values in values_by_test.items())


def _iterate_comparisons(where: Filter) -> Iterator[tuple[str, str, Any]]:
    if isinstance(where, Mapping):
        for key, value in where.items():
            match = CONDITION.fullmatch(key)
            yield (
                (match[1], match[2], value) if match and not match[3].strip() else (key, "=", value)
            )
        return
    for text in [where] if isinstance(where, str) else where:
        if not (match := CONDITION.fullmatch(text.strip())) or match[3].startswith(("<", ">")):
            raise SettingError(
                f"`where` '{text}' is not KEY=VALUE. Write it like colour=red or 'price<=5'."
            )
        yield match[1], match[2], match[3].strip()


def _parse_number(text: str) -> float:
    return float(text) if NUMBER.fullmatch(text) else math.nan


class _Column:
    """One key's values in all items, each coded as an index into the distinct values."""

    def __init__(self, key: str) -> None:
        self.key, self.last_id = key, 0
        self._codes_by_id = np.zeros(0, np.int32)  # -1 for an item without the key
        self._extra_ids, self._extra_codes = np.zeros((2, 0), np.int64)  # a list's other elements
        self._numbers, self._codes_by_text = np.zeros(0), dict[str, int]()

    @property
    def is_empty(self) -> bool:
        return not self._codes_by_text

    def extend(self, ids: list[int], values: list[Any]) -> None:
        if any(isinstance(value, list) for value in values):
            lists = [value if isinstance(value, list) else [value] for value in values]
            ids = np.repeat(ids, list(map(len, lists))).tolist()
            values = [element for elements in lists for element in elements]
        is_label, known, new_numbers = self.key == "label", self._codes_by_text, []
        values = [v if type(v) in (str, int, float) else json.dumps(v) for v in values]
        codes_by_value = dict.fromkeys(values, 0)
        for value in codes_by_value:
            text = str(value) if is_label else fold_text(str(value))
            if text not in known:
                known[text] = len(known)
                number = _parse_number(text) if isinstance(value, str) else value
                new_numbers.append(math.nan if is_label else number)
            codes_by_value[value] = known[text]
        codes = np.fromiter(map(codes_by_value.__getitem__, values), np.int32, len(values))
        id_array = np.array(ids, np.int64)
        self._reserve(int(id_array.max(initial=0)))
        self._codes_by_id[id_array] = codes
        is_extra = self._codes_by_id[id_array] != codes
        self._extra_ids = np.append(self._extra_ids, id_array[is_extra])
        self._extra_codes = np.append(self._extra_codes, codes[is_extra])
        self._numbers = np.append(self._numbers, np.array(new_numbers, float))

    def find_items(self, condition: Condition, last_id: int) -> Mask:
        """Return a mask by id. For `!=`, it marks the items that have one of the values."""
        self._reserve(last_id)
        passes = np.append(self._test_values(condition), False)
        is_found = passes.take(self._codes_by_id[: last_id + 1])
        is_found[self._extra_ids[passes[self._extra_codes]]] = True
        return is_found

    def _reserve(self, last_id: int) -> None:
        if (missing_count := last_id + 1 - len(self._codes_by_id)) > 0:
            self._codes_by_id = np.pad(self._codes_by_id, (0, missing_count), constant_values=-1)

    def _test_values(self, condition: Condition) -> Mask:
        if condition.operator in ORDERINGS:
            passes = np.ones(len(self._numbers), bool)
            for value in condition.values:
                passes &= self._compare(condition, value)
            return passes
        passes = np.isin(self._numbers, [_parse_number(value) for value in condition.values])
        for value in condition.values:
            text = normalize_label(value) or "" if self.key == "label" else fold_text(value)
            if text in self._codes_by_text:
                passes[self._codes_by_text[text]] = True
        return passes

    def _compare(self, condition: Condition, value: str) -> Mask:
        compare = ORDERINGS[condition.operator]
        if ISO_DATE.fullmatch(value):
            dates = (ISO_DATE.match(text) for text in self._codes_by_text)
            return np.array([bool(date and compare(date[0], value)) for date in dates], bool)
        description = f"`where` '{self.key}{condition.operator}{value}'"
        if math.isnan(number := _parse_number(value)):
            raise SettingError(
                f"{description} needs a number such as 4.50, or a date such as 2026-12-31."
            )
        if len(self._numbers) and np.isnan(self._numbers).all():
            example = next(iter(self._codes_by_text))[:40]
            raise SettingError(
                f"{description} compares numbers, but the items have text: '{example}'."
            )
        return compare(self._numbers, number)


class FilterIndex:
    """Keeps the columns that filters have used in memory, until the items change."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._lock = repository, threading.Lock()
        self._version: Hashable = None
        self._columns = LRUCache[str, _Column](CACHED_COLUMN_COUNT)
        self._results = LRUCache[Hashable, Indices](CACHED_FILTER_COUNT)
        self._all_ids: Indices = np.zeros(0, np.int64)

    def select_ids(self, where: Filter | None) -> Indices | None:
        """Return the ascending ids that pass the filter, or None if there is no filter."""
        if not (conditions := parse_filter(where or ())):
            return None
        with self._lock, self._repository.transaction():
            settings = self._repository.read_settings()
            version = settings.removed, settings.restored, settings.relabelled, settings.edited
            if version != self._version:
                self._version, self._all_ids = version, np.zeros(0, np.int64)
                self._columns.clear()
                self._results.clear()
            if (cache_key := (conditions, settings.last_id)) not in self._results:
                self._results[cache_key] = self._evaluate(conditions, settings)
            return self._results[cache_key]

    def _evaluate(self, conditions: Iterable[Condition], settings: Settings) -> Indices:
        is_allowed = np.ones(settings.last_id + 1, bool)
        for condition in conditions:
            column = self._load_column(condition.key, settings)
            is_found = column.find_items(condition, settings.last_id)
            is_allowed &= ~is_found if condition.operator == "!=" else is_found
        if any(condition.operator != "!=" for condition in conditions):
            return np.flatnonzero(is_allowed)
        if len(self._all_ids) != settings.item_count:
            self._all_ids = self._repository.list_ids()
        return self._all_ids[is_allowed[self._all_ids]]

    def _load_column(self, key: str, settings: Settings) -> _Column:
        fields, column = self._repository.fields, self._columns.pop(key, None) or _Column(key)
        for block in fields.iterate_values(key, column.last_id, settings.last_id):
            column.extend(*block)
        column.last_id, self._columns[key] = settings.last_id, column
        if column.is_empty and key != "label" and settings.item_count:
            keys = ["label", *fields.list_keys()]
            if key not in map(fold_text, keys):
                raise SettingError(
                    f"No item has the key '{key}' of `where`. The keys are: {', '.join(keys)}."
                )
        return column
