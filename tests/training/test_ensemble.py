"""With `time`, a tuned network may replace or join the frozen fit."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lookalike
from lookalike.runtimes.openvino import ov
from lookalike.scoring import enumerate_pairs
from lookalike.training import ensemble, pipeline
from lookalike.training.gradient import checkpoint, pooling


@pytest.fixture
def train_with_time(siglip, products, tmp_path, monkeypatch):
    """Return a function that trains tiny members, and keeps the named candidate."""
    plan_tuning = ensemble.plan_tuning

    def plan_tiny_tuning(fit, options):
        planned = plan_tuning(fit, options)
        settings = {"epochs": 2, "most_epochs": 2, "epoch_steps": (2, 2), "batch_size": 8}
        return planned and ensemble.replace(
            planned, backbone="cnn-deep", settings=planned.settings | settings
        )

    def train(kept, **options):
        monkeypatch.setattr(ensemble, "_select_best", lambda validations: kept)
        return lookalike.train(products / "unseen", tmp_path / "m", **options)

    monkeypatch.setattr(pipeline, "FROZEN_BACKBONES", ("siglip2",))
    monkeypatch.setattr(pipeline, "plan_tuning", plan_tiny_tuning)
    monkeypatch.setattr(pooling, "STEP_RANGE", (1, 1))
    return train


@pytest.mark.slow
def test_every_form_of_an_ensemble_gives_its_members_vectors(
    train_with_time, products, tmp_path, monkeypatch, cli, caplog
):
    photo, members, write_ensemble = (
        products / "known/product-00/00.jpg",
        [],
        ensemble.write_ensemble,
    )

    def record_members(directory, name, frozen, tuned, scales, hashes):
        members.extend([scales[0] * frozen.embed(photo).vectors[0]])
        members.extend([scales[1] * tuned.embed(photo).vectors[0]])
        return write_ensemble(directory, name, frozen, tuned, scales, hashes)

    monkeypatch.setattr(ensemble, "write_ensemble", record_members)
    caplog.set_level("INFO")
    model = train_with_time(ensemble.ENSEMBLE, time="10m")
    assert "no search by words" in caplog.text
    pixels, expected = model.preprocess(photo)[None], np.concatenate(members)
    forms = [model.embed(photo).vectors, model.to_torch()(torch.tensor(pixels)).detach().numpy()]
    for name in ("float.onnx", "int8.xml"):
        forms.append(ov.Core().compile_model(model.directory / name, "CPU")(pixels)["vectors"])
    for (vector,) in forms:
        assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-3)
        for part in (slice(768), slice(768, None)):
            assert vector[part] @ expected[part] > 0.97 * (expected[part] @ expected[part])
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    assert (model.manifest.calibration.tolerance, model.manifest.training.images) == (2, 48)
    assert "siglip2 and cnn-deep" in cli("info", model.directory).stdout
    assert lookalike.export_onnx(model, tmp_path / "m.onnx") > 99.9


@pytest.mark.slow
def test_the_tuned_network_can_replace_the_frozen_fit(train_with_time, tmp_path):
    manifest = train_with_time(ensemble.TUNED, time="10m").manifest
    assert (manifest.backbone, manifest.base, manifest.calibration.tolerance) == (
        "cnn-deep",
        None,
        1,
    )
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.slow
def test_a_stopped_run_is_resumed_and_may_keep_the_frozen_fit(
    train_with_time, tmp_path, monkeypatch, caplog
):
    save = checkpoint.Checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
        train_with_time(ensemble.FROZEN, time="10m")
    caplog.set_level("INFO")
    manifest = train_with_time(ensemble.FROZEN, resume=True).manifest
    assert "Resuming after epoch 1" in caplog.text
    assert (manifest.architecture, manifest.dimensions) == (None, 768)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(
    ("signals", "expected"),
    [((0.5, 0.5), ensemble.ENSEMBLE), ((0.6, 0), ensemble.FROZEN), ((0, 0.6), ensemble.TUNED)],
)
def test_an_ensemble_is_kept_only_if_both_members_contribute(signals, expected):
    rng, labels = np.random.default_rng(0), np.arange(40).repeat(6)
    images = SimpleNamespace(
        unit="classes",
        parts=[range(120)],
        data=SimpleNamespace(labels=labels),
        pairs=enumerate_pairs(labels, 120),
    )
    members = [s * rng.normal(size=(40, 32))[labels] + rng.normal(size=(240, 32)) for s in signals]
    members[1] += 3  # Its distances are a tenth of the other's.
    members = [np.float32(m / np.linalg.norm(m, axis=1, keepdims=True)) for m in members]
    vectors = ensemble._list_candidates(members, ensemble._compute_scales(members, images))
    validations = {name: ensemble._validate(vectors[name], images) for name in vectors}
    assert ensemble._select_best(validations) == expected
