import hashlib
import json
import os
import shutil
from dataclasses import dataclass

import pytest
from support.faces import DotDetector
from support.helpers import TINY_SETTINGS, write_onnx_embedder
from support.stand_ins import install_stand_in, install_tiny_siglip, write_tiny_siglip

import lookalike
from lookalike import Gallery
from lookalike.cli import main
from lookalike.datasets.synthetic import draw_products
from lookalike.images import face_detection
from lookalike.images.preprocessing import FACE_DETECTOR
from lookalike.models.registry import SFACE


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOKALIKE_CACHE", str(directory))
        for name in ("general", "imagenet", "patches", "siglip2"):
            install_stand_in(name)
        yield directory


@pytest.fixture
def real_models(tmp_path_factory, monkeypatch):
    """Use the published weights of the built-in models, instead of tiny stand-ins."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share it, so each model is built once.
        directory = directory.parent
    monkeypatch.setenv("LOOKALIKE_CACHE", str(directory / "real-models"))


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_models" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def products(tmp_path_factory):
    """20 products to train on, and 8 others in `unseen`."""
    directory = tmp_path_factory.mktemp("products")
    draw_products(directory / "known", range(20), photos=6)
    draw_products(directory / "unseen", range(20, 28), photos=6)
    return directory


@pytest.fixture(scope="session")
def model(products, tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("models") / "tiny"
    return lookalike.train(products / "known", model_directory, **TINY_SETTINGS | {"epochs": 25})


@pytest.fixture
def general(real_models):
    return lookalike.load()


@pytest.fixture
def tiny_timm(monkeypatch, tmp_path):
    """Replace the hub's weights with random ones, so that timm's test networks need no download."""
    import timm
    import torch
    from safetensors.torch import save_file

    def write_weights_file(repository):
        path = tmp_path / "weights.safetensors"
        with torch.random.fork_rng():
            torch.manual_seed(0)
            save_file(timm.create_model(repository.removeprefix("timm/")).state_dict(), path)
        return str(path)

    monkeypatch.setattr("lookalike.networks.backbones._fetch_weights", write_weights_file)


@pytest.fixture
def face_models(tmp_path, monkeypatch):
    """Stand-ins for both face networks, where LOOKALIKE_FACE_MODELS says."""
    (directory := tmp_path / "weights").mkdir()
    (directory / FACE_DETECTOR.filename).write_bytes(b"detector")
    write_onnx_embedder(directory / SFACE.filename, 112)
    for file in (FACE_DETECTOR, SFACE):
        digest = hashlib.sha256((directory / file.filename).read_bytes()).hexdigest()
        monkeypatch.setitem(vars(file), "sha256", digest)
    monkeypatch.setenv("LOOKALIKE_FACE_MODELS", str(directory))
    monkeypatch.setenv("LOOKALIKE_CACHE", str(tmp_path / "cache"))
    install_stand_in("patches")
    monkeypatch.setattr(
        face_detection, "_load_detector", lambda detector, canvas_side: DotDetector()
    )
    return directory


@pytest.fixture(scope="session")
def tiny_siglip_files(tmp_path_factory):
    return write_tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def siglip(tiny_siglip_files, monkeypatch):
    """The built-in `siglip2`, with one random layer in each tower."""
    install_tiny_siglip(tiny_siglip_files, monkeypatch)
    return lookalike.load("siglip2")


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def cli(capfd):
    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code, *capfd.readouterr())

    return run_command


@pytest.fixture
def catalogue(products, tmp_path):
    return shutil.copytree(products / "unseen", tmp_path / "catalogue")


@pytest.fixture
def empty_gallery(model, tmp_path):
    with Gallery(tmp_path / "shop.gallery", model) as gallery:
        yield gallery


@pytest.fixture
def shop_gallery(empty_gallery, catalogue):
    empty_gallery.add(catalogue)
    return empty_gallery
