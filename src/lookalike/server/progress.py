"""The progress of a long request, which its client may poll."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from lookalike.core.progress import observe_progress
from lookalike.server.routing import Text, create_router


@dataclass(frozen=True)
class Step:
    title: str
    fraction: float


@contextmanager
def _record_steps(steps: dict[str, Step], key: str) -> Iterator[None]:
    try:
        with observe_progress(lambda *step: steps.update({key: Step(*step)})):
            yield
    finally:
        steps.pop(key, None)


async def _get_recorder(
    request: Request,
    progress: Annotated[
        str | None, Query(max_length=100, description="A key of your choice, for /progress.")
    ] = None,
) -> AbstractContextManager[None]:
    return _record_steps(request.app.state.steps, progress) if progress else nullcontext()


# A route enters it on its own thread, around the work.
Progress = Annotated[AbstractContextManager[None], Depends(_get_recorder)]


def create_progress_router() -> APIRouter:
    router = create_router()

    @router.get("/progress")
    async def get_progress(request: Request, progress: Text) -> Step | None:
        """The current step of the running request that has this key."""
        return request.app.state.steps.get(progress)

    return router
