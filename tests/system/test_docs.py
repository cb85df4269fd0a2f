"""The manual's examples run as they are written, with a tiny network instead of each backbone."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.faces import draw_face, draw_portrait
from support.helpers import (
    ROOT,
    TINY_SETTINGS,
    draw_characters,
    read_docs_examples,
    write_onnx_embedder,
)

import lookalike
from lookalike.datasets.synthetic import draw_check_case, draw_products

PAGES = sorted((ROOT / "docs").glob("*.md"))


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """Everything that the examples name."""
    root = tmp_path_factory.mktemp("examples")
    draw_products(root / "photos", range(8), photos=6)
    draw_products(root / "catalogue", range(8, 14), photos=2)
    draw_products(root / "queries", range(8, 14), photos=4, seed=2)
    draw_check_case(root / "genuine", root / "suspects")
    for index in range(4, 12):
        (root / f"genuine/{index:02}.jpg").unlink()
    shutil.copytree(root / "catalogue/product-13", root / "catalogue/old-kettle")
    for name, product in (("photo", "08"), ("a", "09"), ("b", "10")):
        shutil.copy(root / f"queries/product-{product}/00.jpg", root / f"{name}.jpg")
    shutil.copytree(root / "photos/product-00", root / "known/authentic")
    shutil.copytree(root / "photos/product-01", root / "known/counterfeit")
    (root / "products.csv").write_text("path,label,colour,price\na.jpg,kettle,red,20\n")
    images, labels = draw_characters(8, 8, side=28)
    np.savez(root / "characters.npz", images=images, labels=labels)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        directory = root / f"writers/{label // 2}" / ("genuine", "forged")[label % 2]
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - image).resize((112, 112)).save(directory / f"{index}.png")
        (person := root / f"people/person-{label}").mkdir(parents=True, exist_ok=True)
        draw_portrait(side=90 + index % 8, person=label).save(person / f"{index}.png")
    shutil.copytree(root / "writers/0/genuine", root / "specimens")
    shutil.copy(root / "writers/0/forged/8.png", root / "cheque.png")
    draw_portrait().save(root / "portrait.jpg", quality=95)
    draw_face(draw_portrait((600, 250)), (90, 125), 80).save(root / "group.jpg", quality=95)
    write_onnx_embedder(root / "embedder.onnx", 112)
    return root


@pytest.fixture(autouse=True)
def small_training(monkeypatch):
    train = lookalike.train

    def train_tiny(data, out, backbone=None, **options):
        overrides = {"backbone": backbone} if backbone else TINY_SETTINGS | {"most_epochs": 3}
        return train(data, out, **overrides | options)

    monkeypatch.setattr(lookalike, "train", train_tiny)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page.name for page in PAGES if read_docs_examples(page.name, "sh")]
)
def test_commands(page, example_files, model, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    script = "".join(read_docs_examples(page, "sh"))
    if page == "faces.md":
        request.getfixturevalue("face_models")
    if "--text" in script or page == "shop.md":
        request.getfixturevalue("siglip")
    if "--out model/" not in script:
        shutil.copytree(model.directory, "model")
    for line in script.splitlines():
        command, _, target = line.partition(" > ")
        result = cli(*shlex.split(command)[1:])
        assert result.status == 0, f"{line}\n{result.stderr}"
        if target:
            Path(target).write_text(result.stdout)


@pytest.mark.slow
def test_python(example_files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    for example in read_docs_examples("python.md", "python"):
        exec(example, {})
    assert "drawn-fake.jpg" in capsys.readouterr().out
    assert lookalike.load("own-network/").manifest.dimensions == 32


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link
