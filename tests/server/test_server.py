import http.client
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest
from fastapi.testclient import TestClient
from support.helpers import run_server

import lookalike
from lookalike.server import create_app, middleware

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def gallery_path(model, products, tmp_path):
    with lookalike.Gallery(tmp_path / "shop.gallery", model) as gallery:
        gallery.add(products / "unseen")
    return gallery.path


@pytest.fixture
def client(gallery_path):
    with TestClient(create_app(galleries=[gallery_path]), "http://localhost:8000") as client:
        yield client


@pytest.fixture
def photos(products):
    return sorted((products / "unseen").glob("*/*"))


def build_form(**fields):
    return [
        (name, (str(path), path.read_bytes())) for name, paths in fields.items() for path in paths
    ]


def test_routes_return_what_the_commands_print(client, cli, gallery_path, model, photos):
    a, b, model_options = photos[0], photos[9], ("--model", model.directory, "--json")
    assert [client.post("/compare", files=build_form(a=[a], b=[b])).json()] == cli(
        "compare", a, b, *model_options
    ).rows
    assert (
        client.post("/search?k=3", files=build_form(images=[a, b])).json()
        == cli("search", gallery_path, a, b, "-k", 3, "--json").rows
    )
    assert client.get("/items").json() == cli("gallery", "list", gallery_path, "--json").rows
    checks = client.post("/check", files=build_form(images=[b], references=photos[:6])).json()
    assert checks == cli("check", b, "--references", a.parent, *model_options).rows
    assert (
        client.post("/embed", files=build_form(images=[a])).json()["vectors"]
        == model.embed(a).vectors.tolist()
    )
    assert (
        'lookalike_requests_total{route="/compare",status="200"} 1' in client.get("/metrics").text
    )


def test_items_are_added_retrieved_and_removed(client, products):
    files = build_form(images=[products / "known/product-00/00.jpg"])
    (id,) = client.post(
        "/items", files=files, data={"label": "new", "metadata": '{"a": 1}'}
    ).json()["ids"]
    (hit,) = client.post("/search?where=a=1", files=files).json()[0]["hits"]
    assert (hit["id"], hit["label"], hit["path"]) == (id, "new", None)
    assert client.get(f"/items/{id}/thumbnail").content.startswith(b"\xff\xd8")
    assert [client.delete(f"/items/{id}").status_code for _ in range(2)] == [200, 404]
    assert client.delete("/items?label=product-20").json()["removed"] == 6


def test_only_uploaded_bytes_are_read_and_none_is_stored(
    client, photos, cache_directory, tmp_path, monkeypatch
):
    for request in (
        {"data": {"images": str(photos[0])}},
        {"files": {"images": (str(photos[0]), b"")}},
        {"json": {"images": [str(photos[0])]}},
    ):
        response = client.post("/search", **request)
        assert (response.status_code, type(response.json()["detail"])) == (422, str)
    lookalike.check(photos[0], photos[:4])  # The built-in models are prepared.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = {*cache_directory.rglob("*"), *tmp_path.rglob("*")}
    assert (
        client.post(
            "/check/evidence", files=build_form(images=photos[20:21], references=photos[21:25])
        ).status_code
        == 200
    )
    assert {*cache_directory.rglob("*"), *tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_sites_can_neither_read_nor_change(client, headers):
    assert client.get("/items/1/thumbnail", headers=headers).status_code == 403
    assert client.delete("/items/1", headers=headers).status_code == 403
    assert client.delete("/items/1", headers={"Origin": "http://localhost:8000"}).status_code == 200


def test_another_address_needs_a_token(cli, gallery_path):
    assert "needs a token" in cli("serve", "--host", "0.0.0.0").stderr
    client = TestClient(create_app(galleries=[gallery_path], token=TOKEN), "http://shop.example")
    for path in ("/items", "/items/1/thumbnail", "/model", "/metrics"):
        statuses = [
            client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code
            for token in ("no", TOKEN)
        ]
        assert (client.get(path).status_code, *statuses) == (401, 401, 200)
    assert client.get("/").status_code == client.get("/health").status_code == 200


def test_limits(client, photos, monkeypatch):
    assert client.post("/embed", files=build_form(images=photos[:1] * 65)).status_code == 400
    monkeypatch.setattr(middleware, "MAX_BODY_BYTES", 5000)
    assert client.post("/embed", files=build_form(images=photos[:1])).status_code == 413
    start = b'--x\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n'
    unsized = iter([start, b"0" * 9000])
    assert (
        client.post(
            "/embed", content=unsized, headers={"Content-Type": "multipart/form-data; boundary=x"}
        ).status_code
        == 413
    )


def begin_upload(base_url, photo):
    """Send all but the end of a request, and return a function that finishes it."""
    request = httpx2.Request("POST", f"{base_url}search", files=build_form(images=[photo]))
    body, connection = request.read(), http.client.HTTPConnection(urlsplit(base_url).netloc)
    connection.request("POST", "/search", body[:-9], dict(request.headers))
    return lambda: connection.send(body[-9:]) or connection.getresponse().status


@pytest.mark.slow
def test_overload_is_refused_and_shutdown_finishes_what_is_in_flight(gallery_path, photos):
    with (
        run_server("--gallery", gallery_path) as (base_url, process),
        httpx2.Client(base_url=base_url, trust_env=False) as client,
    ):
        pending_uploads = [
            begin_upload(base_url, photos[0]) for _ in range(middleware.MAX_IN_FLIGHT)
        ]
        while f"in_flight {middleware.MAX_IN_FLIGHT}" not in client.get("/metrics").text:
            pass
        assert client.post("/search", files=build_form(images=photos[:1])).status_code == 503
        process.send_signal(signal.SIGTERM)
        assert {finish() for finish in pending_uploads} == {200}


def test_concurrent_adds_and_searches_lose_nothing(client, products):
    def add_and_find(photo):
        (id,) = client.post("/items", files=build_form(images=[photo])).json()["ids"]
        return (
            client.post("/search", files=build_form(images=[photo])).json()[0]["hits"][0]["id"]
            == id
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(add_and_find, (products / "known").glob("*/0[01].jpg")))


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(gallery_path, tmp_path):
    with run_server("--gallery", gallery_path) as (base_url, _):
        options = "--checks", "not_a_server_error", "--max-examples", "7", "--seed", "1"
        options += "--phases", "fuzzing"  # The other phases take minutes.
        options += "--exclude-path", "/galleries"  # It would download a model.
        program = sys.executable.rsplit("/", 1)[0] + "/schemathesis"
        result = subprocess.run(
            [program, "run", f"{base_url}openapi.json", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout
