"""`lookalike models`."""

from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.options import (
    Json,
)
from lookalike.cli.output import print_result


def list_models(
    fetch: Annotated[
        list[str] | None, Option(metavar="NAME", help="Download and prepare this one; repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the built-in models, or fetch them ahead of going offline.

    Example: lookalike models --fetch general --fetch patches
    """
    lookalike.fetch_models(fetch or [])
    for model in lookalike.list_models():
        status = "on this machine" if model.offline else "not downloaded"
        text = (
            f"{model.name:<14}{model.description}\n{'':<14}{model.repository}; {model.licence}; "
            f"{model.download_bytes / 1e6:.0f} MB, {status}"
        )
        print_result(model, text, as_json)
