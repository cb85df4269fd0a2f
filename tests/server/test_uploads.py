import io
import platform
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from lookalike.server import create_app


def encode_png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_a_large_upload_never_reaches_the_disk(model, monkeypatch):
    client = TestClient(create_app(model), "http://localhost")
    noise = np.random.default_rng(0).integers(256, size=(1000, 1000, 3), dtype=np.uint8)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda *_, **__: pytest.fail("It was spooled."))
    response = client.post("/embed", files={"images": encode_png(Image.fromarray(noise))})
    assert response.json()["vectors"] == model.embed(noise).vectors.tolist()


@pytest.mark.slow
def test_a_very_thin_image_is_no_server_error(model, tmp_path):
    client = TestClient(create_app(model, [tmp_path / "g"]), "http://localhost")
    files = dict.fromkeys(("images", "references", "a", "b"), encode_png(Image.new("L", (2000, 1))))
    routes = "/items", "/search", "/compare/plot", "/check/evidence"
    assert [client.post(route, files=files).status_code for route in routes] == [200] * 4


ARENA_PROBE = """
import ctypes, sys, threading
import lookalike.server.runner as runner

def allocate_in_a_thread(server, sockets):
    thread = threading.Thread(target=bytearray, args=[10_000])
    thread.start()
    thread.join()
    ctypes.CDLL(None).malloc_stats()

runner._Server.run = allocate_in_a_thread
runner.serve(sys.argv[1], port=0)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Arenas are glibc's.")
def test_the_servers_threads_share_one_malloc_arena(model):
    command = [sys.executable, "-c", ARENA_PROBE, model.directory]
    assert subprocess.run(command, capture_output=True, text=True).stderr.count("Arena ") == 1
