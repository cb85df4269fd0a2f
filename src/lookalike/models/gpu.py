"""Rebuilding a model's network in PyTorch, to run it on a GPU."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from lookalike.core.exceptions import SettingError
from lookalike.models.agreement import compare_outputs, load_sample_pixels
from lookalike.models.derivation import MATRIX_KEY, MEAN_KEY
from lookalike.models.encoder import Encoder
from lookalike.models.ensembles import SCALES_KEY, TUNED_PREFIX
from lookalike.models.manifest import FLOAT_GRAPH_FILE, WEIGHTS_FILE, Manifest
from lookalike.models.registry import BUILT_IN_MODELS, find_by_fingerprint
from lookalike.networks import Network, is_known_backbone, load_backbone
from lookalike.networks.builtin import build_builtin_network
from lookalike.networks.siglip import ImageTower
from lookalike.runtimes import Runtime
from lookalike.runtimes.onnxruntime import OnnxRuntime
from lookalike.runtimes.pytorch import PyTorchRuntime, select_device

MIN_HALF_AGREEMENT = 99.8


def load_gpu_runtime(encoder: Encoder) -> Runtime | None:
    """Return None if the encoder's device is "auto" and there is no GPU."""
    device = select_device(encoder.device)
    return None if device.type == "cpu" else load_device_runtime(encoder, device)


def load_device_runtime(encoder: Encoder, device: torch.device) -> Runtime:
    """It computes in float16 if that agrees with float32 on the sample images."""
    directory, manifest, output_name = encoder.directory, encoder.manifest, encoder.output_name
    try:
        network = load_network(directory, manifest)
    except SettingError:
        return OnnxRuntime(directory / FLOAT_GRAPH_FILE, str(device), manifest.preprocess.shape)
    if isinstance(network, ImageTower):
        network.returns_tokens = output_name == "tokens"
    samples = load_sample_pixels(manifest.preprocess)
    full, half = (PyTorchRuntime(network, output_name, device, flag) for flag in (False, True))
    expected, actual = (runtime.run(samples)[output_name] for runtime in (full, half))
    if output_name == "tokens":
        expected, actual = (
            values / np.linalg.norm(values, axis=-1, keepdims=True) for values in (expected, actual)
        )
    agreement = compare_outputs(actual, expected, manifest.distance)
    return half if agreement >= MIN_HALF_AGREEMENT else full


def load_network(
    directory: Path, manifest: Manifest, own_backbone: torch.nn.Module | None = None
) -> torch.nn.Module:
    built_in = find_by_fingerprint(manifest.fingerprint)
    built_in = BUILT_IN_MODELS[manifest.base.name] if manifest.base else built_in
    tensors = load_file(directory / WEIGHTS_FILE) if WEIGHTS_FILE in manifest.files else {}
    if not (built_in and built_in.graph_path.exists()):
        return _load_tuned_network(manifest, tensors, own_backbone)
    base = build_builtin_network(
        built_in.backbone, built_in.weights.fetch(), manifest.preprocess, built_in.output
    )
    base = _adapt_network(base, tensors) if manifest.base else base
    if not manifest.is_ensemble:
        return base
    weights = {
        key.removeprefix(TUNED_PREFIX): values
        for key, values in tensors.items()
        if key.startswith(TUNED_PREFIX)
    }
    return _Ensemble([base, _load_tuned_network(manifest, weights)], tensors[SCALES_KEY].tolist())


def _load_tuned_network(
    manifest: Manifest,
    weights: dict[str, torch.Tensor],
    own_backbone: torch.nn.Module | None = None,
) -> torch.nn.Module:
    preprocess = manifest.preprocess
    if (architecture := manifest.architecture) is None:
        raise SettingError(
            "This model was not trained in PyTorch. 'lookalike export' gives its ONNX graph."
        )
    if own_backbone is None and not is_known_backbone(manifest.backbone):
        raise SettingError(
            f"The model stores only weights. Pass a {manifest.backbone} as `backbone`."
        )
    backbone = load_backbone(
        manifest.backbone if own_backbone is None else own_backbone,
        preprocess.width,
        preprocess.grey,
        preprocess.height,
        pretrained=False,
    )
    network = Network(backbone, architecture.head, manifest.distance, architecture.normalise)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise SettingError("`backbone` has other layers than the one that was trained.") from None
    return network


class _Ensemble(torch.nn.Module):
    def __init__(self, members: list[torch.nn.Module], scales: list[float]) -> None:
        super().__init__()
        self.members, self.scales = torch.nn.ModuleList(members), scales

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        parts = zip(self.members, self.scales, strict=True)
        return torch.cat([scale * member(pixels).float() for member, scale in parts], dim=1)


class _Projection(torch.nn.Linear):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        # Centring leaves small differences of large values, which float16 would round away.
        with torch.autocast(vectors.device.type, enabled=False):
            return functional.normalize(super().forward(vectors.float()))


def _adapt_network(base: Any, tensors: dict[str, torch.Tensor]) -> torch.nn.Module:
    keys = {name: base.get_checkpoint_key(name) for name, _ in base.named_parameters()}
    base.load_state_dict({n: tensors[k] for n, k in keys.items() if k in tensors}, strict=False)
    if (matrix := tensors.get(MATRIX_KEY)) is None:
        return base
    projection = _Projection(*matrix.shape)
    projection.load_state_dict({"weight": matrix.T, "bias": -tensors[MEAN_KEY] @ matrix})
    return torch.nn.Sequential(base, projection)
