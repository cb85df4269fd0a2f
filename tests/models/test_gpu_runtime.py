"""The runtime that serves a GPU, tested on the CPU."""

import pytest
import torch
from support.helpers import write_onnx_embedder

import lookalike
from lookalike.core.exceptions import SettingError
from lookalike.models import gpu
from lookalike.models.gpu import load_device_runtime
from lookalike.runtimes import onnxruntime


def test_the_batched_runtime_gives_the_graphs_vectors(model, general, products, tmp_path):
    images = [tmp_path / "gone.jpg", *sorted((products / "unseen").glob("*/00.jpg"))]
    for cpu_model in (model, general):
        batched = lookalike.load(cpu_model.directory, "cuda")
        network = gpu.load_network(batched.directory, batched.manifest)
        runtime = gpu.PyTorchRuntime(network, "vectors", torch.device("cpu"))
        batched._gpu_runtime, runtime.batch_size = runtime, 3
        actual, expected = batched.embed(images), cpu_model.embed(images)
        assert (actual.paths, actual.skipped) == (expected.paths, expected.skipped)
        assert (actual.vectors * expected.vectors).sum(1).min() > 0.99


def test_a_missing_device_is_refused(model, products):
    with pytest.raises(SettingError, match="`device` 'cuda:99'"):
        lookalike.load(model.directory, "cuda:99").embed(products / "unseen")


@pytest.mark.parametrize(("min_agreement", "expected"), [(90, "float16"), (101, "float")])
def test_half_precision_is_used_only_where_it_agrees(model, monkeypatch, min_agreement, expected):
    monkeypatch.setattr(gpu, "MIN_HALF_AGREEMENT", min_agreement)
    runtime = load_device_runtime(model, torch.device("cpu"))
    assert runtime.precision == f"{expected} on cpu"


def test_an_imported_model_runs_in_onnx_runtime(products, tmp_path, monkeypatch):
    write_onnx_embedder(tmp_path / "embedder.onnx", 32)
    imported = lookalike.import_onnx(tmp_path / "embedder.onnx", tmp_path / "m")
    arguments = imported, torch.device("cpu")
    with pytest.raises(SettingError, match="pip install onnxruntime-gpu"):
        load_device_runtime(*arguments)
    monkeypatch.setitem(onnxruntime.PROVIDERS, "cpu", "CPUExecutionProvider")
    batched = lookalike.load(imported.directory, "cuda")
    batched._gpu_runtime = load_device_runtime(*arguments)
    actual, expected = (m.embed(products / "known").vectors for m in (batched, imported))
    assert (batched.get_runtime().batch_size, actual) == (64, pytest.approx(expected, abs=1e-4))
