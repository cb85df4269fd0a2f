import logging

import numpy as np
import pytest
import torch
from PIL import Image

import lookalike
from lookalike.core.exceptions import ModelError, SettingError
from lookalike.networks.siglip import TowerShape
from lookalike.runtimes.openvino import ov
from lookalike.scoring import Trials, enumerate_pairs, fit_calibration
from lookalike.training import adaptations, frozen
from lookalike.training.cross_fitting import Whitening, cross_validate
from lookalike.training.gradient import pooling


def make_vectors(class_count, seed=0, signal=1.0):
    """Classes differ in 24 dimensions. 8 others hold a strong nuisance, such as the background."""
    rng, labels = np.random.default_rng(seed), np.arange(class_count).repeat(8)
    classes = signal * rng.normal(size=(class_count, 24))[labels] + 0.5 * rng.normal(
        size=(len(labels), 24)
    )
    vectors = np.hstack([classes, 4 * rng.normal(size=(len(labels), 8))]).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), labels


def validate_vectors(vectors, labels, unit, is_projected):
    def fit_and_embed(fitted, applied):
        whitening = Whitening.fit(vectors[fitted], labels[fitted])
        return whitening.apply(vectors[applied]) if is_projected else vectors[applied]

    return cross_validate(fit_and_embed, labels, unit)


def force_method(monkeypatch, name):
    """Make one adaptation win, whatever its score."""
    try_method = frozen._try_method

    def try_with_bias(method_name, *arguments):
        method = try_method(method_name, *arguments)
        method.validation.scores[:] = method_name == name
        return method

    monkeypatch.setattr(frozen, "_try_method", try_with_bias)


@pytest.mark.parametrize(("class_count", "unit"), [(30, "classes"), (4, "images")])
def test_the_projection_removes_what_varies_within_classes(class_count, unit):
    before, after = (validate_vectors(*make_vectors(class_count), unit, p) for p in (False, True))
    assert after.is_clearly_better(before)
    assert not before.is_clearly_better(before)
    assert (after.trials.distances > 0).all()


def test_cross_validation_does_not_reward_memorising():
    rng, labels = np.random.default_rng(0), np.arange(20).repeat(4)
    noise = rng.normal(size=(80, 300)).astype(np.float32)
    fitted = Whitening.fit(noise, labels).apply(noise)
    assert validate_vectors(fitted, labels, "classes", False).score > 0.5
    assert validate_vectors(noise, labels, "classes", True).score < 0.2


