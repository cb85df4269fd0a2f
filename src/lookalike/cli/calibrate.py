"""`lookalike calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.info import print_saved_model
from lookalike.cli.options import (
    Against,
    Data,
    Device,
    Json,
    ModelName,
    SameLabel,
)


def calibrate_model(
    data: Data,
    model: ModelName = "general",
    against: Against = None,
    false_accept: Annotated[
        float | None, Option(help="The rate to hold. By default the model's own, or 0.01.")
    ] = None,
    out: Annotated[Path | None, Option(help="Save a calibrated copy here instead.")] = None,
    same_label: SameLabel = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Set a model's thresholds from images that it was not trained on.

    Example: lookalike calibrate new-photos/ --model model/ --false-accept 0.001
    """
    lookalike.calibrate(
        data,
        lookalike.load(model, device),
        against=against,
        false_accept=false_accept,
        out=out,
        same_label=same_label,
    )
    print_saved_model(out or model, as_json)
