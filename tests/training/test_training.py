import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.helpers import TINY_SETTINGS, draw_characters, save_classes, save_writers

import lookalike
from lookalike.core.exceptions import DataError, SettingError, TrainingError
from lookalike.datasets import load_dataset
from lookalike.images import compute_content_hash
from lookalike.networks import Network, load_backbone
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph
from lookalike.training.gradient.losses import LOSSES
from lookalike.training.image_cache import ImageCache
from lookalike.training.recipe import Recipe

QUICK_SETTINGS = {"backbone": "cnn-plain", "epochs": 2, "epoch_steps": (4, 4)}


def read_weights(directory):
    return (directory / "weights.safetensors").read_bytes()


def test_training_improves_on_held_out_classes(model, products):
    record = model.manifest.training
    assert record.after > record.before
    assert (record.held_out, len(record.held_out_classes)) == ("classes", 4)
    for directory in (products / "known").iterdir():
        trained = model.is_trained_on(map(compute_content_hash, directory.iterdir()))
        assert set(trained) == {directory.name not in record.held_out_classes}


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes",
    [[8, 8], [2] * 16, [2] * 4, [6, 6, 6, 1, 1, 1], [11] * 3, [3] * 11, [2, 2], [2, 1]],
    ids=str,
)
def test_small_and_odd_data_sets(tmp_path, sizes):
    model = lookalike.train(
        save_classes(tmp_path / "data", sizes), tmp_path / "model", **QUICK_SETTINGS
    )
    record = model.manifest.training
    assert record.images + record.held_out_images == sum(sizes)
    assert len(record.epochs) == (2 if sum(sizes) > 4 else 0)
    assert record.after >= record.before
    assert model.manifest.calibration.supported_false_accept > 0.01


@pytest.mark.slow
def test_given_parts_are_used_and_copies_stay_on_one_side(tmp_path):
    root = save_classes(tmp_path / "data/train", [8] * 5).parent
    shutil.copytree(root / "train", root / "val", ignore=shutil.ignore_patterns("[3-7].png"))
    (root / "test").mkdir()
    shutil.move(root / "train/c04", root / "test/c04")
    record = lookalike.train(root, tmp_path / "model", **QUICK_SETTINGS).manifest.training
    assert (record.images, record.held_out_images) == (4 * 5, 4 * 3)


@pytest.mark.slow
def test_the_untrained_backbone_is_kept_when_training_harms(tmp_path, monkeypatch):
    class InvertedLoss(LOSSES["contrastive"]):
        def forward(self, vectors, batch):
            distance, same = self.compute_distances(vectors, batch)
            return (distance[same] - 1).square().mean() + (distance[~same] - 0.3).square().mean()

    monkeypatch.setitem(LOSSES, "contrastive", InvertedLoss)
    model = lookalike.train(
        draw_characters(4, 40),
        tmp_path / "m",
        loss="contrastive",
        **QUICK_SETTINGS | {"epochs": 10},
    )
    record = model.manifest.training
    assert record.kept == "the untrained backbone"
    assert record.after == record.before > max(epoch.val_score for epoch in record.epochs)
    assert model.manifest.distance == "cosine"


