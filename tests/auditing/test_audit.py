import shutil

import pytest
from PIL import Image, ImageEnhance
from support.helpers import TINY_SETTINGS

import lookalike


def test_clean_data_has_no_problems(real_models, products):
    assert lookalike.audit(products / "unseen") == []


def test_each_injected_fault_is_found(real_models, products, tmp_path, cli):
    train = shutil.copytree(products / "unseen", tmp_path / "train")
    for directory in ("test/product-20", "train/alone"):
        (tmp_path / directory).mkdir(parents=True)
    shutil.copy(train / "product-21/00.jpg", train / "product-22/copy.jpg")
    Image.open(train / "product-20/00.jpg").resize((180, 180)).save(
        tmp_path / "test/product-20/resaved.png"
    )
    shutil.move(train / "product-24/00.jpg", train / "product-25/stray.jpg")
    shutil.copy(products / "known/product-00/00.jpg", train / "alone/only.jpg")
    (train / "product-26/broken.jpg").write_text("no")
    actual = {
        (row["kind"], file.rsplit("/")[-1])
        for row in cli("audit", tmp_path, "--json").rows
        for file in row["files"]
    }
    assert actual >= {
        ("copy-across-classes", "copy.jpg"),
        ("copy-across-splits", "resaved.png"),
        ("wrong-label", "stray.jpg"),
        ("tiny-class", "only.jpg"),
        ("unreadable", "broken.jpg"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feature", "transform", "quality"),
    [
        (None, lambda image: image, 90),
        ("brightness", lambda image: ImageEnhance.Brightness(image).enhance(0.5), 90),
        ("image size", lambda image: image.resize((200, 200)), 90),
        ("JPEG quality", lambda image: image, 70),
    ],
)
def test_train_names_a_shortcut(products, tmp_path, caplog, feature, transform, quality):
    for index, path in enumerate(sorted((products / "unseen").glob("*/*"))):
        (directory := tmp_path / "data" / ("fake" if index % 2 else "real")).mkdir(
            parents=True, exist_ok=True
        )
        image = transform(Image.open(path)) if index % 2 else Image.open(path)
        image.save(directory / f"{index}.jpg", quality=quality if index % 2 else 90)
    lookalike.train(tmp_path / "data", tmp_path / "m", **TINY_SETTINGS | {"epochs": 1})
    assert f"Shortcut: {feature}" in caplog.text if feature else "Shortcut" not in caplog.text
