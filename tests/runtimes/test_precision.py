"""The served graph is the fastest one that agrees with float on this machine."""

import locale
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.helpers import ROOT

import lookalike
from lookalike.models.encoder import Encoder
from lookalike.runtimes import precision
from lookalike.runtimes.openvino import OpenVinoRuntime, ov
from lookalike.runtimes.precision import Measurement
from lookalike.runtimes.quantization import quantize_graph

STORED_MODEL = ROOT / "tests/fixtures/format-1/model"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_CACHE", str(tmp_path))


@pytest.mark.parametrize(
    ("agreement", "speedup", "expected"),
    [(99.9, 2, "int8"), (97, 2, "float"), (99.9, 0.5, "float")],
)
def test_the_choice_is_measured_once_for_each_processor(monkeypatch, agreement, speedup, expected):
    calls, measurement = [], Measurement(agreement=agreement, speedup=speedup)
    monkeypatch.setattr(precision, "measure_runtimes", lambda *a: calls.append(a) or measurement)
    for _ in range(2):
        assert (lookalike.load(STORED_MODEL).describe()["precision"], len(calls)) == (expected, 1)
    monkeypatch.setattr(precision, "describe_processor", lambda: "another")
    lookalike.load(STORED_MODEL).describe()
    assert len(calls) == 2


def test_concurrent_first_uses_share_one_measurement(monkeypatch):
    speedups = [0.5, 0.5, 0.5, 2]

    def measure_slowly(*_):
        time.sleep(0.5)
        return Measurement(agreement=100, speedup=speedups.pop())

    monkeypatch.setattr(precision, "measure_runtimes", measure_slowly)
    encoders = [Encoder(STORED_MODEL, "cpu") for _ in speedups]
    with ThreadPoolExecutor(len(encoders)) as pool:
        precisions = [runtime.precision for runtime in pool.map(Encoder.get_runtime, encoders)]
    assert (precisions, len(speedups)) == (["int8"] * 4, 3)


def test_concurrent_cached_compilation_keeps_the_locale(tmp_path):
    def compile_graph(_):
        OpenVinoRuntime(STORED_MODEL / "int8.xml", "int8", cache_directory=tmp_path)

    expected = locale.setlocale(locale.LC_ALL)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compile_graph, range(16)))
    assert locale.setlocale(locale.LC_ALL) == expected


def test_a_cache_file_deleted_during_compilation_changes_nothing(monkeypatch):
    compile_model = ov.Core.compile_model

    def fail_with_cache(core, graph, device, settings):
        if "CACHE_DIR" in settings:
            raise RuntimeError("filesystem error: cannot set permissions")
        return compile_model(core, graph, device, settings)

    monkeypatch.setattr(ov.Core, "compile_model", fail_with_cache)
    measurement = Measurement(agreement=100, speedup=2)
    monkeypatch.setattr(precision, "measure_runtimes", lambda *_: measurement)
    for _ in range(2):  # before and after the measurement is cached
        assert lookalike.load(STORED_MODEL).describe()["precision"] == "int8"


def test_a_damaged_cache_changes_nothing(monkeypatch, tmp_path):
    def embed():
        return lookalike.load(STORED_MODEL).embed(STORED_MODEL.parent / "query.png").vectors

    measurement = Measurement(agreement=100, speedup=2)
    monkeypatch.setattr(precision, "measure_runtimes", lambda *_: measurement)
    expected, paths = embed(), list(tmp_path.glob("compiled/*/*"))
    assert {path.suffix for path in paths} == {".blob", ".json"}
    for path in paths:
        path.chmod(0o600)
        os.truncate(path, path.stat().st_size // 2)
        np.testing.assert_array_equal(embed(), expected)
    shutil.rmtree(tmp_path / "compiled")
    (tmp_path / "compiled").touch()  # It cannot be written either.
    np.testing.assert_array_equal(embed(), expected)


@pytest.mark.slow
def test_a_graph_that_overflows_without_vnni_is_not_served_there(tmp_path):
    command = [sys.executable, "-m", "lookalike", "info", STORED_MODEL]
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert b"in float" in subprocess.check_output(command, env=environment)
    (path,) = tmp_path.glob("compiled/*/measurement.json")
    assert Measurement.model_validate_json(path.read_text()).agreement < 99.8


@pytest.mark.parametrize("shape", [(1, 50, 64), (4, 9, 64), (1, 5, 5, 64)])
def test_dense_layers_survive_outlier_tokens_and_inputs_that_saturate_16_bits(shape):
    rng, ops = np.random.default_rng(0), ov.opset15
    weights = rng.uniform(0.9, 1, (64, 32)).astype(np.float32)  # Equal signs overflow soonest.
    tokens = ops.parameter([1, *shape], np.float32)
    output = ops.unsqueeze(
        ops.matmul(ops.squeeze(tokens, [0]), ops.constant(weights), False, False), 0
    )
    output.output(0).get_tensor().set_names({"output"})
    graph = quantize_graph(ov.Model([output], [tokens]), rng.normal(size=(4, *shape)))
    assert "Convolution" in {node.get_type_name() for node in graph.get_ops()}
    batch = rng.uniform(2, 3, (2, *shape)).astype(np.float32)
    batch[..., 0, :] *= 500
    np.testing.assert_allclose(
        OpenVinoRuntime(graph).run(batch)["output"], batch @ weights, rtol=0.01
    )
