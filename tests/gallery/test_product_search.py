"""Galleries of `siglip2`. Its stand-in has random weights, so only keypoints find a product."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support.helpers import read_stored_bytes
from support.packaging import POSE, draw_photo, draw_print, draw_studio_picture

import lookalike
from lookalike import Gallery, Item
from lookalike.core.exceptions import SettingError
from lookalike.gallery.words import describe_item
from lookalike.server.app import create_app

TITLES = ["Oat Milk", "Goat milk", "Oat Biscuits", *(f"Fruit tea {n}" for n in range(3, 12))]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("shop"), ["SKU,Title,Aisle,Image"]
    for index, title in enumerate(TITLES):
        (root / f"catalogue/{index:03}").mkdir(parents=True)
        path = f"catalogue/{index:03}/studio.jpg"
        draw_studio_picture(draw_print(index)).save(root / path, quality=90)
        rows.append(f"{index:03},{title},{index % 2},{path}")
    (root / "products.csv").write_text("\n".join(rows))
    return root


@pytest.fixture
def gallery(siglip, shop, tmp_path):
    with Gallery(tmp_path / "shop.gallery", siglip) as gallery:
        gallery.add(shop / "products.csv")
        yield gallery


def forbid_text_tower(monkeypatch):
    monkeypatch.setattr(lookalike.Model, "embed_text", lambda *_: pytest.fail("It embedded text."))


def count_rows(gallery, table):
    with closing(sqlite3.connect(gallery.path)) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_photo_finds_its_studio_picture_and_the_outline(gallery, monkeypatch):
    forbid_text_tower(monkeypatch)
    for index in range(0, len(TITLES), 2):
        search = gallery.search(draw_photo(draw_print(index), np.roll(POSE, index // 2, axis=0)))
        first, *others = search.hits
        assert (first.label, first.title) == (f"{index:03}", TITLES[index])
        assert "keypoints align" in search.reason
        assert search.verdict != "unknown"
        expected_box = np.r_[POSE.min(axis=0), POSE.max(axis=0)] / (560, 460, 560, 460)
        np.testing.assert_allclose(first.box, expected_box, atol=0.03)
        assert not any(hit.box for hit in others)
        similarities = [hit.similarity for hit in search.hits]
        assert similarities == sorted(similarities, reverse=True)


def test_a_copy_matches_and_a_filtered_out_product_is_not_found(gallery, shop):
    search = gallery.search(shop / "catalogue/003/studio.jpg")
    assert (search.verdict, search.hits[0].label) == ("match", "003")
    assert search.hits[0].similarity == pytest.approx(100)
    search = gallery.search(draw_photo(draw_print(3)), 20, where={"aisle": 0})
    assert sorted(hit.label for hit in search.hits) == [f"{n:03}" for n in range(0, 12, 2)]
    assert "keypoints align with the item" not in search.reason
    assert gallery.search(draw_photo(draw_print(3)), where={"aisle": 7}).verdict == "unknown"


def test_a_studio_picture_is_found_behind_hundreds_of_nearer_items(gallery):
    photo = draw_photo(draw_print(5))
    (vector,), nearest = gallery.model.embed(photo).vectors, gallery.search(photo, 12).hits
    cosine = 1.03 - min(hit.distance for hit in nearest)
    noise = np.random.default_rng(0).normal(0, ((cosine**-2 - 1) / 768) ** 0.5, (400, 768))
    gallery.add_vectors(vector + noise)
    assert not any(hit.label for hit in gallery.search_vector(vector, 200).hits)
    assert gallery.search(photo).hits[0].label == "005"
    assert len(gallery.search(photo, 300).hits) == 300


def test_one_label_with_many_items_does_not_fill_the_hits(gallery):
    photo = draw_photo(draw_print(77))
    noise = np.random.default_rng(0).normal(0, 0.002, (300, 768))
    gallery.add_vectors(gallery.model.embed(photo).vectors + noise, labels=["many"] * 300)
    assert len({hit.label for hit in gallery.search(photo, 5).hits}) == 5
    hits = gallery.search(photo, 40, by_item=True, where={"label": "many"}).hits
    assert len({hit.id for hit in hits}) == 40


def test_words_find_titles_through_every_interface(gallery, cli, tmp_path):
    search = gallery.search_text("MILK, oat", 3)
    assert (search.verdict, search.hits[0].label, len(search.hits)) == ("unsure", "000", 3)
    plot = tmp_path / "hits.png"
    result = cli(
        "search", gallery.path, "--text", "milk", "--where", "aisle=1", "--plot", plot, "--json"
    )
    assert result.rows[0]["hits"][0]["label"] == "001"
    assert Image.open(plot).width > 500
    app = create_app(gallery.model, [gallery.path])
    with TestClient(app, base_url="http://127.0.0.1") as client:
        for request in ({"params": {"text": "biscuits"}}, {"data": {"text": "biscuits"}}):
            assert client.post("/search", **request).json()[0]["hits"][0]["label"] == "002"
        assert client.post("/search").status_code == 422
    assert cli("search", gallery.path).status == 2
    with pytest.raises(SettingError, match="no words"):
        gallery.search_text(" ?! ")


def test_a_model_without_a_text_tower_says_so(shop_gallery):
    with pytest.raises(SettingError, match="no text tower"):
        shop_gallery.search_text("oat milk")


def test_words_follow_an_edit_and_are_wiped_with_their_item(gallery, shop, monkeypatch):
    path = shop / "catalogue/007/studio.jpg"
    gallery.add(path, metadata={"Title": "Zymurgy kit"})
    assert gallery.search_text("zymurgy").hits[0].label == "007"
    forbid_text_tower(monkeypatch)
    gallery.add(draw_photo(draw_print(0)), label="000", metadata={"title": "oat milk"})
    gallery.remove(path)
    assert b"zymurgy" not in read_stored_bytes(gallery).lower()
    assert count_rows(gallery, "features") == count_rows(gallery, "words") == len(gallery)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((code, "") for code in ("051", "KX-2041", "item_0007", "a3f9c2e1", "B07XQ", "XK", None)),
        ("Arla-Milk-1.5%", "arla milk 1.5%"),
        ("juice/GodMorgon", "juice god morgon"),
        ("Äpple", "äpple"),
        ("豆乳", "豆乳"),
    ],
)
def test_only_a_label_of_words_describes_its_item(label, expected):
    assert describe_item(Item(1, label, None, {})) == expected


def test_a_new_gallery_uses_siglip2_and_numbered_labels_need_no_text_tower(
    siglip, shop, cli, tmp_path, monkeypatch
):
    forbid_text_tower(monkeypatch)
    sizes = {}
    for name, options in (("default", []), ("general", ["--model", "general"])):
        if options:
            monkeypatch.undo()
        assert cli("gallery", "add", tmp_path / name, shop / "catalogue", *options).status == 0
        with Gallery(tmp_path / name) as gallery:
            sizes[gallery.model.name] = gallery.path.stat().st_size
    assert 0 < sizes["siglip2"] - sizes["general"] < 64_000 * len(TITLES)


def test_an_upgrade_adds_keypoints_and_words_and_a_downgrade_drops_them(
    siglip, model, shop, tmp_path
):
    with Gallery(tmp_path / "g", model) as gallery:
        gallery.add(shutil.copytree(shop, tmp_path / "shop") / "products.csv")
        assert count_rows(gallery, "features") == 0
        gallery.upgrade(siglip)
        assert gallery.search(draw_photo(draw_print(4))).hits[0].box
        assert gallery.search_text("biscuits").hits[0].label == "002"
        gallery.upgrade(model)
        assert count_rows(gallery, "features") == count_rows(gallery, "words") == 0


@pytest.mark.slow
def test_labelled_queries_set_the_confidence_of_a_match(gallery, tmp_path):
    for index in range(len(TITLES)):
        (directory := tmp_path / f"queries/{index:03}").mkdir(parents=True)
        for seed in (100, 200):
            draw_photo(draw_print(index), seed=seed + index).save(directory / f"{seed}.jpg")
    rates = gallery.calibrate_on_queries(tmp_path / "queries", 0.1)
    assert (rates.queries, rates.top_1, rates.wrong_match) == (24, 1, 0)
    assert rates.absent_match <= 0.25
    verdicts = []
    for directory in tmp_path.glob("queries/*"):
        others = [item.label for item in gallery.list() if item.label != directory.name]
        verdicts += [s.verdict for s in gallery.search_many(directory, where={"label": others})]
    assert verdicts.count("match") == 1  # The threshold is the second highest of the 24.
    assert gallery.thresholds.min_confidence is not None
    assert gallery.calibrate().min_confidence is None
