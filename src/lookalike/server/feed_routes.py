"""The routes that take a shop's export. An uploaded table never names a file of the server."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, UploadFile

from lookalike.core.exceptions import DataError, GalleryError, LookalikeError
from lookalike.core.progress import observe_progress
from lookalike.datasets import Catalogue
from lookalike.datasets.tables import TABLE_SUFFIXES
from lookalike.gallery import Changes, Gallery
from lookalike.images import Region, Upload, Url
from lookalike.server.galleries import SelectedGallery
from lookalike.server.progress import Step
from lookalike.server.routing import create_router, read_uploads

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileListing:
    label: str | None
    files: list[str]  # as the table spells them
    metadata: dict[str, Any]


@dataclass(frozen=True)
class TableContents:
    url_count: int
    listings: list[FileListing]  # those that name files


@dataclass(frozen=True)
class SyncStatus:
    table: str
    state: Literal["running", "done", "failed"] = "running"
    step: Step | None = None
    changes: Changes | None = None
    error: str | None = None


class FeedSyncs:
    """Each gallery's latest sync. It runs on its own thread, so it outlasts its request."""

    def __init__(self, allow_private: bool) -> None:
        self.statuses: dict[Path, SyncStatus] = {}
        self._allow_private, self._threads = allow_private, dict[Path, threading.Thread]()
        self._lock, self._is_stopping = threading.Lock(), False

    def start(self, gallery: Gallery, table: Upload, force: bool) -> SyncStatus:
        with self._lock:
            if (running := self.statuses.get(gallery.path)) and running.state == "running":
                raise GalleryError(f"{running.table} is still being imported. Wait for it.")
            status = self.statuses[gallery.path] = SyncStatus(table.name)
            thread = threading.Thread(target=self._run, args=(gallery, table, force))
            self._threads[gallery.path] = thread
            thread.start()
        return status

    def stop(self) -> None:
        """What is committed stays, and the next sync continues from there."""
        self._is_stopping = True
        for thread in self._threads.values():
            thread.join()

    def _run(self, gallery: Gallery, table: Upload, force: bool) -> None:
        def update_status(**fields: Any) -> None:
            self.statuses[gallery.path] = replace(self.statuses[gallery.path], **fields)

        def record_step(title: str, fraction: float) -> None:
            if self._is_stopping:
                raise GalleryError("The server was stopped.")
            update_status(step=Step(title, fraction))

        try:
            with _store_temporarily(table) as path, observe_progress(record_step):
                changes = gallery.sync(path, force=force, allow_private=self._allow_private)
            update_status(state="done", changes=changes)
        except LookalikeError as error:
            update_status(state="failed", error=str(error))
        except Exception:  # A client would otherwise poll for ever.
            log.exception("The sync of %s failed.", table.name)
            update_status(state="failed", error="It failed unexpectedly. See the server's log.")


@contextmanager
def _store_temporarily(table: Upload) -> Iterator[Path]:
    """Errors name the upload, not the temporary file."""
    if (suffix := Path(table.name).suffix.lower()) not in TABLE_SUFFIXES:
        raise DataError(f"{table.name} is not a table. Save it as CSV.")
    with tempfile.TemporaryDirectory(prefix="lookalike-") as directory:
        (path := Path(directory, f"upload{suffix}")).write_bytes(table)
        try:
            yield path
        except LookalikeError as error:
            raise type(error)(str(error).replace(str(path), table.name)) from None


def _read_contents(table: Upload) -> TableContents:
    with _store_temporarily(table) as path:
        listings = Catalogue(path, resolve_paths=False).listings
    images = [image for listing in listings for image in listing.images]
    if any(isinstance(image, Region) for image in images):
        raise DataError(f"{table.name} has boxes, which only 'lookalike gallery add' applies.")
    file_listings = [
        FileListing(listing.label, files, listing.metadata)
        for listing in listings
        if (files := [image.as_posix() for image in listing.images if isinstance(image, Path)])
    ]
    return TableContents(sum(isinstance(image, Url) for image in images), file_listings)


def create_feed_router(syncs: FeedSyncs) -> APIRouter:
    router = create_router()

    @router.post("/feed/contents")
    def read_table(table: UploadFile) -> TableContents:
        """The products of a table that names files, for the client to send to /items."""
        return _read_contents(*read_uploads([table]))

    @router.post("/feed", status_code=202)
    def start_sync(gallery: SelectedGallery, table: UploadFile, force: bool = False) -> SyncStatus:
        """Add, update and remove, to follow an export whose images are all URLs."""
        (upload,) = read_uploads([table])
        if listings := _read_contents(upload).listings:
            raise DataError(
                f"{upload.name} names the file {listings[0].files[0]}, and the server opens only "
                "URLs. Upload the images too."
            )
        return syncs.start(gallery, upload, force)

    @router.get("/feed")
    async def get_sync_status(gallery: SelectedGallery) -> SyncStatus | None:
        """The gallery's latest sync since the server started."""
        return syncs.statuses.get(gallery.path)

    return router
