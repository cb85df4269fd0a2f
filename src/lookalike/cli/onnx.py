"""`lookalike import` and `lookalike export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.info import print_saved_model
from lookalike.cli.options import (
    Json,
    Overwrite,
    SubjectName,
)
from lookalike.cli.output import print_result
from lookalike.core.exceptions import SettingError


def import_model(
    file: Annotated[Path, Argument(help="An ONNX network from RGB images to vectors.")],
    out: Annotated[Path, Option(help="The model directory to make.")],
    subject: SubjectName = None,
    mean: Annotated[str, Option(metavar="R,G,B", help="For pixels in 0..1.")] = "0.485,0.456,0.406",
    std: Annotated[str, Option(metavar="R,G,B", help="For pixels in 0..1.")] = "0.229,0.224,0.225",
    size: Annotated[
        int | None, Option(min=16, max=2048, help="If the file takes any size.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn any ONNX embedder into a model directory.

    Example: lookalike import embedder.onnx --out model/ --subject face
    """
    try:
        means, deviations = ([float(part) for part in text.split(",")] for text in (mean, std))
    except ValueError:
        raise SettingError("--mean and --std take numbers, like 0.5,0.5,0.5.") from None
    lookalike.import_onnx(
        file, out, subject=subject, mean=means, std=deviations, size=size, overwrite=overwrite
    )
    print_saved_model(out, as_json)


def export_model(
    model: Annotated[str, Argument(help="A model directory, or a built-in name.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    int8: Annotated[bool, Option("--int8", help="A quarter of the size.")] = False,
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, and check it against the model.

    Example: lookalike export model/ --out model.onnx
    """
    agreement = lookalike.export_onnx(model, out, int8=int8)
    text = f"Wrote {out}. Its vectors have a similarity of {agreement:.1f} to the model's."
    print_result({"out": str(out), "agreement": agreement}, text, as_json)
