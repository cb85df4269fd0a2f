"""Preparing built-in models in the cache, from their publishers' files."""

import logging
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from lookalike.core.cache import get_cache_directory
from lookalike.core.exceptions import ModelError, SettingError, format_suggestion
from lookalike.core.files import write_atomically
from lookalike.models.agreement import load_sample_pixels
from lookalike.models.building import quantize_model, save_int8_graph, write_manifest
from lookalike.models.manifest import FLOAT_GRAPH_FILE, FORMAT_VERSION, Manifest
from lookalike.models.registry import BUILT_IN_MODELS, BuiltInModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelListing:
    name: str
    description: str
    repository: str
    revision: str
    output: str
    dimensions: int
    licence: str
    download_bytes: int
    offline: bool  # whether it can be used without a connection


def list_models() -> list[ModelListing]:
    """Describe the built-in models."""
    return [
        ModelListing(
            model.name,
            model.description,
            model.weights.repository,
            model.weights.revision,
            model.output,
            model.dimensions,
            model.licence,
            sum(file.size_bytes for file in model.files),
            (_is_prepared(model) and not model.text)
            or all(file.find_local_copy() for file in model.files),
        )
        for model in BUILT_IN_MODELS.values()
    ]


def fetch_models(names: Iterable[str]) -> None:
    """Download and prepare built-in models, so that they work without a connection.

    Args:
        names: Names from `list_models`.
    """
    for name in names:
        if name not in BUILT_IN_MODELS:
            hint = format_suggestion(name, BUILT_IN_MODELS)
            raise SettingError(f"'{name}' is not a built-in model. {hint}")
        prepare_builtin(name)
        if text_tower := BUILT_IN_MODELS[name].text:
            text_tower.tokenizer.fetch()


def prepare_builtin(name: str) -> Path:
    """Return the model's directory in the cache, building it on first use."""
    model = BUILT_IN_MODELS[name]
    return _build_once(
        _get_directory(model), lambda: _is_prepared(model), lambda path: _build_model(model, path)
    )


def prepare_text_tower(model: BuiltInModel) -> Path:
    """Return the directory of the text tower's graph, building it on first use."""

    def build_graph(directory: Path) -> None:
        import onnx

        from lookalike.models.onnx_graphs import bind_weights

        network = bind_weights(model.text_graph_path, model.weights.fetch())
        onnx.save(network, directory / FLOAT_GRAPH_FILE)

    directory = Path(f"{_get_directory(model)}-text")
    return _build_once(directory, (directory / FLOAT_GRAPH_FILE).is_file, build_graph)


def _build_once(
    directory: Path, is_built: Callable[[], bool], build: Callable[[Path], None]
) -> Path:
    if not is_built():
        from filelock import FileLock

        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not is_built():  # Another process may have built it meanwhile.
                shutil.rmtree(directory, ignore_errors=True)
                with write_atomically(directory) as temporary_path:
                    temporary_path.mkdir()
                    build(temporary_path)
    return directory


def _get_directory(model: BuiltInModel) -> Path:
    name = f"{model.name}-{FORMAT_VERSION}-{model.fingerprint[:12]}"
    return get_cache_directory() / "models" / name


def _is_prepared(model: BuiltInModel) -> bool:
    try:
        return Manifest.read(_get_directory(model)).fingerprint == model.fingerprint
    except ModelError:
        return False


def _build_model(model: BuiltInModel, directory: Path) -> None:
    import onnx

    from lookalike.models.onnx_graphs import bind_weights, read_onnx, wrap_embedder

    weights_path = model.weights.fetch()
    preprocess = model.preprocess.with_subject(model.preprocess.subject)
    log.info("Preparing the %s model. This happens once.", model.name)
    if model.graph_path.exists():
        onnx.save(bind_weights(model.graph_path, weights_path), directory / FLOAT_GRAPH_FILE)
        if model.has_int8:
            samples = load_sample_pixels(preprocess, for_quantization=True)
            save_int8_graph(directory, quantize_model(directory, samples, model.float_first_mlp))
    else:
        network = read_onnx(weights_path)
        wrap_embedder(network, preprocess, mean=[0], std=[1 / 255])
        onnx.save(network, directory / FLOAT_GRAPH_FILE)
    write_manifest(
        directory,
        preprocess,
        fingerprint=model.fingerprint,
        backbone=model.backbone,
        dimensions=model.dimensions,
    )
