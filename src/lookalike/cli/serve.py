"""`lookalike serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.options import AllowPrivate, Device


def run_server(
    model: Annotated[str | None, Option(help="By default the gallery's, or 'general'.")] = None,
    gallery: Annotated[list[Path] | None, Option(help="A gallery to serve, or make.")] = None,
    host: Annotated[
        str, Option(help="Any address but this machine's own needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    token: Annotated[
        str | None, Option(envvar="LOOKALIKE_TOKEN", help="What clients must send.")
    ] = None,
    directory: Annotated[
        Path, Option(help="Where the page creates galleries. Those in it are served too.")
    ] = Path("lookalike-galleries"),
    allow_private: AllowPrivate = False,
    device: Device = "auto",
    open_browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve the HTTP API and its page.

    Example: lookalike serve --gallery shop.gallery
    """
    lookalike.serve(
        model, gallery or [], host, port, token, open_browser, directory, allow_private, device
    )
