"""Results as HTML fragments, for a notebook."""

import functools
from typing import Any

from lookalike.authenticity import Case
from lookalike.core.exceptions import ImageError
from lookalike.evaluation import Evaluation
from lookalike.evaluation.side_by_side import ModelEvaluations
from lookalike.gallery import Search
from lookalike.images import ImageSource
from lookalike.models import Comparison, Model
from lookalike.reports import plots
from lookalike.reports.case import CaseSummary, render_case_page, render_checks
from lookalike.reports.evaluation import encode_figure, encode_thumbnail_url, render_evaluation_page
from lookalike.reports.metric_names import format_metric_name
from lookalike.reports.templates import render_template


@functools.singledispatch
def render_result(result: object) -> str:
    raise NotImplementedError  # IPython then shows the text form.


@render_result.register
def _render_model(model: Model) -> str:
    record = model.manifest.training
    figures = plots.plot_learning_curves(record) if record and record.epochs else {}
    return _render_fragment(model=model, figures={k: encode_figure(v) for k, v in figures.items()})


@render_result.register
def _render_comparison(comparison: Comparison) -> str:
    return _render_fragment(comparison=comparison, images=_encode_images(comparison))


@render_result.register
def _render_search(search: Search) -> str:
    return _render_fragment(search=search, images=_encode_images(search))


@render_result.register
def _render_case(case: Case) -> str:
    return render_case_page(CaseSummary.from_case(case), render_checks(case), is_fragment=True)


@render_result.register
def _render_evaluation(evaluation: Evaluation) -> str:
    return render_evaluation_page(evaluation, is_fragment=True)


@render_result.register
def _render_model_evaluations(results: ModelEvaluations) -> str:
    keys = dict.fromkeys(key for result in results for key in result.evaluation.metrics)
    return _render_fragment(results=results, metrics={key: format_metric_name(key) for key in keys})


def _render_fragment(**values: Any) -> str:
    return render_template("notebook.html", is_fragment=True, **values)


def _encode_images(result: Comparison | Search) -> list[str]:
    def encode_image(image: ImageSource | None) -> str:
        try:
            return "" if image is None else encode_thumbnail_url(image)
        except ImageError:  # The file has gone since.
            return ""

    return list(map(encode_image, result._display_images))