@pytest.mark.slow
def test_a_seed_repeats_a_run_with_images_in_or_out_of_memory(tmp_path, monkeypatch):
    data = draw_characters(16, 6)
    lookalike.train(data, tmp_path / "a", seed=1, **QUICK_SETTINGS)
    lookalike.train(data, tmp_path / "other", seed=2, **QUICK_SETTINGS)
    monkeypatch.setattr("lookalike.training.image_cache.MAX_CACHED_BYTES", 10 * 24 * 24)
    lookalike.train(data, tmp_path / "b", seed=1, **QUICK_SETTINGS)
    assert (
        read_weights(tmp_path / "a")
        == read_weights(tmp_path / "b")
        != read_weights(tmp_path / "other")
    )
    image_cache = ImageCache.read(
        load_dataset(data), lookalike.load(tmp_path / "a").manifest.preprocess, Recipe()
    )
    assert sum(pixels is not None for pixels in image_cache.cached_pixels) == 10


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_model(tmp_path, cli, stop_signal):
    data = save_classes(tmp_path / "data", [8] * 16)
    command = ["train", data, "--backbone", "cnn-plain", "--set", "epochs=10"]
    command += ["--set", "epoch_steps=[6,6]", "--set", "batch_size=32", "--out"]
    model_directory = tmp_path / "stopped"
    with subprocess.Popen(
        [sys.executable, "-m", "lookalike", *command, model_directory],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2"))
        process.send_signal(stop_signal)
        assert "Traceback" not in process.stderr.read()
    assert not model_directory.exists()
    assert "--resume" in cli(*command, model_directory).stderr
    assert (
        "differs in: data, seed" in cli(*command, model_directory, "--resume", "--seed", "5").stderr
    )
    assert "Resuming after epoch" in cli(*command, model_directory, "--resume").stderr
    assert cli(*command, tmp_path / "uninterrupted").status == 0
    assert read_weights(model_directory) == read_weights(tmp_path / "uninterrupted")
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.slow
def test_a_time_budget_ends_a_run_early(tmp_path):
    model = lookalike.train(
        draw_characters(4, 20), tmp_path / "m", time="5s", **QUICK_SETTINGS | {"epochs": 10**6}
    )
    assert 0 < len(model.manifest.training.epochs) < 10**6


@pytest.mark.slow
def test_nothing_is_overwritten_by_accident(tmp_path, model):
    data, model_directory = (
        draw_characters(4, 8),
        shutil.copytree(model.directory, tmp_path / "model"),
    )
    with pytest.raises(SettingError, match="`overwrite`"):
        lookalike.train(data, model_directory, **QUICK_SETTINGS)
    (model_directory / "notes.txt").touch()
    with pytest.raises(SettingError, match=r"notes\.txt"):
        lookalike.train(data, model_directory, overwrite=True, **QUICK_SETTINGS)
    assert read_weights(model_directory) == read_weights(model.directory)
    (model_directory / "notes.txt").unlink()
    lookalike.train(data, model_directory, overwrite=True, **QUICK_SETTINGS)
    assert read_weights(model_directory) != read_weights(model.directory)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


class ConstantBackbone(torch.nn.Linear):
    def forward(self, images):
        return self.bias + 0 * super().forward(images.flatten(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [({"backbone": ConstantBackbone(24 * 24, 4)}, "collapsed"), ({"learning_rate": 1e30}, "NaN")],
)
def test_collapse_and_nan_stop_the_run(tmp_path, settings, message):
    with pytest.raises(TrainingError, match=message):
        lookalike.train(draw_characters(4, 8), tmp_path / "m", **QUICK_SETTINGS | settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"loss": name} for name in LOSSES]
    + [{"distance": "correlation"}, {"loss": "contrastive", "normalise": False}],
    ids=str,
)
def test_every_loss_learns_and_search_ranks_as_compare_does(tmp_path, settings):
    images, labels = draw_characters(6, 40)
    options = QUICK_SETTINGS | {
        "epochs": 3,
        "epoch_steps": (20, 20),
        "batch_size": 32,
        "learning_rate": 1e-3,
    }
    model = lookalike.train((images, labels), tmp_path / "m", **options | settings)
    assert model.manifest.training.after > model.manifest.training.before + 0.1
    vectors = model.embed(images[::20]).vectors
    norm = 1 if model.manifest.distance == "weighted-l1" else 2
    by_vector = np.linalg.norm(vectors - vectors[0], norm, axis=1).argsort()
    by_compare = np.argsort(
        [-model.compare(images[0], other).probability for other in images[::20]], stable=True
    )
    assert by_vector[:4].tolist() == by_compare[:4].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("contrastive", {"size": 64}),
        ("bce", {}),
        ("bce", {"backbone": "cnn-deep"}),
        ("squeezenet", {"size": 48}),
        ("triplet", {"backbone": "test_resnet", "size": 64}),
        ("photos", {"backbone": "test_vit"}),
        ("ink", {"subject": "photo", "size": 64, "height": 32, "epoch_steps": (3, 3)}),
    ],
)
def test_recipes_run(tmp_path, products, tiny_timm, recipe, changes):
    model = lookalike.train(products / "unseen", tmp_path / "m", recipe=recipe, epochs=2, **changes)
    first, second = model.manifest.training.epochs
    assert first.loss != second.loss
    assert first.val_loss is not None
    assert model.manifest.calibration is not None


