"""`lookalike evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.options import (
    Against,
    Data,
    Device,
    Json,
    SameLabel,
)
from lookalike.cli.output import convert_to_dict, print_result
from lookalike.core.exceptions import SettingError
from lookalike.core.files import validate_output_file
from lookalike.reports.metric_names import format_metric_name


def evaluate_model(
    data: Data,
    models: Annotated[
        list[str] | None,
        Option("--model", help="By default 'general'. Repeat it to compare several."),
    ] = None,
    against: Against = None,
    one_shot: Annotated[int | None, Option(metavar="N", help="Add N-way one-shot trials.")] = None,
    report: Annotated[Path | None, Option(help="An HTML page to write.")] = None,
    same_label: SameLabel = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Measure a model on labelled images.

    Example: lookalike evaluate queries/ --against known/ --model model/ --report report.html
    """
    loaded_models = [lookalike.load(model, device) for model in models or ["general"]]
    if len(loaded_models) > 1:
        if report:
            raise SettingError("--report takes one --model.")
        options = {"against": against, "one_shot": one_shot, "same_label": same_label}
        _print_side_by_side(lookalike.evaluate_models(data, loaded_models, **options), as_json)
        return
    if report:
        from lookalike.reports.evaluation import REPORT_SUFFIXES

        validate_output_file(report, REPORT_SUFFIXES, filter(None, (data, against)))
    result = lookalike.evaluate(
        data,
        loaded_models[0],
        against=against,
        one_shot=one_shot,
        same_label=same_label,
    )
    lines = [
        f"{result.data}: {result.images} images; 95% intervals by resampling {result.resampled}"
    ]
    lines += [
        f"  {format_metric_name(key):<32}{score.value:.3f}  ({score.low:.3f} to {score.high:.3f})"
        for key, score in result.metrics.items()
    ]
    if report:
        lookalike.write_report(result, report)
        lines.append(f"Wrote {report}.")
    print_result(result, "\n".join(lines), as_json)


def _print_side_by_side(results: list[lookalike.ModelEvaluation], as_json: bool) -> None:
    if as_json:
        for result in results:
            fields = {"model": result.model, **convert_to_dict(result.evaluation)}
            print_result(fields | {"differences": result.differences}, "", as_json)
        return
    print("Each difference is from the first model, with its paired 95% interval.")
    print(" " * 34 + "".join(f"{Path(result.model).name[:34]:<36}" for result in results).rstrip())
    for key in dict.fromkeys(key for result in results for key in result.evaluation.metrics):
        cells = []
        for result in results:
            score, lead = result.evaluation.metrics.get(key), result.differences.get(key)
            cell = f"{score.value:.3f}" if score else "-"
            cells.append(
                f"{cell}  {lead.value:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})" if lead else cell
            )
        print(
            f"  {format_metric_name(key):<32}" + "".join(f"{cell:<36}" for cell in cells).rstrip()
        )
