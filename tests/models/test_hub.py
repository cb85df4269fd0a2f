"""Models from a hub, which the test serves on loopback."""

import hashlib
import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from support.helpers import write_onnx_embedder

import lookalike
from lookalike.core.exceptions import ModelError

pytestmark = pytest.mark.slow

FIRST_COMMIT, SECOND_COMMIT = "1" * 40, "2" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, dict(self.headers)))
        revision, filename = self.path.split("/")[-2:]
        commit = self.server.refs.get(revision, revision)
        content = (self.server.commits[commit] / filename).read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    write_onnx_embedder(tmp_path / "e.onnx", 32)
    second = lookalike.import_onnx(tmp_path / "e.onnx", tmp_path / "second")
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.commits = {FIRST_COMMIT: model.directory, SECOND_COMMIT: second.directory}
        server.refs, server.requests = {"main": FIRST_COMMIT, "v1": FIRST_COMMIT}, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_reports_nothing_about_this_machine(hub, model):
    assert lookalike.load("a-shop/products").fingerprint == model.fingerprint
    agents = {
        v for _, headers in hub.requests for k, v in headers.items() if k.lower() == "user-agent"
    }
    assert agents == {"lookalike"}
    assert not constants.HF_HUB_DISABLE_TELEMETRY
    with pytest.raises(ModelError, match="not a model directory"):
        lookalike.load("./a-shop/products")


def test_a_model_is_updated_unless_a_revision_is_named_or_the_hub_is_offline(
    hub, model, monkeypatch
):
    lookalike.load("a-shop/products")
    hub.refs["main"] = SECOND_COMMIT
    assert lookalike.load("a-shop/products").name == f"a-shop/products@{SECOND_COMMIT}"
    assert lookalike.load("a-shop/products@v1").fingerprint == model.fingerprint
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert lookalike.load("a-shop/products").name == f"a-shop/products@{SECOND_COMMIT}"


@pytest.mark.parametrize("stored_without_commit", [False, True])
def test_a_gallery_keeps_the_commit_that_made_it(hub, model, tmp_path, stored_without_commit):
    lookalike.Gallery(path := tmp_path / "g", "a-shop/products").close()
    hub.refs["main"] = SECOND_COMMIT
    lookalike.load("a-shop/products")
    if stored_without_commit:  # as in format 1
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(
                "UPDATE settings SET value = '\"a-shop/products\"' WHERE name = 'model'"
            )
    else:
        shutil.rmtree(tmp_path / "hub")
    assert lookalike.Gallery(path).model.fingerprint == model.fingerprint


def test_a_timeout_that_stands_for_no_limit_still_downloads(hub, model, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    assert lookalike.load("a-shop/products").fingerprint == model.fingerprint
    assert constants.HF_HUB_ETAG_TIMEOUT == 10**10