@pytest.mark.slow
def test_only_the_top_of_a_partly_tuned_backbone_changes(tmp_path, products, tiny_timm):
    options = {"backbone": "test_vit", "size": 32, "tune": 0.5, "learning_rate": 1e-3, "epochs": 15}
    model = lookalike.train(products / "known", tmp_path / "m", **options)
    before = Network(load_backbone("test_vit", 32)).state_dict()
    after = load_file(model.directory / "weights.safetensors")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert "backbone.blocks.5.mlp.fc1.weight" in changed
    assert not any("blocks.0" in name or "embed" in name for name in changed)


@pytest.mark.slow
def test_frozen_features_are_cached_by_content(tmp_path, products, tiny_timm, monkeypatch):
    options = {"recipe": "frozen", "backbone": "test_resnet", "size": 64, "epochs": 3}
    first = lookalike.train(products / "unseen", tmp_path / "a", **options)
    moved = shutil.copytree(products / "unseen", tmp_path / "moved")
    computed = []
    monkeypatch.setattr(
        "lookalike.training.gradient.feature_cache.track_progress",
        lambda rows, *_: computed.extend(rows) or computed,
    )
    second = lookalike.train(moved, tmp_path / "b", **options)
    assert computed == []
    assert first.manifest.training.epochs == second.manifest.training.epochs


@pytest.mark.slow
def test_a_users_own_module_is_trained_but_not_changed(tmp_path):
    module = torch.nn.Sequential(
        torch.nn.AvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(144, 16)
    )
    before = module[2].weight.clone()
    model = lookalike.train(draw_characters(5, 30), tmp_path / "m", backbone=module, epochs=5)
    assert model.manifest.dimensions == 16
    assert model.manifest.training.after > model.manifest.training.before
    assert torch.equal(module[2].weight, before)


@pytest.mark.slow
def test_pair_lists_train_and_flipped_ones_stop(tmp_path):
    lookalike.write_pairs(save_classes(tmp_path / "data", [10] * 30), lists := tmp_path / "lists")
    for index, source in enumerate([lists, lists / "train.csv"]):
        model = lookalike.train(
            source, tmp_path / f"m{index}", loss="contrastive", **QUICK_SETTINGS
        )
        assert model.manifest.training.metric == "AUC"
        assert lookalike.evaluate(lists, model).metrics["roc_auc"].value > 0.7
    text = (lists / "train.csv").read_text().replace("a,b,same", "a,b,different")
    (lists / "flipped.csv").write_text(text)
    with pytest.raises(DataError, match="look flipped"):
        lookalike.train(lists / "flipped.csv", tmp_path / "flipped", **QUICK_SETTINGS)


def test_the_served_graph_matches_the_trained_network(model, products):
    network = Network(load_backbone(TINY_SETTINGS["backbone"], TINY_SETTINGS["size"]))
    network.load_state_dict(load_file(model.directory / "weights.safetensors"))
    embeddings = model.embed(products / "unseen")
    pixels = np.stack([model.manifest.preprocess(path) for path in embeddings.paths])
    expected = network.eval()(torch.from_numpy(pixels)).detach().numpy()
    float_runtime = OpenVinoRuntime(read_graph(model.directory / "float.onnx", pixels.shape[1:]))
    np.testing.assert_allclose(float_runtime.run(pixels)["vectors"], expected, atol=1e-4)
    assert (embeddings.vectors * expected).sum(1).min() > 0.99


@pytest.mark.slow
def test_the_frozen_recipe_runs_on_fakes(tmp_path, tiny_timm):
    options = {"recipe": "frozen", "backbone": "test_resnet", "size": 64, "epochs": 3}
    assert lookalike.train(
        save_writers(tmp_path / "d", 1, 20, 6), tmp_path / "m", **options
    ).manifest.check
