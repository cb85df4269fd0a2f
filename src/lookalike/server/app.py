"""The application: its models and galleries, its errors, and its page."""

import functools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import anyio
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)

from lookalike.core.exceptions import GalleryError, LookalikeError, ModelError
from lookalike.core.files import StrPath
from lookalike.core.parallel import WORKER_COUNT
from lookalike.images import MAX_PIXELS
from lookalike.models import Model, load
from lookalike.server.check_routes import create_check_router
from lookalike.server.feed_routes import FeedSyncs, create_feed_router
from lookalike.server.galleries import DEFAULT_DIRECTORY, GalleryRegistry
from lookalike.server.gallery_routes import create_gallery_router
from lookalike.server.item_routes import create_item_router
from lookalike.server.middleware import (
    MAX_BODY_BYTES,
    MAX_FILES,
    MAX_IN_FLIGHT,
    RequestPolicyMiddleware,
    build_error_response,
)
from lookalike.server.model_routes import create_model_router
from lookalike.server.progress import create_progress_router

STATIC_DIRECTORY = Path(__file__).parent / "static"
LIMITS_DESCRIPTION = (
    f"A request may hold {MAX_BODY_BYTES // 10**6} MB and {MAX_FILES} files, each of up to "
    f"{MAX_PIXELS // 10**6} megapixels. Past {MAX_IN_FLIGHT} at once, the reply is 503."
)


def create_app(
    model: StrPath | Model | None = None,
    galleries: Sequence[StrPath] = (),
    token: str | None = None,
    directory: StrPath = DEFAULT_DIRECTORY,
    allow_private: bool = False,
    device: str = "auto",
) -> FastAPI:
    """The arguments are those of `serve`."""
    requested_model = None if model is None else load(model, device)
    open_galleries = GalleryRegistry(galleries, directory, requested_model, device)
    first_gallery = next(iter(open_galleries.by_name.values())) if galleries else None
    served_model = requested_model or (
        load(device=device) if first_gallery is None else first_gallery.model
    )
    served_model.get_runtime()  # The first request should not wait for the graph.
    syncs = FeedSyncs(allow_private)

    @functools.cache
    def load_check_model() -> Model:
        """`siglip2` is a default for search alone."""
        return (
            load(device=device)
            if served_model.verifies_hits and not requested_model
            else served_model
        )

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        # More threads than keep the cores busy would only hold more decoded images in memory.
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKER_COUNT + 2
        try:
            yield
        finally:
            await anyio.to_thread.run_sync(syncs.stop)
            open_galleries.close()

    app = FastAPI(
        title="Lookalike",
        version=version("lookalike"),
        description=LIMITS_DESCRIPTION,
        docs=None,  # Its pages load their scripts from a CDN.
        lifespan=manage_lifespan,
    )
    # This only adds the token form to the API docs.
    auth_dependencies = [Depends(HTTPBearer(auto_error=False))] if token else []
    app.state.galleries, app.state.steps = open_galleries, {}
    for router in (
        create_model_router(served_model),
        create_check_router(load_check_model),
        create_gallery_router(),
        create_item_router(),
        create_feed_router(syncs),
        create_progress_router(),
    ):
        app.include_router(router, dependencies=auth_dependencies)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.mount("/static-offline-docs", StaticFiles(packages=[("fastapi_offline", "static")]))
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    app.add_middleware(RequestPolicyMiddleware, token=token, registry=registry)

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def get_api_docs() -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / "docs.html")

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, dependencies=auth_dependencies)
    async def get_metrics() -> Response:
        """Counts and times for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(LookalikeError)
    async def handle_lookalike_error(request: Request, error: LookalikeError) -> Response:
        return build_error_response(
            409 if isinstance(error, GalleryError | ModelError) else 422, str(error)
        )

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        details = error.errors()[0]
        return build_error_response(422, f"{' '.join(map(str, details['loc']))}: {details['msg']}.")

    return app
