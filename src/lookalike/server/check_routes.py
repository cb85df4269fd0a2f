"""The routes that check suspects against references."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from cachetools import TTLCache
from fastapi import APIRouter, Form, HTTPException, Response, UploadFile
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from lookalike.authenticity import Case, Check, check
from lookalike.authenticity.inputs import References
from lookalike.datasets.fakes import parse_product_label
from lookalike.images import Upload
from lookalike.models import Model
from lookalike.reports.case import (
    CaseSummary,
    RenderedCheck,
    render_case_csv,
    render_case_page,
    render_checks,
)
from lookalike.server.progress import Progress
from lookalike.server.routing import create_router, declare_content, read_uploads

STAGING_SECONDS, MAX_STAGED_BYTES = 600, 10**9
MAX_CASE_IMAGES = 2000  # of each role

Labels = Annotated[list[str] | None, Form(description="The product of each reference.")]


@dataclass(frozen=True)
class Evidence:
    exhibits: list[RenderedCheck]
    skipped: list[str]
    report: str  # an HTML page
    csv: str


class StagedCase(BaseModel, extra="forbid"):
    """The keys are from /uploads."""

    images: list[str] = Field(min_length=1, max_length=MAX_CASE_IMAGES)
    references: list[str] = Field(min_length=1, max_length=MAX_CASE_IMAGES)
    labels: list[str] | None = None


@dataclass(frozen=True)
class CaseResult:
    summary: CaseSummary
    exhibits: list[RenderedCheck]


def _group_references(references: list[Upload], labels: list[str] | None) -> References:
    for reference in references:  # A page sends a chosen directory's files under their paths.
        if parse_product_label(reference.name.rpartition("/")[0])[1] == "fake":
            raise HTTPException(422, f"{reference.name} is among fakes. Give only genuine images.")
    if not labels or not any(labels):
        return references
    if len(labels) != len(references) or not all(label.strip() for label in labels):
        raise HTTPException(422, "Give a label for each reference, or for none.")
    products = defaultdict[str, list[Upload]](list)
    for reference, label in zip(references, labels, strict=True):
        products[label.strip()].append(reference)
    return products


def create_check_router(load_model: Callable[[], Model]) -> APIRouter:
    router, staged_lock = create_router(), threading.Lock()
    staged = TTLCache[str, Upload](MAX_STAGED_BYTES, STAGING_SECONDS, getsizeof=len)

    def check_uploads(
        images: list[UploadFile], references: list[UploadFile], labels: list[str] | None
    ) -> Case:
        products = _group_references(read_uploads(references), labels)
        return check(read_uploads(images), products, load_model())

    @router.post("/check")
    def check_images(
        images: list[UploadFile], references: list[UploadFile], labels: Labels = None
    ) -> list[Check]:
        return list(check_uploads(images, references, labels))

    @router.post("/check/report", response_class=HTMLResponse)
    def render_report(
        images: list[UploadFile], references: list[UploadFile], labels: Labels = None
    ) -> str:
        case = check_uploads(images, references, labels)
        return render_case_page(CaseSummary.from_case(case), render_checks(case))

    @router.post("/check/evidence")
    def render_evidence(
        images: list[UploadFile], references: list[UploadFile], labels: Labels = None
    ) -> Evidence:
        """The checks with their heat maps, and the report in both forms."""
        case = check_uploads(images, references, labels)
        summary, exhibits = CaseSummary.from_case(case), render_checks(case)
        table = render_case_csv(summary, [exhibit.check for exhibit in exhibits])
        return Evidence(exhibits, case.skipped, render_case_page(summary, exhibits), table)

    @router.post("/uploads")
    def stage_uploads(images: list[UploadFile]) -> list[str]:
        """Keep files in memory for one /case, or for ten minutes, and return their keys."""
        uploads = {secrets.token_urlsafe(): upload for upload in read_uploads(images)}
        with staged_lock:
            staged.expire()
            if staged.currsize + sum(map(len, uploads.values())) > MAX_STAGED_BYTES:
                limit = MAX_STAGED_BYTES // 10**6
                raise HTTPException(413, f"Over {limit} MB are waiting. Check fewer files at once.")
            staged.update(uploads)
        return list(uploads)

    @router.post("/case")
    def check_case(case: StagedCase, progress: Progress) -> CaseResult:
        """Check more files than one request can hold."""
        with staged_lock:
            uploads = {key: staged.pop(key, None) for key in {*case.images, *case.references}}
        if None in uploads.values():
            raise HTTPException(404, "An upload has expired or was used. Send the files again.")
        images, references = (
            [upload for key in keys if (upload := uploads[key]) is not None]
            for keys in (case.images, case.references)
        )
        with progress:
            result = check(images, _group_references(references, case.labels), load_model())
            return CaseResult(CaseSummary.from_case(result), render_checks(result))

    @router.post("/case/report", **declare_content("text/html", "text/csv"))
    def render_case(case: CaseResult, format: Literal["html", "csv"] = "html") -> Response:
        """The report of a reply of /case, to which a client has added a name and details."""
        if format == "csv":
            content = render_case_csv(case.summary, [exhibit.check for exhibit in case.exhibits])
        else:
            content = render_case_page(case.summary, case.exhibits)
        return Response(content, media_type=f"text/{format}")

    return router
