"""A built-in model is the same model on every machine."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import timm
import torch
from support.helpers import ROOT

import lookalike
from lookalike.core.exceptions import GalleryError, ModelError
from lookalike.models import load_patch_encoder
from lookalike.models.registry import BUILT_IN_MODELS
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph

PINNED = json.loads((ROOT / "tests/fixtures/built-in-models.json").read_text())
IMAGE = ROOT / "tests/fixtures/format-1/query.png"


def run_float_graph(encoder, pixels):
    graph = read_graph(encoder.directory / "float.onnx", pixels.shape)
    return OpenVinoRuntime(graph).run(pixels[None])[encoder.output_name][0]


def test_every_fingerprint_is_pinned():
    actual = {name: model.fingerprint for name, model in BUILT_IN_MODELS.items()}
    assert actual == {name: pinned["fingerprint"] for name, pinned in PINNED.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PINNED if "values" in PINNED[name]])
def test_the_output_for_a_fixed_image_is_pinned(real_models, name):
    encoder = load_patch_encoder() if name == "patches" else lookalike.load(name)
    pixels, expected = encoder.preprocess(IMAGE), PINNED[name]["values"]
    exact = run_float_graph(encoder, pixels).ravel()
    np.testing.assert_allclose(exact[:: len(exact) // 16 + 1], expected, atol=2e-4)
    served = encoder.get_runtime().run(pixels[None])[encoder.output_name]
    assert served.ravel() @ exact / (exact @ exact) > 0.99


def test_the_text_tower_matches_the_publishers(real_models):
    (vector,) = lookalike.load("siglip2").embed_text(PINNED["siglip2"]["text"])
    expected = PINNED["siglip2"]["text_values"]
    np.testing.assert_allclose(vector[:: len(vector) // 16 + 1], expected, atol=2e-4)


@pytest.mark.slow
def test_the_shipped_graphs_match_timm(general, products):
    weights = {"file": str(BUILT_IN_MODELS["general"].weights.fetch())}

    def load_timm(side):
        name = general.manifest.backbone
        return timm.create_model(name, True, pretrained_cfg_overlay=weights, img_size=side).eval()

    def normalize(images):
        mean, std = (torch.tensor(v) for v in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
        return ((images - mean) / std).permute(2, 0, 1)[None]

    photo, encoder = products / "unseen/product-20/00.jpg", load_patch_encoder()
    with torch.no_grad():
        vector = load_timm(196)(normalize(torch.tensor(general.preprocess(photo)) / 255))[0]
        image = torch.tensor(encoder.preprocess(photo)) / 255
        image = normalize((image * 0.45 / image.mean()).clamp(max=1))
        early, middle, late = load_timm(392).get_intermediate_layers(
            image, [3, 7, 11], reshape=True, norm=True
        )
    layers = [torch.nn.functional.normalize(layer) for layer in (early + 2 * late, middle, late)]
    patches = (torch.cat(layers, 1) / 3**0.5)[0].permute(1, 2, 0)
    for model, expected in ((general, vector / vector.norm()), (encoder, patches)):
        np.testing.assert_allclose(
            run_float_graph(model, model.preprocess(photo)), expected, atol=2e-4
        )


@pytest.mark.slow
def test_a_format_1_gallery_opens_whichever_fingerprint_it_stored(general, model, tmp_path):
    path = shutil.copyfile(ROOT / "tests/fixtures/format-1/general.gallery", tmp_path / "g")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE settings SET value = '\"0ther\"' WHERE name = 'fingerprint'")
    for requested_model in (None, "general"):
        with lookalike.Gallery(path, requested_model) as gallery:
            (hit,) = gallery.search(IMAGE, k=1).hits
            assert (hit.label, hit.distance < 0.01) == ("query", True)
    with pytest.raises(GalleryError, match="different model"):
        lookalike.Gallery(path, model)
    with lookalike.Gallery(path) as gallery:
        assert gallery.upgrade("general").updated == 0


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["preprocess"].update(width=64),
        lambda manifest: manifest["preprocess"].update(subject="ink"),
        lambda manifest: manifest.update(distance="euclidean"),
    ],
)
@pytest.mark.parametrize("source", ["model", pytest.param("general", marks=pytest.mark.slow)])
def test_an_edited_manifest_is_refused(request, tmp_path, edit, source):
    directory = shutil.copytree(request.getfixturevalue(source).directory, tmp_path / "m")
    edit(manifest := json.loads((directory / "model.json").read_text()))
    (directory / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match="does not match its fingerprint"):
        lookalike.load(directory)


def test_models_are_listed_and_fetched(cli, face_models):
    rows = {row["name"]: row for row in cli("models", "--fetch", "faces", "--json").rows}
    assert rows.keys() == BUILT_IN_MODELS.keys()
    assert (rows["faces"]["offline"], rows["general"]["download_bytes"]) == (True, 88_240_510)
    shutil.rmtree(face_models)
    assert lookalike.load("faces").preprocess.subject == "face"
    assert "Did you mean 'general'" in cli("models", "--fetch", "generl").stderr


@pytest.mark.slow
def test_two_first_uses_at_once_prepare_one_model(tmp_path):
    command = [sys.executable, "-m", "lookalike", "models", "--fetch", "general"]
    environment = os.environ | {"LOOKALIKE_CACHE": str(tmp_path)}
    processes = [subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) for _ in "ab"]
    assert b"".join(process.communicate()[1] for process in processes).count(b"Preparing") == 1
    assert [process.returncode for process in processes] == [0, 0]
