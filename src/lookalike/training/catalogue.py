"""Training from one picture of each product, on generated hand-held views."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self

import numpy as np

from lookalike.core.arrays import Indices, Mask, Vectors
from lookalike.core.parallel import SkipLog
from lookalike.datasets import Dataset
from lookalike.images import ImageSource
from lookalike.models import Model
from lookalike.models.derivation import Tensors
from lookalike.scoring.resampling import FEW_CLASS_COUNT, resample_means
from lookalike.training.cross_fitting import FOLD_COUNT, Whitening

log = logging.getLogger(__name__)

MIN_PRODUCT_COUNT, MAX_PRODUCT_COUNT = 8, 120
VIEW_COUNT = 6
PICTURE_WEIGHT = 3  # The gap between a picture and its views matters more than that among views.
MAX_PAIRED_FRACTION = 0.2


def is_catalogue(data: Dataset) -> bool:
    """Say whether too few classes have a second image to learn from."""
    sizes = np.array([len(group) for group in data.group_by_class()])
    paired_limit = min(MAX_PAIRED_FRACTION * len(sizes), FEW_CLASS_COUNT)
    is_sparse = (sizes > 1).sum() < paired_limit and np.mean(sizes) < 2
    return bool(data.has_plain_classes and len(sizes) >= MIN_PRODUCT_COUNT and is_sparse)


class _Views(Sequence[ImageSource]):
    """Each is drawn when it is read, on the thread that embeds it."""

    def __init__(self, pictures: Sequence[ImageSource], seed: int) -> None:
        from lookalike.training.handheld import cut_out_product

        self._cutouts, self._seed = list(map(cut_out_product, pictures)), seed

    def __len__(self) -> int:
        return VIEW_COUNT * len(self._cutouts)

    def __getitem__(self, index: Any) -> Any:
        from lookalike.training.handheld import render_handheld_view

        others, rng = self._cutouts.copy(), np.random.default_rng([self._seed, index])
        return render_handheld_view(others.pop(index // VIEW_COUNT), others, rng)


@dataclass(frozen=True)
class CatalogueFit:
    """The scores are top-1 among the catalogue's pictures, before and after the projection."""

    tensors: Tensors  # empty unless the projection is better
    before: float
    after: float
    query_count: int
    is_real: bool  # whether the queries were the user's photos, not generated views

    @classmethod
    def fit(
        cls, model: Model, pictures: Dataset, photos: Dataset, seed: int, deadline: float | None
    ) -> Self:
        """`photos` are real ones of the same classes, to judge the result. There may be none."""
        rng = np.random.default_rng(seed)
        firsts = rng.permutation([group[0] for group in pictures.group_by_class()])
        sample = pictures.take(firsts[:MAX_PRODUCT_COUNT])
        model.get_runtime(len(sample))
        started, studio = monotonic(), model.embed_indexed(sample.images)[1]
        if deadline:
            seconds_each = (VIEW_COUNT + 2) * (monotonic() - started) / len(sample)
            count = max(int((deadline - monotonic()) / seconds_each), MIN_PRODUCT_COUNT)
            sample, studio = sample.take(np.arange(len(sample))[:count]), studio[:count]
        views = model.embed_indexed(_Views(sample.images, seed))[1]
        products = np.arange(len(views)) // VIEW_COUNT

        def fit_whitening(is_fitted: Mask) -> Whitening:
            own = np.flatnonzero(is_fitted).repeat(PICTURE_WEIGHT)
            rows = is_fitted[products]
            return Whitening.fit(
                np.vstack([studio[own], views[rows]]), np.append(own, products[rows])
            )

        whitening = fit_whitening(np.ones(len(studio), bool))
        photos = photos.take(np.flatnonzero(np.isin(photos.labels, pictures.labels)))
        if is_real := bool(len(photos)):
            known = model.embed_indexed(pictures.images)[1]
            readable, queries = model.embed_indexed(photos.images, SkipLog())
            units = photos.labels[readable]
            before = _find_first_hits(queries, known, pictures.labels) == units
            after = _find_first_hits(queries, known, pictures.labels, whitening) == units
        else:
            units, labels = products, np.arange(len(studio))
            before, after = (
                _find_first_hits(views, studio, labels) == units,
                np.zeros(len(views), bool),
            )
            for fold in range(FOLD_COUNT):
                rows, others = (
                    units % FOLD_COUNT == fold,
                    fit_whitening(labels % FOLD_COUNT != fold),
                )
                after[rows] = _find_first_hits(views[rows], studio, labels, others) == units[rows]
        is_better = np.quantile(resample_means(after.astype(float) - before, units), 0.1) > 0
        tensors = whitening.tensors if is_better else {}
        return cls(tensors, float(before.mean()), float(after.mean()), len(units), is_real)

    def describe(self) -> str:
        queries = "your val photos" if self.is_real else "generated views of held-out products"
        text = f"Top-1 on {queries}: {self.before:.3f} before, {self.after:.3f} after."
        if not self.tensors:
            return f"{text} That does not show a gain, so the built-in model is kept."
        return text + (
            " That cannot show a gain on real photos. To test it, put the catalogue in train/ and "
            "some photos in val/."
        ) * (not self.is_real)


def _find_first_hits(
    queries: Vectors, known: Vectors, labels: Indices, whitening: Whitening | None = None
) -> Indices:
    if whitening:
        queries, known = whitening.apply(queries), whitening.apply(known)
    return labels[(queries @ known.T).argmax(axis=1)]
