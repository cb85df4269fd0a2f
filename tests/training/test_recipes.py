import re

import numpy as np
import pytest
from support.helpers import ROOT, draw_characters

from lookalike.core.exceptions import SettingError
from lookalike.datasets import load_dataset
from lookalike.training.gradient.defaults import select_default_recipe
from lookalike.training.recipe import Recipe, list_built_in_recipes


@pytest.mark.parametrize("name", list_built_in_recipes())
def test_a_printed_recipe_loads_as_a_file(cli, tmp_path, name):
    (tmp_path / "mine.toml").write_text(cli("recipe", name).stdout)
    assert Recipe.load(tmp_path / "mine.toml") == Recipe.load(name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerning_rate = 0.1", "Did you mean 'learning_rate'"),
        ("loss = 'triplett'", "Did you mean 'triplet'"),
        ("epochs = 0", "'epochs' cannot be 0"),
        ("epochs: 3", "not valid TOML"),
        ("loss = 'supcon'\ndistance = 'euclidean'", "needs the distance cosine"),
    ],
)
def test_a_wrong_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SettingError, match=message):
        Recipe.load(tmp_path / "mine.toml")


def test_another_loss_brings_its_own_distance_and_margin():
    recipe = Recipe.load("bce", {"loss": "arcface"})
    assert (recipe.distance, recipe.margin) == ("cosine", 0.5)


def test_every_setting_is_in_the_docs():
    page = (ROOT / "docs/recipes.md").read_text()
    assert set(Recipe.model_fields) <= set(re.findall(r"`(\w+)`", page))


def test_the_default_suits_the_images(products):
    def select_backbone(data):
        return select_default_recipe(load_dataset(data), None, {}).backbone

    grey_photos = np.random.default_rng(0).integers(0, 256, (4, 112, 92), np.uint8), [0, 0, 1, 1]
    assert (
        select_backbone(draw_characters(2, 2, side=28))
        == select_backbone(draw_characters(2, 2, side=105))
        == "cnn-deep"
    )
    assert select_backbone(products / "known") == select_backbone(grey_photos) == "dinov2"


@pytest.mark.parametrize(
    ("backbone", "expected"),
    [(None, "ink"), ("strokes", "ink"), ("dinov2", "ink-vit"), ("resnet50", "convnet")],
)
def test_the_default_for_ink_suits_the_backbone(products, backbone, expected):
    settings = {"subject": "ink"}
    actual = select_default_recipe(load_dataset(products / "known"), backbone, settings)
    assert actual == Recipe.load(expected, settings)


def test_a_gpu_gets_full_size_and_more_layers(products):
    cpu, gpu = (
        select_default_recipe(load_dataset(products / "known"), None, {}, has_gpu)
        for has_gpu in (False, True)
    )
    assert (gpu.start_size, gpu.tune > cpu.tune) == (1, True)
