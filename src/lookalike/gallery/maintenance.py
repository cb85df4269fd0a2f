"""The state that a gallery derives from its items: the index, the log and the thresholds."""

from collections.abc import Callable
from contextlib import suppress

from lookalike.core.exceptions import GalleryError, ModelError
from lookalike.gallery.index import refresh_index
from lookalike.gallery.storage import Repository
from lookalike.gallery.thresholds import refresh_thresholds
from lookalike.models import Model


def refresh_derived_state(repository: Repository, load_model: Callable[[], Model]) -> None:
    """Every write ends here, and so finishes what a killed process left undone."""
    from filelock import FileLock

    with FileLock(repository.lock_path):
        refresh_index(repository)
        # SQLite's log keeps old pages, and removed faces in them, until it is emptied.
        if (settings := repository.read_settings()).removed != settings.wiped:
            if not repository.checkpoint(wait=True):
                raise GalleryError(
                    f"A reader keeps removed items in {repository.path}-wal. Repeat the command."
                )
            repository.write_settings(wiped=settings.removed)
        model = None
        with suppress(ModelError, GalleryError):  # Removing works even if the model is lost.
            model = load_model()
        if model:
            refresh_thresholds(repository, model)
        repository.checkpoint()  # Between writes, the main file alone is complete.
