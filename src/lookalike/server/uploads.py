"""Parsing multipart forms within limits, and without temporary files."""

from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from python_multipart.exceptions import FormParserError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from lookalike.server.middleware import MAX_FILES


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # No file is ever spooled to disk; the middleware bounds the body.


class UploadRoute(APIRoute):
    """Parses the form before FastAPI does, which has no setting for its limits or its spooling."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_upload(request: Request) -> Response:
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                try:
                    async with aclosing(request.stream()) as stream:
                        request._form = await _InMemoryParser(
                            request.headers, stream, max_files=MAX_FILES, max_fields=MAX_FILES
                        ).parse()
                except MultiPartException as error:
                    raise HTTPException(400, error.message) from None
                except FormParserError, ClientDisconnect:
                    raise HTTPException(400, "The body is not a whole multipart form.") from None
            return await handle_request(request)

        return handle_upload
