import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image
from support.helpers import read_docs_examples, write_onnx_embedder

import lookalike
from lookalike.core.exceptions import ModelError


@pytest.fixture
def photo(products, tmp_path):
    Image.open(products / "unseen/product-20/00.jpg").resize((300, 170)).save(
        tmp_path / "photo.jpg"
    )
    return tmp_path / "photo.jpg"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_the_docs_example_gets_the_models_vector(cli, model, photo, tmp_path, flags):
    assert cli("export", model.directory, "--out", tmp_path / "model.onnx", *flags).status == 0
    (example,) = read_docs_examples("onnx.md", "python")
    check = "import sys; assert 'lookalike' not in sys.modules; print(vector.tolist())"
    result = subprocess.run(
        [sys.executable, "-c", example + check], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(result.stdout) @ model.embed(photo).vectors[0] > 0.99
    exported = onnx.load(tmp_path / "model.onnx")
    assert exported.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    assert (
        json.loads(metadata["calibration"])["same_below"] == model.manifest.calibration.same_below
    )


def test_an_export_that_disagrees_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr("lookalike.models.exporting.MIN_INT8_AGREEMENT", 100)
    with pytest.raises(ModelError, match="without `int8`"):
        lookalike.export_onnx(model, tmp_path / "m.onnx", int8=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("channels_last", [False, True])
def test_an_import_computes_what_its_source_does(cli, photo, tmp_path, channels_last):
    network = write_onnx_embedder(tmp_path / "e.onnx", 32, channels_last)
    result = cli(
        "import",
        tmp_path / "e.onnx",
        "--out",
        tmp_path / "m",
        "--mean",
        "0.1,0.5,0.9",
        "--std",
        "0.2,0.3,0.4",
    )
    assert result.status == 0
    pixels = np.asarray(Image.open(photo).resize((32, 32))) / 255
    expected = network((pixels - [0.1, 0.5, 0.9]) / [0.2, 0.3, 0.4])
    assert lookalike.load(tmp_path / "m").embed(photo).vectors[0] @ expected > 0.9999
    assert lookalike.export_onnx(tmp_path / "m", tmp_path / "again.onnx") > 99.9


@pytest.mark.parametrize("content", [b"", b"not onnx at all", b"\x08\x07\x12\xff\xff\xff\xff\x0f"])
def test_a_bad_onnx_file_is_named(cli, tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    result = cli("import", tmp_path / "bad.onnx", "--out", tmp_path / "m")
    assert (result.status, "bad.onnx" in result.stderr, (tmp_path / "m").exists()) == (
        2,
        True,
        False,
    )


def test_an_export_can_be_imported_again(model, photo, tmp_path):
    expected = model.embed(photo).vectors[0]
    for name in ("once", "twice"):
        lookalike.export_onnx(model, tmp_path / f"{name}.onnx")
        model = lookalike.import_onnx(tmp_path / f"{name}.onnx", tmp_path / name)
        assert model.embed(photo).vectors[0] @ expected > 0.99
