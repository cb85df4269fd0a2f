"""A check's evidence, as an HTML page and as CSV."""

import functools
import io
import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from lookalike.authenticity import Case, Check, ReferenceTest
from lookalike.authenticity.heatmaps import (
    DISPLAY_SIDE,
    compute_finding_heatmap,
    load_display_image,
)
from lookalike.authenticity.results import Finding
from lookalike.core.arrays import PixelBox
from lookalike.core.files import REPORT_SUFFIXES, StrPath, validate_output_file, write_file
from lookalike.core.parallel import map_images
from lookalike.core.progress import track_progress
from lookalike.core.spreadsheets import write_csv_rows
from lookalike.images import Box, decode_image, encode_thumbnail, resize_to_fit
from lookalike.models import Model
from lookalike.reports.heatmaps import mark_regions, overlay_heatmap
from lookalike.reports.templates import encode_data_url, render_template

MAX_CELL_LENGTH = 4000
MAX_CROP_COUNT = 4
CROP_SIDE = 240


@dataclass(frozen=True)
class RenderedCheck:
    """The images are `data:` URLs."""

    check: Check
    suspect: str  # with its regions or heat map
    plain: str
    reference: str  # empty if the suspect shows none
    aligned: str  # the suspect laid on `reference`; empty unless a print was compared
    aligned_regions: list[Box]  # as fractions of `aligned` and `reference`
    crops: list[list[str]]  # each region in the reference and in the suspect, enlarged


@dataclass(frozen=True)
class CaseSummary:
    """What a report says besides its checks. A client may keep it, and add the last two fields."""

    checked_at: str
    version: str
    references: dict[str, str]
    fingerprints: dict[str, str]
    tests: list[ReferenceTest]
    skipped: list[str]
    name: str = ""
    details: dict[str, str] = field(default_factory=dict)  # such as the seller

    @classmethod
    def from_case(cls, case: Case) -> Self:
        checked_at = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        inputs = case.references, case.fingerprints, case.tests, case.skipped
        return cls(checked_at, version("lookalike"), *inputs)


def order_findings(case: Case) -> list[Finding]:
    """The most suspect come first, and those that show no product last."""
    return sorted(case.findings, key=lambda item: (item.check.label is None, -item.check.deviation))


def render_checks(case: Case) -> list[RenderedCheck]:
    ordered = order_findings(case)
    rendered = map_images(functools.partial(_render_finding, model=case.model), ordered)
    return [check for _, check in track_progress(rendered, len(ordered), "Drawing")]


def _render_finding(finding: Finding, model: Model) -> RenderedCheck:
    check, judgement = finding.check, finding.judgement
    image = load_display_image(finding.image, model)
    plain, regions = _encode_image(image), check.regions[:MAX_CROP_COUNT]
    if check.label is None:
        return RenderedCheck(check, plain, plain, "", "", [], [])
    if not (pair := judgement.aligned_pair):
        heatmap = overlay_heatmap(compute_finding_heatmap(finding, model))
        reference = _encode_image(load_display_image(judgement.nearest.source, model))
        full = decode_image(finding.image) if regions else image
        crops = [[_encode_crop(full, box)] for box in regions]
        return RenderedCheck(check, _encode_image(heatmap), plain, reference, "", [], crops)
    marked = mark_regions(
        image, np.array(check.regions) / (image.info["full_size"] * 2) if regions else []
    )
    sides = [decode_image(content) for content in (pair.reference, pair.suspect)]
    return RenderedCheck(
        check,
        _encode_image(marked),
        plain,
        encode_data_url(pair.reference),
        encode_data_url(pair.suspect),
        [tuple((np.array(box) / (sides[0].size * 2)).round(4).tolist()) for box in pair.regions],
        [[_encode_crop(side, box) for side in sides] for box in pair.regions[:MAX_CROP_COUNT]],
    )


def _encode_image(image: Image.Image) -> str:
    return encode_data_url(encode_thumbnail(image, DISPLAY_SIDE))


def _encode_crop(image: Image.Image, box: PixelBox) -> str:
    left, top, right, bottom = box
    margin = max(right - left, bottom - top) // 4
    start = max(left - margin, 0), max(top - margin, 0)
    crop = image.crop(
        (*start, min(right + margin, image.width), min(bottom + margin, image.height))
    )
    return _encode_image(resize_to_fit(crop, CROP_SIDE, Image.Resampling.BICUBIC, enlarge=True))


def render_case_page(
    summary: CaseSummary, rendered_checks: list[RenderedCheck], is_fragment: bool = False
) -> str:
    checks = [rendered.check for rendered in rendered_checks]
    return render_template(
        "case.html",
        is_fragment=is_fragment,
        case=summary,
        rendered_checks=rendered_checks,
        counts=Counter(check.verdict if check.label else "no product" for check in checks),
    )


def render_case_csv(summary: CaseSummary, checks: Sequence[Check]) -> str:
    """One row for each suspect. A blank cell of its own takes the case's detail of that name."""
    thresholds = {name: test.consistent_below for test in summary.tests for name in test.references}
    headings = list({**summary.details, **{key: "" for check in checks for key in check.metadata}})
    own_headings = [field.name for field in fields(Check) if field.name != "metadata"]
    common = {
        "model_fingerprint": summary.fingerprints.get("Model"),
        "checked_at": summary.checked_at,
        "references": _join_cell(summary.references.values()),
        "skipped": _join_cell(summary.skipped),
    } | ({"case": summary.name} if summary.name else {})
    own_headings += ["suspect_above", "consistent_below", *common]
    rows: list[list[Any]] = [
        own_headings + [f"{h} (table)" if h in own_headings else h for h in headings]
    ]
    for check in checks:
        threshold = thresholds.get(check.nearest)
        cells = asdict(check) | common | {"regions": json.dumps(check.regions)}
        cells |= {"suspect_above": threshold and 1, "consistent_below": threshold}
        details = [check.metadata.get(key) or summary.details.get(key, "") for key in headings]
        rows.append([*map(cells.get, own_headings), *details])
    write_csv_rows(text := io.StringIO(), rows)
    return text.getvalue()


def _join_cell(texts: Iterable[str]) -> str:
    return textwrap.shorten("; ".join(texts), MAX_CELL_LENGTH)


def write_case(case: Case, out: StrPath) -> None:
    """Write a check's evidence.

    Args:
        case: What `check` returned.
        out: An `.html` file, which holds the images, or a `.csv` file.
    """
    input_paths = [*case.references.values(), *(check.image for check in case)]
    validate_output_file(out, REPORT_SUFFIXES, input_paths)
    summary = CaseSummary.from_case(case)
    if Path(out).suffix.lower() == ".csv":
        write_file(out, render_case_csv(summary, [item.check for item in order_findings(case)]))
    else:
        write_file(out, render_case_page(summary, render_checks(case)))
