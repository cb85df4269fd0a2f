"""The routes that list, create and search galleries."""

import io
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Form, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel

from lookalike.duplicates import Duplicate, DuplicateKind
from lookalike.gallery import Gallery, Item, Search
from lookalike.gallery.similar import write_neighbors
from lookalike.gallery.thresholds import ThresholdSummary
from lookalike.server.galleries import Registry, SelectedGallery
from lookalike.server.progress import Progress
from lookalike.server.routing import (
    MAX_TEXT_LENGTH,
    OptionalText,
    Where,
    create_router,
    declare_content,
    read_uploads,
)


@dataclass(frozen=True)
class GalleryDescription:
    name: str
    items: int
    subject: str
    path: str
    model: str
    reads_text: bool

    @classmethod
    def describe(cls, name: str, gallery: Gallery) -> Self:
        model = gallery.model
        details = model.preprocess.subject, str(gallery.path), model.name, model.has_text_tower
        return cls(name, len(gallery), *details)


class NewGallery(BaseModel, extra="forbid"):
    name: str
    model: Literal["siglip2", "general", "imagenet", "faces"] | None = None


@dataclass(frozen=True)
class ItemDuplicates:
    paths: list[str]
    kind: DuplicateKind
    keep: str
    duplicates: list[Duplicate]
    items: list[Item]


def create_gallery_router() -> APIRouter:
    router = create_router()

    @router.get("/galleries")
    def list_galleries(registry: Registry) -> list[GalleryDescription]:
        return [GalleryDescription.describe(*entry) for entry in registry.by_name.items()]

    @router.post("/galleries")
    def create_gallery(registry: Registry, gallery: NewGallery) -> GalleryDescription:
        """Without `model`, it takes the one that the server was started with, or `siglip2`."""
        name = gallery.name.strip()
        return GalleryDescription.describe(name, registry.create(name, gallery.model))

    @router.get("/thresholds")
    def describe_thresholds(gallery: SelectedGallery) -> ThresholdSummary:
        """What the verdicts of a search rest on."""
        return gallery.describe_thresholds()

    @router.post("/search")
    def search(
        gallery: SelectedGallery,
        images: list[UploadFile] | None = None,
        text: OptionalText = None,
        form_text: Annotated[str | None, Form(alias="text", max_length=MAX_TEXT_LENGTH)] = None,
        k: Annotated[int, Query(ge=1, le=1000)] = 5,
        like: OptionalText = None,
        form_like: Annotated[str | None, Form(alias="like", max_length=MAX_TEXT_LENGTH)] = None,
        where: Where = None,
        by_item: bool = False,
        all_faces: bool = False,
    ) -> list[Search]:
        """Search for each of `images`, for `text`, or for the products `like` a label.

        `text` and `like` are query parameters or form fields.
        """
        text, like = text or form_text, like or form_like
        if bool(images) + bool(text) + bool(like) != 1:
            raise HTTPException(422, "Give either images, text or like.")
        if text:
            return [gallery.search_text(text, k, where=where, by_item=by_item)]
        if like:
            return [gallery.search_like(like, k, where=where, by_item=by_item)]
        uploads = read_uploads(images or [])
        return gallery.search_many(uploads, k, where=where, by_item=by_item, all_faces=all_faces)

    @router.get("/neighbors", **declare_content("text/csv"))
    def list_neighbors(
        gallery: SelectedGallery, k: Annotated[int, Query(ge=1, le=100)] = 10
    ) -> Response:
        """The similar products of every product."""
        write_neighbors(text := io.StringIO(), gallery.neighbors(k))
        return Response(text.getvalue(), media_type="text/csv")

    @router.get("/duplicates")
    def list_duplicates(gallery: SelectedGallery, progress: Progress) -> list[ItemDuplicates]:
        with progress:
            groups = [(group.details, list(group)) for group in gallery.duplicates()]
        return [ItemDuplicates(g.paths, g.kind, g.keep, g.duplicates, items) for g, items in groups]

    return router
