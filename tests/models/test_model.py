import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image, ImageDraw
from support.helpers import draw_characters

import lookalike
from lookalike.core.exceptions import DataError, ModelError, SettingError
from lookalike.core.hub import download_file
from lookalike.models.registry import DINOV2_SMALL


@pytest.fixture
def model_copy(model, tmp_path):
    return shutil.copytree(model.directory, tmp_path / "moved")


@pytest.fixture
def photos(products):
    return sorted((products / "unseen").glob("*/*.jpg"))


def edit_manifest(directory, change):
    manifest = json.loads((directory / "model.json").read_text())
    change(manifest)
    (directory / "model.json").write_text(json.dumps(manifest))


def test_identical_images_are_the_same_in_any_form(model, photos):
    for other in (photos[0], photos[0].read_bytes()):
        comparison = model.compare(photos[0], other)
        assert (comparison.distance, comparison.similarity, comparison.verdict) == (0, 100, "same")
    assert model.compare(Image.open(photos[0]), np.asarray(Image.open(photos[0]))).distance == 0


def test_a_moved_model_gives_the_same_results(model, model_copy, photos):
    assert lookalike.load(model_copy).compare(*photos[:2]) == model.compare(*photos[:2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / "model.json").unlink(), "not a model directory"),
        (lambda directory: os.truncate(directory / "model.json", 50), "damaged"),
        (lambda directory: os.truncate(directory / "float.onnx", 50), "truncated"),
        (
            lambda directory: edit_manifest(
                directory, lambda manifest: manifest.update(format_version=99)
            ),
            "newer",
        ),
    ],
)
def test_a_damaged_model_is_refused(model_copy, damage, message):
    damage(model_copy)
    with pytest.raises(ModelError, match=message):
        lookalike.load(model_copy)


@pytest.mark.slow
def test_float_is_served_where_int8_fails_its_check(tmp_path, monkeypatch):
    monkeypatch.setattr("lookalike.models.agreement.MIN_SMALL_AGREEMENT", 101)
    model = lookalike.train(draw_characters(3, 8), tmp_path / "m", epochs=1)
    assert model.get_runtime().precision == "float"
    assert not (model.directory / "int8.xml").exists()


