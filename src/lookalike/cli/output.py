"""Printing results."""

import dataclasses
import json
import sys
from typing import Any


def print_result(result: Any, text: str, as_json: bool) -> None:
    """Print a result as JSON, or the text that describes it."""
    print(json.dumps(result, default=convert_to_dict) if as_json else text)


def print_note(text: str) -> None:
    print(text, file=sys.stderr)


def convert_to_dict(result: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(result):
        names = (field.name for field in dataclasses.fields(result) if field.repr)
        return {name: getattr(result, name) for name in names}
    return result.model_dump(mode="json")
