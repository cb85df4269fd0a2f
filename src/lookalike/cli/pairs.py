"""`lookalike pairs`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.options import (
    Data,
    Json,
    Seed,
)
from lookalike.cli.output import print_result


def write_pair_lists(
    data: Data,
    out: Annotated[Path, Option(help="The directory to make.")],
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write balanced train, val and test pair lists that share no image.

    Example: lookalike pairs photos/ --out lists/
    """
    for part, count in lookalike.write_pairs(data, out, seed).items():
        path = out / f"{part}.csv"
        print_result(
            {"path": str(path), "pairs": count}, f"Wrote {count} pairs to {path}.", as_json
        )
