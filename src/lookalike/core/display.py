"""Letting results show themselves in a notebook."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, Self


class Displayable:
    _display_images: Sequence[Any] = ()

    def _repr_html_(self) -> str:
        # By name, since `reports` imports the results' own packages.
        return importlib.import_module("lookalike.reports.notebook").render_result(self)

    def attach_images(self, images: Sequence[Any]) -> Self:
        """Keep what the display draws. It is no field, so JSON and comparisons ignore it."""
        vars(self)["_display_images"] = images
        return self


def is_notebook() -> bool:
    return "IPython" in sys.modules
