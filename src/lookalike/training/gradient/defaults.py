"""Choosing a recipe for a user who names none."""

from typing import Any

from torch import nn

from lookalike.datasets import Dataset
from lookalike.networks import FROM_SCRATCH
from lookalike.networks.backbones import is_plain_vit
from lookalike.networks.strokes import STROKE_BACKBONE
from lookalike.training.inspection import measure_character_side
from lookalike.training.recipe import Recipe

GPU_SETTINGS = {"start_size": 1.0, "end_size": 1.0, "tune": 0.85}  # A GPU can afford them.


def select_default_recipe(
    data: Dataset, backbone: str | nn.Module | None, overrides: dict[str, Any], on_gpu: bool = False
) -> Recipe:
    subject = overrides.get("subject", "photo")
    is_pretrained = isinstance(backbone, str) and backbone not in FROM_SCRATCH
    is_plain = subject == "photo" and data.fake is None
    if is_plain and not is_pretrained and (side := measure_character_side(data)):
        recipe = Recipe.load("characters", overrides)
        if "size" in overrides:
            return recipe
        return recipe.model_copy(update={"size": max(min(side, recipe.size or side), 20)})
    if backbone is not None and not is_pretrained:
        return Recipe.load("scratch", overrides)
    name = {"face": "faces", "ink": "ink"}.get(subject, "photos" if is_plain else "fakes")
    if is_pretrained and is_plain_vit(str(backbone)):
        name = "ink-vit" if subject == "ink" else name
    elif is_pretrained and (subject, backbone) != ("ink", STROKE_BACKBONE):
        name = "convnet"
    return Recipe.load(name, (GPU_SETTINGS if on_gpu else {}) | overrides)
