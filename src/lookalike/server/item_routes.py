"""The routes that list and change a gallery's items."""

import json
import threading
from pathlib import Path as FilePath
from typing import Annotated, Any

from cachetools import TTLCache
from fastapi import APIRouter, Form, HTTPException, Path, Query, Response, UploadFile
from pydantic import BaseModel, Field

from lookalike.gallery import Changes, Gallery, Item, Product, Removal
from lookalike.server.galleries import SelectedGallery
from lookalike.server.routing import (
    MAX_TEXT_LENGTH,
    OptionalText,
    Text,
    Where,
    create_router,
    declare_content,
    read_uploads,
)

MAX_ID = 2**63 - 1
MAX_METADATA_LENGTH = 100_000
UNDO_SECONDS, MAX_UNDO_BYTES = 600, 256 * 10**6

Id = Annotated[int, Path(ge=0, le=MAX_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]
UndoKey = Annotated[
    str | None, Query(max_length=100, description="A key of your choice, for /items/restore.")
]


class ItemEdit(BaseModel, extra="forbid"):
    label: str | None = Field(None, max_length=MAX_TEXT_LENGTH)
    metadata: dict[str, Any] = Field({}, max_length=200, description="null removes a key.")


def create_item_router() -> APIRouter:
    router, removals_lock = create_router(), threading.Lock()
    removals = TTLCache[tuple[FilePath, str], Removal](
        MAX_UNDO_BYTES, UNDO_SECONDS, getsizeof=lambda removal: removal.size_bytes
    )

    def remove_items(
        gallery: Gallery, ids: list[int], label: str | None, undo: str | None
    ) -> Changes:
        if not undo:
            return gallery.remove(ids, label=label)
        removal = gallery.remove_reversibly(ids, label=label)
        if removal.size_bytes > MAX_UNDO_BYTES:
            return Changes(removed=removal.changes.removed, warnings=("It is too large to undo.",))
        if removal.changes.removed:
            with removals_lock:
                removals[gallery.path, undo] = removal
        return removal.changes

    @router.get("/products")
    def list_products(
        gallery: SelectedGallery,
        text: Text = "",
        where: Where = None,
        after: OptionalText = None,
        limit: Limit = 100,
    ) -> list[Product]:
        """One item for each label. `after` is the last label of the previous page."""
        return gallery.list_products(text=text, where=where, after=after, limit=limit)

    @router.get("/items")
    def list_items(
        gallery: SelectedGallery,
        label: OptionalText = None,
        text: Text = "",
        where: Where = None,
        after: Annotated[int, Query(ge=0, le=MAX_ID)] = 0,
        limit: Limit = 100,
    ) -> list[Item]:
        return gallery.list(label=label, text=text, where=where, after=after, limit=limit)

    @router.patch("/items")
    def edit_label(gallery: SelectedGallery, label: Text, edit: ItemEdit) -> Changes:
        """Change every item of a product. A later sync keeps the change."""
        return _require_items(
            gallery.edit(label=label, new_label=edit.label, metadata=edit.metadata)
        )

    @router.patch("/items/{id}")
    def edit_item(gallery: SelectedGallery, id: Id, edit: ItemEdit) -> Changes:
        return _require_items(gallery.edit(id, new_label=edit.label, metadata=edit.metadata))

    @router.post("/items")
    def add_items(
        gallery: SelectedGallery,
        images: list[UploadFile],
        label: Annotated[str | None, Form(max_length=MAX_TEXT_LENGTH)] = None,
        metadata: Annotated[
            str, Form(max_length=MAX_METADATA_LENGTH, description="A JSON object.")
        ] = "{}",
    ) -> Changes:
        try:
            fields = {**json.loads(metadata)}
        except ValueError, TypeError, RecursionError:
            raise HTTPException(422, "metadata is not a JSON object.") from None
        return gallery.add(read_uploads(images), label=label, metadata=fields)

    @router.delete("/items")
    def remove_label(gallery: SelectedGallery, label: Text, undo: UndoKey = None) -> Changes:
        return remove_items(gallery, [], label, undo)

    @router.delete("/items/{id}")
    def remove_item(gallery: SelectedGallery, id: Id, undo: UndoKey = None) -> Changes:
        if not (changes := remove_items(gallery, [id], None, undo)).removed:
            raise HTTPException(404, f"There is no item {id}.")
        return changes

    @router.post("/items/restore")
    def restore_items(gallery: SelectedGallery, undo: Text) -> Changes:
        """Undo a removal of the last ten minutes that had this key."""
        with removals_lock:
            removal = removals.pop((gallery.path, undo), None)
        if removal is None:
            raise HTTPException(404, "This removal can no longer be undone. Add the images again.")
        return gallery.restore(removal)

    @router.get("/items/{id}/thumbnail", **declare_content("image/jpeg"))
    def get_thumbnail(gallery: SelectedGallery, id: Id) -> Response:
        if (content := gallery.thumbnail(id)) is None:
            raise HTTPException(404, f"Item {id} has no thumbnail.")
        return Response(content, media_type="image/jpeg")

    return router


def _require_items(changes: Changes) -> Changes:
    if not changes.updated + changes.unchanged:
        raise HTTPException(404, "There is no such item.")
    return changes