@pytest.fixture
def backbones(monkeypatch):
    """Set the class signal of each backbone's vectors. One without any cannot be downloaded."""
    signals, load = {}, lookalike.load

    def load_backbone(name, device):
        if name not in signals:
            raise ModelError("Cannot download it.")
        model = load("general", device)
        vectors = np.pad(make_vectors(20, signal=signals[name])[0], ((0, 0), (0, 352)))
        model.stream = lambda _, indices: ((i, {"vectors": vectors[[i]]}, i) for i in indices)
        return model

    monkeypatch.setattr(adaptations, "load", load_backbone)
    return signals


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        ({"general": 0.4, "imagenet": 0.4, "siglip2": 0.9}, "siglip2"),
        ({"general": 0.4, "imagenet": 0.7, "siglip2": 0.7}, "imagenet"),
        ({"general": 0.4, "siglip2": 0.4}, "general"),
    ],
)
def test_the_best_backbone_is_chosen_and_the_cheaper_on_a_tie(
    backbones, tmp_path, signals, expected
):
    backbones |= signals
    images = [np.full((60, 60, 3), (index, 255 - index, 9), np.uint8) for index in range(160)]
    record = lookalike.train((images, np.arange(160) // 8), tmp_path / "m").manifest.training
    assert (record.recipe["backbone"], record.recipe["tried"].keys()) == (expected, signals.keys())
    assert (record.classes, record.images, record.held_out_images) == (20, 160, 160)


@pytest.mark.slow
@pytest.mark.parametrize("name", [frozen.PROJECTED_NAME, frozen.POOLED_NAME])
def test_every_form_of_an_adapted_model_gives_its_vectors(
    siglip, products, tmp_path, caplog, monkeypatch, name
):
    caplog.set_level(logging.INFO)
    force_method(monkeypatch, name)
    monkeypatch.setattr(pooling, "STEP_RANGE", (4, 4))
    monkeypatch.setattr(pooling, "LEARNING_RATE", 3e-3)
    fits, select = [], frozen.FrozenFit.select
    monkeypatch.setattr(frozen.FrozenFit, "select", lambda *a: fits.append(select(*a)) or fits[0])
    model = lookalike.train(products / "unseen", tmp_path / "m", backbone="siglip2")
    assert "no search by words" in caplog.text
    (expected,) = fits[0].kept.fit(np.arange(48)).embed(np.array([0]))
    pixels = model.preprocess(products / "unseen/product-20/00.jpg")[None]
    assert siglip.get_runtime().run(pixels)["vectors"][0] @ expected < 0.9
    for file_name in ("float.onnx", "int8.xml"):
        graph = ov.Core().compile_model(model.directory / file_name, "CPU")
        assert graph(pixels)["vectors"][0] @ expected > 0.97
    assert model.to_torch()(torch.tensor(pixels))[0].detach().numpy() @ expected > 0.97


def test_the_pooling_head_learns_which_tokens_carry_the_class(monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(40).repeat(6)
    tokens = rng.normal(size=(240, 24, 128))
    tokens[:, :4] = rng.normal(size=(40, 1, 128))[labels] + rng.normal(size=128)
    tokens = dict(enumerate(tokens.astype(np.float16)))
    torch.manual_seed(0)
    head = pooling.PoolingHead(pooling.AttentionPool(TowerShape(128, 32, 0, 0)))
    for name, value in {"STEP_RANGE": (60, 60), "TOKEN_FRACTION": 1, "LEARNING_RATE": 1e-3}.items():
        monkeypatch.setattr(pooling, name, value)
    tuned = head.tune(tokens, np.arange(120), labels[:120], rng)
    unseen = [tokens[index] for index in range(120, 240)]
    before, after = (
        validate_vectors(h.embed(unseen), labels[120:], "classes", False) for h in (head, tuned)
    )
    assert after.score > max(before.score + 0.2, 0.9)


def test_a_tolerance_bounds_the_rate_that_is_expected_and_the_one_that_is_claimed():
    vectors, labels = make_vectors(60, signal=2)
    trials = Trials.measure(vectors, enumerate_pairs(labels, len(labels)), "cosine")
    strict, tolerant = (fit_calibration(trials, labels, "classes", 0.01, t) for t in (1, 2))
    assert strict.same_below < tolerant.same_below
    assert trials.compute_curve().compute_rates_below(tolerant.same_below)[1] <= 0.01
    assert "about 1%, at most 2%" in tolerant.describe()


def test_an_unimproved_backbone_stays_the_built_in_model(siglip, products, tmp_path, monkeypatch):
    force_method(monkeypatch, frozen.UNTRAINED_NAME)
    model = lookalike.train(products / "unseen", tmp_path / "m", backbone="siglip2")
    assert (model.has_text_tower, model.manifest.calibration.resampled) == (True, "images")
    with pytest.raises(SettingError, match="stays frozen"):
        lookalike.train(products / "unseen", tmp_path / "n", backbone="siglip2", epochs=2)


def test_copies_may_leave_very_few_images_to_cross_fit(products, tmp_path):
    photos = sorted((products / "unseen").glob("product-2[01]/0[01].jpg"))[:3]
    data = [np.asarray(Image.open(photo)) for photo in photos] * 7, [0, 0, 1] * 7
    model = lookalike.train(data, tmp_path / "m", backbone="general")
    assert model.manifest.calibration.supported_false_accept == 1
