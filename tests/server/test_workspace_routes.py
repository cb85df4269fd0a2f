"""Creating galleries, products, undo, exports, previews and cases."""

import io
import time

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support.image_server import serve_images
from support.packaging import draw_photo, draw_print

import lookalike
from lookalike.core.progress import observe_progress
from lookalike.server import check_routes, create_app


@pytest.fixture
def open_client(model, tmp_path):
    def open_client(**options):
        app = create_app(model, directory=tmp_path / "stored", **options)
        return TestClient(app, "http://localhost")

    return open_client


@pytest.fixture
def client(open_client):
    with open_client() as client:
        client.post("/galleries", json={"name": "shop"})
        yield client


@pytest.fixture
def photos(products):
    return [path.read_bytes() for path in sorted((products / "unseen").glob("*/00.jpg"))]


def encode_png(pixels):
    Image.fromarray(np.asarray(pixels)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def wait_for_sync(client):
    while (status := client.get("/feed").json())["state"] == "running":
        time.sleep(0.02)
    return status


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "", "x" * 61, "a\0b", "SHOP"])
def test_a_gallery_name_cannot_leave_the_directory_or_replace_another(client, name, tmp_path):
    assert client.post("/galleries", json={"name": name}).status_code in (409, 422)
    assert list(tmp_path.rglob("*.gallery")) == [tmp_path / "stored/shop.gallery"]


def test_products_are_paged_with_the_unlabelled_first(client, photos):
    for photo, label in zip(photos, ["b", "", "a", "b", "c"], strict=False):
        client.post("/items", files={"images": photo}, data={"label": label})

    def list_products(query):
        return [(p["label"], p["item_count"]) for p in client.get(f"/products?{query}").json()]

    assert list_products("limit=2") == [(None, 1), ("a", 1)]
    assert list_products("after=a") == [("b", 2), ("c", 1)]
    assert list_products("after=&limit=1") == [("a", 1)]
    assert list_products("text=B") == list_products("where=label=b") == [("b", 2)]
    assert [item["id"] for item in client.get("/items?label=").json()] == [2]


def test_a_removal_is_undone_once_and_only_on_request(client, photos):
    for photo in photos[:2]:
        client.post("/items", files={"images": photo}, data={"label": "tea"})
    before = client.get("/items").json()
    client.delete("/items?label=tea&undo=key")
    statuses = [client.post("/items/restore?undo=key").status_code for _ in range(2)]
    assert (statuses, client.get("/items").json()) == ([200, 404], before)
    client.delete("/items/1")
    assert client.post("/items/restore?undo=").status_code == 404


def test_an_uploaded_table_reaches_no_file_and_no_private_address(client, products, photos):
    path = products / "unseen/product-20/00.jpg"
    table = {"table": ("<b>.csv", f"SKU,Image\nA,{path}\n")}
    response = client.post("/feed", files=table)
    assert (response.status_code, "<b>.csv names the file" in response.text) == (422, True)
    assert client.post("/feed/contents", files=table).json()["listings"][0]["files"] == [str(path)]
    with serve_images() as server:
        server.files["a.jpg"] = photos[0]
        client.post("/feed", files={"table": ("a.csv", f"SKU,Image\nA,{server.url}a.jpg\n")})
        assert (wait_for_sync(client)["state"], server.log) == ("failed", [])
    assert client.get("/items").json() == []


def test_a_shutdown_stops_a_sync_which_the_next_one_finishes(open_client, photos):
    with serve_images() as server:
        server.files = {f"{n}.jpg": photos[0] + bytes(n) for n in range(200)}
        server.latency = 0.05
        rows = "".join(f"A{name},{server.url}{name}\n" for name in server.files)
        table = {"table": ("export.csv", f"SKU,Image\n{rows}")}
        with open_client(allow_private=True) as client:
            client.post("/galleries", json={"name": "shop"})
            statuses = [client.post("/feed", files=table).status_code for _ in range(2)]
        assert statuses == [202, 409]
        server.latency = 0
        with open_client(allow_private=True) as client:
            assert client.get("/galleries").json()[0]["items"] < 200
            client.post("/feed", files=table)
            assert wait_for_sync(client)["state"] == "done"
            assert client.get("/galleries").json()[0]["items"] == 200


def test_a_preview_is_upright_before_it_is_cropped(client):
    image, exif = Image.new("RGB", (200, 100), "red"), Image.Exif()
    image.paste("blue", (100, 0, 200, 100))
    exif[0x0112] = 6  # The left half is shown on top.
    image.save(file := io.BytesIO(), "JPEG", exif=exif)
    files = {"image": file.getvalue()}
    response = client.post("/preview", params={"box": [0, 0.6, 1, 1]}, files=files)
    preview = Image.open(io.BytesIO(response.content))
    assert (preview.size, np.argmax(preview.getpixel((5, 5)))) == ((100, 80), 2)
    assert client.post("/preview", params={"box": [0.5, 0, 0.5, 1]}, files=files).status_code == 422


def test_staged_files_serve_one_case_of_several_products(client, monkeypatch):
    images = [draw_print(0), draw_print(1), draw_photo(draw_print(1))]
    files = [("images", (f"{n}.png", encode_png(image))) for n, image in enumerate(images)]
    *references, suspect = client.post("/uploads", files=files).json()
    case = {"images": [suspect], "references": references, "labels": ["tea", "soap"]}
    (exhibit,) = client.post("/case", json=case).json()["exhibits"]
    assert exhibit["check"]["label"] == "soap"
    assert client.post("/case", json=case).status_code == 404
    monkeypatch.setattr(check_routes, "MAX_STAGED_BYTES", 1000)
    assert client.post("/uploads", files=files).status_code == 413


def test_references_from_a_directory_of_fakes_are_refused(client, photos):
    files = [("images", photos[0]), ("references", ("bag/counterfeit/1.jpg", photos[1]))]
    assert "Give only genuine images" in client.post("/check", files=files).text


def test_an_observer_sees_the_progress(model, products):
    steps = []
    with observe_progress(lambda *step: steps.append(step)):
        lookalike.load(model).embed(products / "unseen/product-20")
    assert steps == [("Embedding", count / 6) for count in range(7)]
