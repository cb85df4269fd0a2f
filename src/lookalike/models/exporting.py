"""A model as one ONNX file that needs nothing of Lookalike."""

import json
import logging
from pathlib import Path

import onnx

from lookalike.core.exceptions import ModelError, SettingError
from lookalike.core.extras import require_extra
from lookalike.core.files import StrPath, validate_output_file, write_atomically
from lookalike.models.agreement import load_sample_pixels
from lookalike.models.loading import load
from lookalike.models.manifest import (
    DATA_FILES,
    FLOAT_GRAPH_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    Manifest,
)
from lookalike.models.model import Model
from lookalike.models.registry import BUILT_IN_MODELS
from lookalike.runtimes.onnxruntime import import_onnxruntime
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph
from lookalike.scoring import compute_agreement

MIN_FLOAT_AGREEMENT, MIN_INT8_AGREEMENT = 99.9, 97
RESIZE_RULES = {
    "photo": "Stretch the whole upright picture to width x height, bicubic with antialiasing.",
    "face": "Align five YuNet landmarks to the 112 px ArcFace template, scaled to the size.",
    "ink": "Divide by the paper's tone, crop to the ink, and centre it on white in proportion.",
}


def export_onnx(model: StrPath | Model, out: StrPath, *, int8: bool = False) -> float:
    """Write a model as one ONNX file. It needs the `export` extra.

    Args:
        model: A model, or what `load` takes.
        out: The `.onnx` file to write.
        int8: Quantize the weights, for a quarter of the size.

    Returns:
        The similarity, 0 to 100, of the file's vectors to the model's.
    """
    _validate_destination(Path(out))
    require_extra("export", "Exporting")
    onnxruntime = import_onnxruntime()
    model = load(model)
    manifest, source = model.manifest, model.directory / FLOAT_GRAPH_FILE
    if Path(out).resolve().parent == model.directory.resolve():
        raise SettingError(f"{out} is inside the model's own directory. Choose another `out`.")
    pixels = load_sample_pixels(manifest.preprocess)
    expected = OpenVinoRuntime(read_graph(source, pixels.shape[1:])).run(pixels)["vectors"]
    with write_atomically(out) as temporary_path:
        network = _quantize_weights(source, temporary_path) if int8 else onnx.load(source)
        onnx.helper.set_model_props(network, _build_metadata(manifest))
        onnx.save(network, temporary_path)
        try:
            session = onnxruntime.InferenceSession(
                temporary_path, providers=["CPUExecutionProvider"]
            )
            actual = session.run(None, {"pixels": pixels})[0].reshape(expected.shape)
        except Exception as error:  # Its errors derive from Exception alone.
            raise ModelError(
                f"{manifest.backbone} does not run on a batch in ONNX Runtime. Import it from a "
                "file with a free batch dimension."
            ) from error
        agreement = compute_agreement(actual, expected, manifest.distance)
        if not agreement >= (MIN_INT8_AGREEMENT if int8 else MIN_FLOAT_AGREEMENT):
            remedy = "Export it without `int8`." if int8 else "Please report this."
            raise ModelError(f"The export agrees with the model only {agreement:.1f}%. {remedy}")
    return agreement


def _validate_destination(out: Path) -> None:
    files = (file for model in BUILT_IN_MODELS.values() for file in model.files)
    validate_output_file(out, (".onnx",), filter(None, (file.find_local_copy() for file in files)))
    for path in (out, out.resolve()):
        if path.name.lower() in DATA_FILES and (path.parent / MANIFEST_FILE).exists():
            raise SettingError(f"{out} is a file of another model. Choose another `out`.")


def _quantize_weights(source: Path, temporary_path: Path) -> onnx.ModelProto:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    logging.disable(logging.WARNING)  # It gives advice through the root logger.
    try:
        # Unsigned weights do not saturate on processors without VNNI.
        network, weight_type = onnx.load(source), QuantType.QUInt8
        quantize_dynamic(network, temporary_path, per_channel=True, weight_type=weight_type)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(temporary_path)


def _build_metadata(manifest: Manifest) -> dict[str, str]:
    preprocess = manifest.preprocess
    thresholds = manifest.model_dump(
        mode="json", include={"calibration", "check"}, exclude_none=True
    )
    return {
        "format_version": str(FORMAT_VERSION),
        "fingerprint": manifest.fingerprint,
        "width": str(preprocess.width),
        "height": str(preprocess.height),
        "mode": "L" if preprocess.grey else "RGB",
        "subject": preprocess.subject,
        "resize": RESIZE_RULES[preprocess.subject],
        "distance": manifest.distance,
        **{name: json.dumps(values) for name, values in thresholds.items()},
    }
