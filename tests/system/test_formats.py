"""Models and galleries of every stored format open intact. Never make a fixture again: add one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lookalike
from lookalike.gallery.storage import migrations
from lookalike.models import manifest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_present_formats_have_a_fixture():
    assert (FIXTURES / f"format-{max(manifest.FORMAT_VERSION, migrations.FORMAT_VERSION)}").is_dir()


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Change to a copy of it, and return the outputs of the release that made it."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("answers.json").read_text())


def test_a_model_gives_its_original_outputs(expected):
    model = lookalike.load("model")
    assert model.manifest.fingerprint == expected["fingerprint"]
    assert len(model.manifest.training.epochs) == expected["epochs"]
    assert model.embed("query.png").vectors[0] @ np.array(expected["vector"]) > 0.99
    verdicts = [model.compare("query.png", f"{name}.png").verdict for name in ("same", "different")]
    assert verdicts == ["same", "different"]


def test_a_gallery_is_intact_and_can_be_changed(expected):
    with lookalike.Gallery("shop.gallery") as gallery:
        assert [vars(item) for item in gallery.list()] == expected["items"]
        assert all(gallery.thumbnail(item.id).startswith(b"\xff\xd8") for item in gallery.list())
        search = gallery.search("query.png")
        assert [search.verdict, search.hits[0].label] == expected["search"]
        assert gallery.add(Image.open("query.png")).ids == (expected["next_id"],)
        assert gallery.remove(label=search.hits[0].label).removed == 2
