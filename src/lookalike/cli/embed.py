"""`lookalike embed`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.options import (
    AllowPrivate,
    Columns,
    Device,
    Json,
    ModelName,
    Ray,
    parse_key_values,
)
from lookalike.cli.output import print_result


def embed_images(
    paths: Annotated[
        list[Path], Argument(help="Images, directories, or one table or shop export.")
    ],
    out: Annotated[Path, Option(help="The .npz or .parquet file; with --ray, a directory.")],
    model: ModelName = "general",
    columns: Columns = None,
    allow_private: AllowPrivate = False,
    ray: Ray = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Turn images into vectors.

    Example: lookalike embed photos/ --out vectors.npz
    """
    result = lookalike.write_embeddings(
        paths,
        out,
        model,
        columns=parse_key_values(columns, "columns"),
        allow_private=allow_private,
        ray=ray,
        device=device,
    )
    text = f"Wrote {result.images} vectors of {result.dimensions} numbers to {out}."
    print_result(result, text, as_json)
