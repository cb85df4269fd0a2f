"""A verdict claims no more than the gallery, its model or the user's queries can show."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.helpers import write_onnx_embedder

import lookalike
from lookalike import Gallery
from lookalike.datasets.synthetic import draw_products
from lookalike.gallery.verdicts import decide_from_evidence
from lookalike.scoring.ranking import SearchEvidence


def make_vector(index, distance, dimensions=384):
    """Item `index` is 0.2 from every other item. Return a vector at `distance` from it."""
    basis = np.eye(dimensions)
    item = 0.8**0.5 * basis[0] + 0.2**0.5 * basis[2 + index]
    return (1 - distance) * item + (1 - (1 - distance) ** 2) ** 0.5 * basis[1]


def fill_gallery(gallery, label_count):
    vectors = [make_vector(i, 0, gallery.model.manifest.dimensions) for i in range(label_count)]
    gallery.add_vectors(vectors, labels=range(label_count))


@pytest.mark.parametrize("label_count", [6, 80])
@pytest.mark.parametrize("is_format_1", [False, True])
def test_one_picture_of_each_product_does_not_make_its_photos_unknown(
    label_count, is_format_1, tmp_path
):
    with Gallery(tmp_path / "g", "general") as gallery:
        fill_gallery(gallery, label_count)
        if is_format_1:
            stored = {"match_below": 0.15, "unknown_above": 0.2, "unrelated": 0.2, "tail": 9}
            with closing(sqlite3.connect(gallery.path)) as database, database:
                value = json.dumps(stored | {"items": label_count})
                database.execute("UPDATE settings SET value = ? WHERE name = 'thresholds'", [value])
        verdicts = [gallery.search_vector(make_vector(3, d)).verdict for d in (0.01, 0.45, 0.99)]
        assert verdicts == ["match", "unsure", "unknown"]


def test_a_few_unlike_products_do_not_make_a_sister_product_match(tmp_path):
    with Gallery(tmp_path / "g", "general") as gallery:
        gallery.add_vectors(np.eye(384)[:6], labels=range(6))
        sister = 0.8 * np.eye(384)[0] + 0.6 * np.eye(384)[9]
        assert gallery.search_vector(sister).verdict == "unsure"


def test_an_uncalibrated_model_needs_evidence_for_unknown(tmp_path):
    write_onnx_embedder(tmp_path / "embedder.onnx", 32)
    model = lookalike.import_onnx(tmp_path / "embedder.onnx", tmp_path / "model")
    with Gallery(tmp_path / "g", model) as gallery:
        fill_gallery(gallery, 5)
        search = gallery.search_vector(make_vector(3, 0.99, model.manifest.dimensions))
    assert search.verdict == "unsure"
    assert "labelled queries" in search.reason


@pytest.mark.parametrize(
    ("cosine", "lead", "verification", "expected"),
    [
        (0.75, 0.5, 0.9, "match"),
        (0.75, 0.0, 0.5, "unsure"),  # two sister products align
        (0.75, 0.02, 0.0, "unsure"),  # fruit
        (0.45, 0.05, 0.4, "unsure"),  # far, but aligned
        (0.45, 0.01, 0.0, "unknown"),
    ],
)
def test_the_shipped_bounds_weigh_the_evidence(cosine, lead, verification, expected):
    evidence = SearchEvidence(cosine, lead, verification, True, 50, 1 - cosine)
    bounds = lookalike.load("siglip2").search_bounds
    assert decide_from_evidence(evidence, 40, bounds, None, 0.01)[0] == expected


def test_calibrating_on_queries_reports_rates_and_ignores_the_gallerys_own_images(
    shop_gallery, catalogue, cli, tmp_path
):
    draw_products(tmp_path / "queries", range(20, 30), photos=4, seed=5)
    arguments = "gallery", "calibrate", shop_gallery.path, "--queries"
    refusal = cli(*arguments, catalogue)
    assert (refusal.status, "has 0 new images" in refusal.stderr) == (2, True)
    (rates,) = cli(*arguments, tmp_path / "queries", "--json").rows
    stocked = [
        path for path in tmp_path.glob("queries/*/*") if (catalogue / path.parent.name).exists()
    ]
    searches = shop_gallery.search_many(stocked)
    is_right = [
        s.hits[0].label == path.parent.name for s, path in zip(searches, stocked, strict=True)
    ]
    assert (rates["queries"], rates["top_1"]) == (40, np.mean(is_right))
    assert np.mean([search.verdict == "unknown" for search in searches]) <= 0.05
    shop_gallery.add(tmp_path / "queries/product-29")
    assert shop_gallery.thresholds.from_queries
