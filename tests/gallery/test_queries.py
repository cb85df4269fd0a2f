"""Filters, similar products and finding by words."""

import csv

import numpy as np
import pytest
from support.helpers import make_clustered_vectors

from lookalike import Gallery
from lookalike.core.exceptions import SettingError
from lookalike.indexes import all_pairs

METADATA = [
    {"Price": 10, "size": ["S", "M"], "sku": "007", "added": "2026-03-01T10:00", "title": "Äpfel"},
    {"price": "9.50", "size": "m", "sku": "7", "added": "2026-11-02", "new": True},
    {"price": 2.0, "title": "Steel kettle 100%"},
    {"price": "on request"},
]


@pytest.fixture
def gallery(empty_gallery):
    vectors, _ = make_clustered_vectors(4, 1)
    empty_gallery.add_vectors(vectors, labels=list("abcd"), metadata=METADATA)
    return empty_gallery


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("price<=9.5", "bc"),
        ("price < 9.5", "c"),
        (["price>2", "price<100"], "ab"),
        ({"price>=": 10}, "a"),
        ({"price": 2}, "c"),
        ("price=9.5", "b"),
        ("price!=10", "bcd"),
        (["label!=a", "label!=b"], "cd"),
        ("size=M", "ab"),
        ("size!=s", "bcd"),
        ("sku=007", "a"),
        ("sku=7", "b"),
        ({"new": True}, "b"),
        ("added>=2026-06-01", "b"),
    ],
)
def test_filters(gallery, where, expected):
    hits = gallery.search_vector(np.ones(128), where=where).hits
    assert "".join(sorted(hit.label for hit in hits)) == expected
    assert "".join(item.label for item in gallery.list(where=where)) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("price<cheap", "needs a number"),
        ("size>3", "have text"),
        ("cost<5", "No item has the key"),
        ("price=<5", "KEY=VALUE"),
    ],
)
def test_a_filter_that_cannot_work_is_an_error(gallery, where, message):
    with pytest.raises(SettingError, match=message):
        gallery.list(where=where)


def test_filters_see_the_changes_of_another_connection(gallery):
    assert len(gallery.list(where="price<5")) == 1
    with Gallery(gallery.path) as other:
        other.edit(1, metadata={"price": 1})
        assert len(gallery.list(where="price<5")) == 2
        other.add_vectors(np.ones(128), metadata=[{"price": 3}])
        assert len(gallery.list(where="price<5")) == 3
        other.remove(3)
    assert [item.id for item in gallery.list(where="price!=1")] == [2, 4, 5]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("KETTLE steel", "c"), ("äpf", "a"), ("%", "c"), ("title", ""), ("d request", "d")],
)
def test_listing_by_words(gallery, text, expected):
    assert "".join(item.label for item in gallery.list(text=text)) == expected


def test_similar_products_leave_out_the_product_itself(empty_gallery, cli, tmp_path):
    vectors, labels = make_clustered_vectors(12, 3)
    vectors[3:6] += vectors[:3]
    empty_gallery.add_vectors(vectors, labels=[f"={label}" for label in labels])
    (search,) = cli("search", empty_gallery.path, "--like", "=0", "-k", 3, "--json").rows
    assert (search["hits"][0]["label"], len(search["hits"])) == ("=1", 3)
    assert "=0" not in {hit.label for hit in empty_gallery.search_like("=0", 99, by_item=True).hits}
    assert empty_gallery.search_like("=0", where="label!==1").hits[0].label != "=1"
    assert cli("search", empty_gallery.path, "--like", "none").status == 2
    cli("gallery", "neighbors", empty_gallery.path, "--out", out := tmp_path / "n.csv", "-k", 3)
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    assert len(rows) == 36
    assert [row["neighbor"] for row in rows[:3]] == [f"'{hit['label']}" for hit in search["hits"]]


def test_clustered_neighbours_agree_with_exact_ones(monkeypatch):
    vectors = make_clustered_vectors(60, 50)[0].astype(np.float32)
    expected = all_pairs.find_all_neighbours(vectors, vectors, 10)
    monkeypatch.setattr(all_pairs, "MIN_CLUSTERED_COUNT", 100)
    monkeypatch.setattr(all_pairs, "MAX_VISIT_COUNT", 2200)
    monkeypatch.setattr(all_pairs, "MAX_SCORE_COUNT", 3000)
    actual = all_pairs.find_all_neighbours(vectors, vectors, 10)
    assert (actual[:, :, None] == expected[:, None]).any(axis=2).mean() > 0.98
