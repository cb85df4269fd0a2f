"""`lookalike audit`."""

import lookalike
from lookalike.cli.options import (
    Data,
    Device,
    Json,
    ModelName,
    SameLabel,
)
from lookalike.cli.output import print_note, print_result


def audit_dataset(
    data: Data,
    model: ModelName = "general",
    same_label: SameLabel = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find what would make a good score false: copies, wrong labels and shortcuts.

    Example: lookalike audit photos/
    """
    problems = lookalike.audit(data, lookalike.load(model, device), same_label=same_label)
    for problem in problems:
        print_result(problem, problem.message, as_json)
    print_note(f"Problems found: {len(problems) or 'none'}.")
