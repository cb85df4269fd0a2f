"""Training from one picture of each product."""

import logging

import numpy as np
import pytest
from support.packaging import draw_photo, draw_print, draw_studio_picture

import lookalike
from lookalike.training import catalogue

pytestmark = pytest.mark.slow


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "VIEW_COUNT", 2)
    for seed in range(8):
        (directory := tmp_path / f"data/train/tea {'abcdefgh'[seed]}x").mkdir(parents=True)
        draw_studio_picture(draw_print(seed)).save(directory / "studio.png")
    return tmp_path / "data"


def test_a_projection_keeps_the_built_in_models_search(
    siglip, pictures, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(catalogue, "resample_means", lambda *_: [1])
    model = lookalike.train(pictures / "train", tmp_path / "m")
    assert "cannot show a gain on real photos" in caplog.text
    assert model.manifest.calibration is None
    photo = draw_photo(draw_print(3))
    (own,), (base,) = (m.embed(photo).vectors for m in (model, siglip))
    assert own @ base < 0.9 < 0.999 < model.convert_for_ranking(own) @ base
    results = []
    for index, (candidate, vector) in enumerate([(model, own), (siglip, base)]):
        with lookalike.Gallery(tmp_path / f"{index}.gallery", candidate) as gallery:
            gallery.add(pictures / "train")
            searches = gallery.search(photo), gallery.search_text("green", 3)
            results.append([(s.verdict, s.hits[0].label, bool(s.hits[0].box)) for s in searches])
            results[-1].append(gallery.search_vector(vector).verdict)
    assert results[0] == results[1]
    assert results[0][0][1:] == ("tea dx", True)


def test_real_photos_decide_and_without_a_gain_the_built_in_model_stays(siglip, pictures, tmp_path):
    for seed, directory in enumerate(sorted((pictures / "train").iterdir())):
        (photos := pictures / "val" / directory.name).mkdir(parents=True)
        draw_studio_picture(draw_print(seed)).save(photos / "photo.jpg")  # The base finds them all.
    model = lookalike.train(pictures, tmp_path / "m")
    record = model.manifest.training
    assert (record.metric, record.before, model.fingerprint) == ("top-1", 1, siglip.fingerprint)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([1] * 8, True), ([1] * 7, False), ([3] + [1] * 19, True), ([2] * 5 + [1] * 5, False)],
)
def test_what_counts_as_a_catalogue(sizes, expected):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    data = catalogue.Dataset.from_labels("data", list(np.zeros((len(labels), 2, 2))), labels)
    assert catalogue.is_catalogue(data) == expected


def test_a_pair_calibration_is_not_applied_to_the_bases_distances(
    pictures, products, tmp_path, monkeypatch
):
    monkeypatch.setattr(catalogue, "resample_means", lambda *_: [1])
    model = lookalike.train(pictures / "train", tmp_path / "m", backbone="general")
    with lookalike.Gallery(
        tmp_path / "g", lookalike.calibrate(products / "unseen", model)
    ) as gallery:
        gallery.add(products / "known/product-00/00.jpg")
        assert gallery.search(products / "known/product-01/00.jpg").verdict == "uncalibrated"
