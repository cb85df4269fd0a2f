import csv
import io

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import lookalike
from lookalike.server import create_app


@pytest.fixture
def client(model, products, tmp_path):
    directories = sorted((products / "unseen").iterdir())[:4]
    Image.open(directories[0] / "00.jpg").save(tmp_path / "copy.png")
    with lookalike.Gallery(tmp_path / "shop.gallery", model) as gallery:
        for price, (label, directory) in enumerate(zip("abcd", directories, strict=True), 9):
            gallery.add(directory / "00.jpg", label=label, metadata={"price": price})
        gallery.add(tmp_path / "copy.png", label="a", metadata={"price": 9})
    with TestClient(create_app(galleries=[gallery.path]), "http://localhost:8000") as client:
        yield client


def get_labels(rows):
    return sorted(row["label"] for row in rows)


def test_similar_products_are_filtered_and_exclude_the_product(client):
    (search,) = client.post("/search", params={"like": "a", "where": "price<=11"}).json()
    assert get_labels(search["hits"]) == ["b", "c"]
    assert client.post("/search", params={"like": "a", "text": "milk"}).status_code == 422


def test_every_product_has_neighbors(client):
    rows = list(
        csv.DictReader(io.StringIO(client.get("/neighbors?k=2").content.decode("utf-8-sig")))
    )
    assert get_labels(rows) == list("aabbccdd")
    assert all(row["label"] != row["neighbor"] for row in rows)


def test_products_and_items_are_edited(client):
    edit = {"label": "oat milk", "metadata": {"price": None, "brand": "Acme"}}
    assert client.patch("/items?label=a", json=edit).json()["updated"] == 2
    items = client.get("/items?text=acme").json()
    assert [(i["label"], i["metadata"]) for i in items] == [("oat milk", {"brand": "Acme"})] * 2
    client.patch(f"/items/{items[0]['id']}", json={"label": "e"})
    assert get_labels(client.get("/items?text=acme").json()) == ["e", "oat milk"]
    assert client.patch("/items/999", json=edit).status_code == 404
    assert client.patch("/items?label=b", json={"title": "x"}).status_code == 422


def test_duplicates_are_listed_with_their_items(client):
    (group,) = client.get("/duplicates").json()
    assert (group["kind"], get_labels(group["items"])) == ("copy", ["a", "a"])
