"""No output replaces a file that Lookalike reads."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import lookalike
from lookalike.core.exceptions import SettingError


@pytest.fixture
def workspace(model, products, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory, product in (("items", 20), ("queries", 21)):
        Path(directory).mkdir()
        for index in range(2):
            photo = Image.open(products / f"unseen/product-{product}/0{index}.jpg")
            photo.save(f"{directory}/{index}.png")
    for name in ("model", "other"):
        shutil.copytree(model.directory, name)
    with lookalike.Gallery("gallery.png", "model") as gallery:
        gallery.add("items")
    Path("link.png").symlink_to("items/1.png")
    Path("link.onnx").symlink_to("other/float.onnx")
    shutil.copy("queries/0.png", "photo.npz")
    shutil.copy("queries/0.png", "photo.csv")
    return tmp_path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "search gallery.png queries --plot queries/1.png",
        "search gallery.png queries --plot items/1.png",
        "search gallery.png queries --plot link.png",
        "search gallery.png queries --plot gallery.png",
        "compare items/0.png items/1.png --plot link.png --model model",
        "embed photo.npz --out photo.npz --model model",
        "check photo.csv --references items --report photo.csv",
        "export model --out other/float.onnx",
        "export model --out link.onnx",
        "import other/float.onnx --out other --overwrite",
    ],
)
def test_a_command_refuses_to_overwrite_an_input(workspace, cli, command):
    expected = read_tree(workspace)
    assert cli(*command.split()).status == 2
    assert read_tree(workspace) == expected


def test_python_refuses_too_and_an_earlier_output_is_replaced(workspace):
    with lookalike.Gallery("gallery.png") as gallery:
        searches = gallery.search_many("queries")
        with pytest.raises(SettingError, match="also an input"):
            lookalike.plot_searches(searches, gallery, "items/0.png")
        for count in (1, 2):
            lookalike.plot_searches(searches[:count], gallery, "hits.png")
    assert Image.open("hits.png").height > 400
