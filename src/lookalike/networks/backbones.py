"""Backbones by name: modules that turn (count, channels, height, width) into features."""

import copy
import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from lookalike.core.exceptions import SettingError, format_suggestion
from lookalike.core.hub import download_file
from lookalike.images import Preprocess
from lookalike.networks.small import SMALL_NETWORKS
from lookalike.networks.strokes import STROKE_BACKBONE, STROKE_SOURCE, StrokeNetwork
from lookalike.networks.vit import optimize_vit

FROM_SCRATCH = frozenset(SMALL_NETWORKS)
ALIASES = {
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
    "resnet-50": "resnet50",
    "inception-v3": "inception_v3",
}
MAX_DEFAULT_VIT_SIZE = 196


@dataclass
class Backbone:
    name: str
    module: nn.Module
    preprocess: Preprocess
    layers: list[list[nn.Parameter]]  # from the input to the output
    pretrained: bool = False
    mean: tuple[float, ...] = (0.0,)  # for pixels in 0..1
    std: tuple[float, ...] = (1.0,)
    size_step: int = 0  # It also takes multiples of this size; 0 if it takes only its own.


def load_backbone(
    backbone: str | nn.Module,
    size: int | None,
    grey: bool = False,
    height: int | None = None,
    pretrained: bool = True,
) -> Backbone:
    """Build a small network, download a timm one, or copy the user's own module.

    Only timm's networks take a `height` other than `size`. Unless `pretrained`, their weights are
    random, for saved ones to replace.
    """
    if backbone == STROKE_BACKBONE:
        source = _load_timm_backbone(STROKE_SOURCE, size, height, pretrained)
        network = StrokeNetwork(source.module)
        return replace(source, name=STROKE_BACKBONE, module=network, layers=network.list_layers())
    if isinstance(backbone, str) and backbone not in SMALL_NETWORKS:
        return _load_timm_backbone(_resolve_alias(backbone), size, height, pretrained)
    size = size or 64
    preprocess = Preprocess(width=size, height=size, grey=grey)
    if isinstance(backbone, str):
        name, module = backbone, SMALL_NETWORKS[backbone](preprocess.shape[2], size)
    else:
        _require_one_input(backbone)
        name, module = type(backbone).__name__, copy.deepcopy(backbone).cpu().float()
    layers = [list(child.parameters(recurse=False)) for child in module.modules()]
    return Backbone(name, module, preprocess, list(filter(None, layers)))


def _require_one_input(module: nn.Module) -> None:
    parameters = inspect.signature(module.forward).parameters.values()
    required = [
        p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD
    ]
    if len(required) > 1:
        children = ", ".join(f"network.{name}" for name, _ in module.named_children())
        raise SettingError(
            f"{type(module).__name__}.forward takes {', '.join(required)}, but `backbone` is one "
            "branch: a module from a batch of images to their vectors. Lookalike makes the pairs. "
            f"Pass the shared part{f', such as nn.Sequential({children})' if children else ''}."
        )


def is_known_backbone(name: str) -> bool:
    is_own = name in (*SMALL_NETWORKS, STROKE_BACKBONE)
    return is_own or _get_timm_config(_resolve_alias(name)) is not None


def is_plain_vit(name: str) -> bool:
    """Say whether a backbone is timm's plain vision transformer, which takes any size."""
    return _get_timm_family(_resolve_alias(name)) == "vision_transformer"


def _resolve_alias(name: str) -> str:
    return ALIASES.get(name, name.removeprefix("timm/"))


def _get_timm_family(name: str) -> str | None:
    import timm

    if not timm.is_model(name):
        return None
    entry_point = timm.models.model_entrypoint(timm.models.split_model_name_tag(name)[0])
    return entry_point.__module__.rpartition(".")[2]


def _get_timm_config(name: str) -> Any:
    import timm

    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # The architecture is known, but not the tag after the dot.
        return None
    return config if config and config.hf_hub_id else None


def _load_timm_backbone(
    name: str, size: int | None, height: int | None, pretrained: bool
) -> Backbone:
    import timm

    if (config := _get_timm_config(name)) is None:
        short_names = [*SMALL_NETWORKS, STROKE_BACKBONE, *ALIASES]
        hint = format_suggestion(name, [*short_names, *timm.list_models(pretrained=True)])
        if hint.startswith("Choose"):
            hint = f"Choose a timm name, or one of: {', '.join(short_names)}."
        raise SettingError(f"`backbone` '{name}' is not a pretrained timm model. {hint}")
    is_vit, (default_height, default_width) = is_plain_vit(name), config.input_size[1:]
    width = size or (min(default_width, MAX_DEFAULT_VIT_SIZE) if is_vit else default_width)
    height = height or (width if size or is_vit else default_height)
    options: dict[str, Any] = {"dynamic_img_size": True} if is_vit else {}
    if is_vit or (config.fixed_input_size and (height, width) != (default_height, default_width)):
        options["img_size"] = height, width
    if pretrained:
        options["pretrained_cfg_overlay"] = {"file": str(_fetch_weights(config.hf_hub_id))}
    try:
        module = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except (TypeError, RuntimeError, AssertionError, ValueError) as error:
        if is_vit or "img_size" not in options:
            raise
        raise SettingError(
            f"{name} takes only {default_width} x {default_height} pixels. Leave out 'size'."
        ) from error
    size_step = 0 if config.fixed_input_size else 32
    if is_vit:
        size_step = module.patch_embed.patch_size[0]
        width, height = (side // size_step * size_step for side in (width, height))
        if not width * height:
            raise SettingError(f"{name} needs a size of at least {size_step}. Raise 'size'.")
        optimize_vit(module)
    if _get_timm_family(name) == "vgg":
        module.pre_logits = nn.Identity()  # Its dense layers are nine tenths of its weights.
    matcher = module.group_matcher(coarse=False)
    groups = timm.models.group_parameters(module, matcher, return_values=True)
    layers = [groups[depth] for depth in sorted(groups)]
    preprocess = Preprocess(width=width, height=height)
    return Backbone(name, module, preprocess, layers, True, config.mean, config.std, size_step)


def _fetch_weights(repository: str) -> Path:
    remedy = f"Connect once, or run 'hf download {repository}' elsewhere and copy its HF_HOME here."
    return download_file(repository, "model.safetensors", remedy)
