"""`lookalike info`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import lookalike
from lookalike.cli.options import (
    Json,
)
from lookalike.cli.output import print_result


def describe_model(
    model: Annotated[str, Argument(help="A model directory, or a built-in name.")] = "general",
    as_json: Json = False,
) -> None:
    """Describe a model.

    Example: lookalike info model/
    """
    loaded_model = lookalike.load(model)
    manifest, description = loaded_model.manifest, loaded_model.describe()
    lines = [
        f"Model {manifest.fingerprint[:12]} in {loaded_model.directory}",
        f"{manifest.network_name} at {manifest.preprocess.width} x {manifest.preprocess.height}, "
        f"in {description['precision']}; {manifest.dimensions} dimensions, "
        f"{manifest.distance} distance.",
    ]
    if record := manifest.training:
        lines.append(
            f"Trained on {record.images} images of {record.data}. {record.metric} on held-out "
            f"{record.held_out}: {record.before:.3f} before, {record.after:.3f} after."
        )
    calibration = manifest.check or manifest.calibration
    lines.append(calibration.describe() if calibration else "Not calibrated.")
    print_result({"folder": str(loaded_model.directory), **description}, "\n".join(lines), as_json)


def print_saved_model(directory: Path | str, as_json: bool) -> None:
    if as_json:
        describe_model(str(directory), as_json)
    else:
        print(f"Saved the model in {directory}.")
