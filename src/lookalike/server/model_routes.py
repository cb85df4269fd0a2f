"""The routes that need no gallery: embedding, comparing and previewing."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response, UploadFile
from pydantic import Field

from lookalike.images import decode_image, encode_thumbnail
from lookalike.models import Comparison, Model
from lookalike.reports.heatmaps import render_comparison
from lookalike.server.routing import create_router, declare_content, read_uploads

Box = Annotated[
    list[Annotated[float, Field(ge=0, le=1)]] | None,
    Query(min_length=4, max_length=4, description="Left, top, right and bottom, as fractions."),
]


@dataclass(frozen=True)
class Vectors:
    paths: list[str]
    vectors: list[list[float]]
    skipped: list[str]


def create_model_router(model: Model) -> APIRouter:
    router = create_router()

    @router.get("/model")
    def describe_model() -> dict[str, Any]:
        """What the model is, what it was trained on, and its calibration."""
        return model.describe()

    @router.post("/embed")
    def embed_images(images: list[UploadFile]) -> Vectors:
        embeddings = model.embed(read_uploads(images))
        return Vectors(embeddings.paths, embeddings.vectors.tolist(), embeddings.skipped)

    @router.post("/compare")
    def compare_images(a: UploadFile, b: UploadFile) -> Comparison:
        return model.compare(*read_uploads([a, b]))

    @router.post("/compare/plot", **declare_content("image/png"))
    def plot_comparison(a: UploadFile, b: UploadFile) -> Response:
        """The two images side by side, marked where they differ."""
        first, second = read_uploads([a, b])
        return Response(render_comparison(first, second, model), media_type="image/png")

    @router.post("/preview", **declare_content("image/jpeg"))
    def render_preview(
        image: UploadFile, side: Annotated[int, Query(ge=16, le=4096)] = 192, box: Box = None
    ) -> Response:
        """The image as Lookalike reads it, cropped to `box` and reduced to `side` pixels."""
        (upload,) = read_uploads([image])
        decoded = decode_image(upload, None if box else side)
        if box:
            left, top, right, bottom = np.multiply(box, decoded.size * 2).round().tolist()
            if right <= left or bottom <= top:
                raise HTTPException(422, "box is empty. Select a larger part.")
            decoded = decoded.crop((left, top, right, bottom))
        return Response(encode_thumbnail(decoded, side), media_type="image/jpeg")

    return router
