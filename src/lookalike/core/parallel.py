"""Processing many images on every core, and the one policy for unreadable ones."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from typing import NoReturn

from lookalike.core.exceptions import ImageError

log = logging.getLogger(__name__)

WORKER_COUNT = min(os.process_cpu_count() or 1, 32) + 1  # The extra thread hides file latency.

type ErrorHandler = Callable[[int, ImageError], None]  # takes the index of the failed item
type Outcome[Result] = tuple[int, Result | ImageError]


def raise_error(index: int, error: ImageError) -> NoReturn:
    raise error


def ignore_error(index: int, error: ImageError) -> None:
    pass


class SkipLog:
    """An error handler that logs and records each unreadable image.

    A job of exactly one image has nothing to continue with, so its error is raised.
    """

    def __init__(self, image_count: int | None = None) -> None:
        self._image_count = image_count
        self.messages: list[str] = []

    def __call__(self, index: int, error: ImageError) -> None:
        if self._image_count == 1:
            raise error
        log.warning("Skipped: %s", error)
        self.messages.append(str(error))


def map_images[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    on_error: ErrorHandler = raise_error,
    worker_count: int = WORKER_COUNT,
) -> Iterator[tuple[int, Result]]:
    """Yield (index, result) in order, with bounded prefetching.

    An item that raises `ImageError` is passed to `on_error`, on the calling thread, and omitted.
    """

    def process_chunk(indices: Sequence[int]) -> list[Outcome[Result]]:
        outcomes: list[Outcome[Result]] = []
        for index in indices:
            try:
                outcomes.append((index, function(items[index])))
            except ImageError as error:
                outcomes.append((index, error))
        return outcomes

    def generate_outcomes() -> Iterator[Outcome[Result]]:
        if len(items) == 1:
            yield from process_chunk([0])
            return
        chunk_size = min(max(len(items) // (16 * worker_count), 1), 16)
        with ThreadPoolExecutor(worker_count) as pool:
            pending: deque[Future[list[Outcome[Result]]]] = deque()
            for indices in batched(range(len(items)), chunk_size, strict=False):
                pending.append(pool.submit(process_chunk, indices))
                if len(pending) > 2 * worker_count:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    for index, outcome in generate_outcomes():
        if isinstance(outcome, ImageError):
            on_error(index, outcome)
        else:
            yield index, outcome
