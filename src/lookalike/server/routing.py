"""What the routers share."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response, UploadFile

from lookalike.images.sources import Upload
from lookalike.server.uploads import UploadRoute

MAX_TEXT_LENGTH = 500

Text = Annotated[str, Query(max_length=MAX_TEXT_LENGTH)]
OptionalText = Annotated[str | None, Query(max_length=MAX_TEXT_LENGTH)]
Where = Annotated[
    list[str] | None, Query(description="Such as colour=red or price<=5.", max_length=50)
]


@dataclass(frozen=True)
class Refusal:
    detail: str


def create_router() -> APIRouter:
    error_responses: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal} for status in ("4XX", 422, 503)
    }
    return APIRouter(route_class=UploadRoute, responses=error_responses)


def declare_content(*media_types: str) -> dict[str, Any]:
    """Return the options of a route whose reply is not JSON."""
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def read_uploads(files: list[UploadFile]) -> list[Upload]:
    """The name is only displayed. Nothing that a client sends is opened as a path."""
    return [Upload(file.file.read(), file.filename or "<upload>") for file in files]
