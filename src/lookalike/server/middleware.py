"""The policy for every request: host, origin, token, body size and concurrency limits."""

import re
import secrets
import time

import anyio
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 100 * 10**6
MAX_FILES = 64
MAX_IN_FLIGHT = 32
UPLOAD_TIMEOUT_SECONDS = 30  # the longest pause within an upload

LOCAL_HOST_PATTERN = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
PUBLIC_PATHS = re.compile(r"/|/health|/docs|/openapi\.json|/(static|static-offline-docs)/[\w.-]+")
PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
INLINE_POLICY = f"{PAGE_POLICY}; style-src 'self' 'unsafe-inline'"
POLICIES_BY_PATH = {
    "/docs": INLINE_POLICY,
    "/check/report": INLINE_POLICY,
    "/case/report": INLINE_POLICY,
}
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
TOO_LARGE_MESSAGE = (
    f"The request is over {MAX_BODY_BYTES // 10**6} MB. Send fewer or smaller files."
)


def build_error_response(
    status: int, message: str, headers: dict[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)


class RequestPolicyMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, registry: CollectorRegistry) -> None:
        self._app, self._token, self._in_flight = app, token, 0
        self._request_counter = Counter(
            "lookalike_requests", "Replies", ["route", "status"], registry=registry
        )
        self._latency_histogram = Histogram(
            "lookalike_request_seconds", "Time to reply", ["route"], registry=registry
        )
        in_flight = Gauge("lookalike_requests_in_flight", "Uploads and changes", registry=registry)
        in_flight.set_function(lambda: self._in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, received_bytes = time.perf_counter(), 0

        async def receive_within_limits() -> Message:
            nonlocal received_bytes
            with anyio.move_on_after(UPLOAD_TIMEOUT_SECONDS):
                message = await receive()
                received_bytes += len(message.get("body", b""))
                if received_bytes > MAX_BODY_BYTES:
                    raise HTTPException(413, TOO_LARGE_MESSAGE)
                return message
            raise HTTPException(408, "The upload stalled. Send it again.")

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = {
                    "Content-Security-Policy": POLICIES_BY_PATH.get(scope["path"], PAGE_POLICY)
                }
                MutableHeaders(scope=message).update(SECURITY_HEADERS | policy)
                route = getattr(scope.get("route"), "path", "other")
                self._request_counter.labels(route, message["status"]).inc()
                self._latency_histogram.labels(route).observe(time.perf_counter() - started)
            await send(message)

        counts_in_flight = scope["method"] not in ("GET", "HEAD")
        if error_response := self._check_request(scope, counts_in_flight):
            await error_response(scope, receive, send_and_count)
            return
        self._in_flight += counts_in_flight
        try:
            await self._app(scope, receive_within_limits, send_and_count)
        finally:
            self._in_flight -= counts_in_flight

    def _check_request(self, scope: Scope, counts_in_flight: bool) -> JSONResponse | None:
        headers, is_public = Headers(scope=scope), PUBLIC_PATHS.fullmatch(scope["path"])
        host, origin = headers.get("host", ""), headers.get("origin")
        # Any site can point its own name at 127.0.0.1. With a token, that gains it nothing.
        if self._token is None and not LOCAL_HOST_PATTERN.fullmatch(host):
            return build_error_response(403, "This server answers only as localhost or 127.0.0.1.")
        is_cross_site = (
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_public
        )
        if is_cross_site or origin not in (None, f"http://{host}", f"https://{host}"):
            return build_error_response(403, "Requests from other sites are refused.")
        actual, expected = (
            headers.get("authorization", "").encode(),
            f"Bearer {self._token}".encode(),
        )
        if self._token and not is_public and not secrets.compare_digest(actual, expected):
            return build_error_response(
                401,
                "Send the token as 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return build_error_response(413, TOO_LARGE_MESSAGE)
        if counts_in_flight and self._in_flight >= MAX_IN_FLIGHT:
            return build_error_response(
                503, "The server is busy. Try again in a moment.", {"Retry-After": "1"}
            )
        return None
