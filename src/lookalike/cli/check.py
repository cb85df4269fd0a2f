"""`lookalike check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lookalike
from lookalike.cli.options import (
    Device,
    Json,
    ModelName,
    Reports,
    SubjectName,
)
from lookalike.cli.output import print_note, print_result
from lookalike.core.files import REPORT_SUFFIXES, validate_output_file


def check_suspects(
    images: Annotated[list[Path], Argument(help="The suspects: images, directories or tables.")],
    references: Annotated[
        list[Path],
        Option(
            help="A genuine image, a directory of them or of one subdirectory for each product."
        ),
    ],
    model: ModelName = "general",
    subject: SubjectName = None,
    report: Reports = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Check suspects against genuine references.

    Example: lookalike check suspects/ --references genuine/ --report case.html
    """
    for path in report or []:
        validate_output_file(path, REPORT_SUFFIXES, [*images, *references])
    case = lookalike.check(images, references, lookalike.load(model, device), subject=subject)
    for result in case:
        finding = (
            f"{result.label}, deviation {result.deviation:.2f}" if result.label else "no product"
        )
        print_result(
            result, f"{result.verdict}: {finding}  {result.image}\n  {result.reason}", as_json
        )
    for test in case.tests:
        print_note(f"{test.label}: {test.description}")
    for path in report or []:
        lookalike.write_case(case, path)
        print_note(f"Wrote {path}.")
