"""Errors that a user can correct. Each message names the file or parameter, and the remedy.

A parameter is written in backticks, which the command line replaces with its flag.
"""

import difflib
from collections.abc import Iterable


class LookalikeError(Exception):
    """The base of every error that Lookalike raises on purpose."""


class ImageError(LookalikeError):
    """An image cannot be read."""


class DataError(LookalikeError):
    """A directory, table or array is not a usable data set."""


class ModelError(LookalikeError):
    """A model cannot be found, downloaded or opened."""


class GalleryError(LookalikeError):
    """A gallery cannot be opened or changed."""


class SettingError(LookalikeError):
    """A parameter or a recipe is invalid."""


class TrainingError(LookalikeError):
    """Training diverged and was stopped."""


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest choice, or lists all of them."""
    choices = list(choices)
    if closest := difflib.get_close_matches(value, choices, n=1):
        return f"Did you mean '{closest[0]}'?"
    return f"Choose from: {', '.join(choices)}."
