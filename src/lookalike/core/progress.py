"""Progress, as a bar on a terminal's standard error or as calls to an observer."""

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MIN_TRACKED_ITEMS = 50

type Observer = Callable[[str, float], None]  # takes a step's title and its completed fraction

_bar_lock = threading.Lock()
_observation = ContextVar[tuple[Observer, threading.Lock] | None]("observation", default=None)


@contextmanager
def observe_progress(observer: Observer) -> Iterator[None]:
    """Send this thread's progress to `observer`, which may raise to cancel the work."""
    with _observation.set((observer, threading.Lock())):
        yield


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed fraction. Of nested steps, only the outer one shows."""
    observer, lock = _observation.get() or (None, _bar_lock)
    if not (observer or sys.stderr.isatty()) or not lock.acquire(blocking=False):
        yield lambda fraction: None
        return
    try:
        if observer:
            observer(title, 0)
            yield functools.partial(observer, title)
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=1)
            yield lambda fraction: bar.update(task, completed=fraction)
    finally:
        lock.release()


def track_progress[T](items: Iterable[T], total: int, title: str) -> Iterator[T]:
    if total < (2 if _observation.get() else MIN_TRACKED_ITEMS):
        yield from items
        return
    with show_progress(title) as update_progress:
        for completed, item in enumerate(items, 1):
            yield item
            update_progress(completed / total)