@pytest.mark.slow
def test_int8_vectors_have_length_1(general, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("lookalike.models.agreement.MIN_SMALL_AGREEMENT", 0)
    small = lookalike.train(draw_characters(8, 8), tmp_path / "m", epochs=1)
    assert small.manifest.int8.passed
    for encoder in (small, general):
        np.testing.assert_allclose(
            np.linalg.norm(encoder.embed(photos).vectors, axis=1), 1, atol=1e-4
        )


def test_embed_skips_and_names_bad_files(cli, model, photos, tmp_path):
    (tmp_path / "bad.jpg").write_text("no")
    for name in ("v.npz", "v.parquet"):
        result = cli(
            "embed",
            photos[0],
            tmp_path / "bad.jpg",
            photos[9],
            "--out",
            tmp_path / name,
            "--model",
            model.directory,
        )
        assert result.status == 0
        assert "bad.jpg" in result.stderr
    for saved in (
        np.load(tmp_path / "v.npz"),
        pyarrow.parquet.read_table(tmp_path / "v.parquet").to_pydict(),
    ):
        assert list(saved["paths"]) == [str(photos[0]), str(photos[9])]
        np.testing.assert_array_equal(saved["vectors"][1], model.embed(photos[9]).vectors[0])


def test_pairs_keep_their_order(cli, model, photos, tmp_path):
    pairs = [(photos[9], photos[0]), (photos[0], "gone.jpg"), (photos[1], photos[1])]
    (tmp_path / "p.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    result = cli("compare", "--pairs", tmp_path / "p.csv", "--model", model.directory, "--json")
    assert result.rows == [asdict(model.compare(*pairs[index])) for index in (0, 2)]
    assert "pair 2" in result.stderr


def test_general_is_uncalibrated_and_separates_products(general, photos):
    same, different = general.compare(*photos[:2]), general.compare(photos[0], photos[-1])
    assert (same.probability, different.probability) == (None, None)
    assert (same.verdict != "different", different.verdict != "same") == (True, True)
    assert same.similarity > different.similarity


def test_two_transparent_drawings_do_not_match(general):
    pages = [Image.new("RGBA", (200, 200)) for _ in range(2)]
    ImageDraw.Draw(pages[0]).ellipse((20, 20, 180, 180), outline="black", width=4)
    ImageDraw.Draw(pages[1]).line((10, 150, 60, 30, 120, 170, 190, 40), "black", 4)
    assert general.compare(*pages).similarity < 80


def test_calibrate_changes_only_the_calibration(model_copy, model, products):
    calibrated = lookalike.calibrate(products / "unseen", model_copy, false_accept=0.2)
    assert lookalike.load(model_copy).manifest == calibrated.manifest
    assert calibrated.manifest.fingerprint == model.manifest.fingerprint
    assert (
        calibrated.manifest.calibration.false_accept,
        calibrated.manifest.calibration.images,
    ) == (0.2, 48)
    assert lookalike.evaluate(products / "unseen", calibrated).metrics["false_accepts"].value <= 0.2


def test_calibrate_leaves_out_what_was_trained_on(model_copy, model, products, tmp_path):
    assert lookalike.calibrate(products / "known", model_copy).manifest.calibration.images == 4 * 6
    held_out = shutil.ignore_patterns(*model.manifest.training.held_out_classes)
    trained_on = shutil.copytree(products / "known", tmp_path / "seen", ignore=held_out)
    with pytest.raises(DataError, match="trained on"):
        lookalike.calibrate(trained_on, model_copy)


def test_general_is_calibrated_only_as_a_copy(products, photos, tmp_path):
    with pytest.raises(SettingError, match="`out`"):
        lookalike.calibrate(products / "unseen")
    calibrated = lookalike.calibrate(products / "unseen", out=tmp_path / "mine")
    assert calibrated.compare(*photos[:2]).probability is not None
    assert lookalike.load().manifest.calibration is None


AUDITED_SCRIPT = """
import faulthandler, json, os, sys

faulthandler.dump_traceback_later(200, exit=True)

def refuse(event, details):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os.write(2, f"CONNECTION {details}".encode())  # Forked children inherit this hook.
        os._exit(99)

sys.addaudithook(refuse)
from lookalike.cli import main

for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as stopped:
        assert not stopped.code
    print("LOADED", command[0], "torch" in sys.modules, "openvino_telemetry" in sys.modules)
"""


@pytest.mark.slow
def test_no_command_opens_a_connection_and_only_training_imports_torch(products, photos, tmp_path):
    from huggingface_hub.constants import HF_HOME

    unseen, home = products / "unseen", tmp_path / "home"
    home.mkdir()
    download_file(DINOV2_SMALL.repository, DINOV2_SMALL.filename, "")  # `train` uses it.
    commands = [
        ["compare", *photos[:2]],
        ["embed", photos[0], "--out", tmp_path / "v.npz"],
        ["evaluate", unseen, "--report", tmp_path / "r.html"],
        ["calibrate", unseen, "--out", tmp_path / "c"],
        ["info"],
        ["gallery", "add", tmp_path / "g", unseen / "product-20"],
        ["search", tmp_path / "g", photos[0]],
        ["check", photos[9], "--references", photos[0], "--report", tmp_path / "c.html"],
        ["audit", unseen],
        ["export", "general", "--out", tmp_path / "g.onnx"],
        ["pairs", products / "known", "--out", tmp_path / "lists"],
        ["train", unseen, "--out", tmp_path / "m", "--set", "epochs=1", "--set", "size=56"],
    ]
    # The libraries disable their telemetry under CI, which would hide a fault.
    ci_variables = ("CI", "GITHUB_ACTIONS", "NNCF_CI", "HF_HUB_OFFLINE")
    environment = {key: value for key, value in os.environ.items() if key not in ci_variables}
    result = subprocess.run(
        [sys.executable, "-c", AUDITED_SCRIPT, json.dumps(commands, default=str)],
        env=environment | {"HOME": str(home), "HF_HOME": HF_HOME},
        capture_output=True,
        text=True,
    )
    assert "CONNECTION" not in result.stderr
    assert result.returncode == 0, result.stderr
    loaded = [line for line in result.stdout.splitlines() if line.startswith("LOADED")]
    assert loaded == [f"LOADED {name} {name == 'train'} False" for name, *_ in commands]
    # Telemetry, which ONNX Runtime sends from native code, keeps its state under these names.
    assert not [path for path in home.rglob("*") if path.name.lower() in ("intel", "microsoft")]
