"""`lookalike compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.options import (
    Device,
    Json,
    ModelName,
)
from lookalike.cli.output import print_result
from lookalike.core.exceptions import SettingError


def compare_images(
    a: Annotated[Path | None, Argument(help="An image.")] = None,
    b: Annotated[Path | None, Argument(help="Another image.")] = None,
    pairs: Annotated[Path | None, Option(help="A table with the columns a and b.")] = None,
    model: ModelName = "general",
    plot: Annotated[Path | None, Option(help="A PNG of where the two differ.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Say whether two images show the same thing.

    Example: lookalike compare a.jpg b.jpg --model model/
    """
    if a and b and not pairs:
        loaded_model = lookalike.load(model, device)
        if plot:
            lookalike.plot_comparison(a, b, plot, loaded_model)
        comparisons = [loaded_model.compare(a, b)]
    elif pairs and not a and not plot:
        from lookalike.datasets import read_unlabelled_pairs

        sources = read_unlabelled_pairs(pairs)
        comparisons = lookalike.load(model, device).compare_pairs(sources)
    else:
        raise SettingError("Give two images, or --pairs with a table of them and no --plot.")
    for result in comparisons:
        probability = (
            "" if result.probability is None else f", probability {result.probability:.3f}"
        )
        text = (
            f"{result.verdict}: similarity {result.similarity:.0f}{probability}, "
            f"distance {result.distance:.3f}  {result.a}  {result.b}\n  {result.reason}"
        )
        print_result(result, text, as_json)
