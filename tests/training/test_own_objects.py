"""What a student passes in, and gets back."""

import functools

import numpy as np
import pytest
import torch
from pytorch_metric_learning import losses, miners
from support.helpers import draw_characters
from torch import nn

import lookalike
from lookalike.core.exceptions import SettingError

DATA = draw_characters(5, 16)


def build_network():
    return nn.Sequential(nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(800, 16))


def train(tmp_path, **options):
    options = {"backbone": build_network(), "epochs": 3, "size": 24} | options
    return lookalike.train(DATA, tmp_path / "m", **options)


def compute_tutorial_loss(first, second, same):
    distance = torch.pairwise_distance(first, second)
    return same * distance**2 + (1 - same) * (1 - distance).relu() ** 2


@pytest.mark.parametrize(
    "options",
    [
        {
            "loss": compute_tutorial_loss,
            "optimizer": functools.partial(torch.optim.RMSprop, lr=2e-3),
        },
        {"loss": nn.TripletMarginLoss(0.5)},
        {"loss": nn.CosineEmbeddingLoss(), "optimizer": "sgd", "learning_rate": 0.1},
        {"loss": losses.MultiSimilarityLoss(), "miner": miners.MultiSimilarityMiner(1)},
    ],
)
def test_an_own_loss_falls(tmp_path, options):
    epochs = []
    record = train(tmp_path, on_epoch=epochs.append, **options).manifest.training
    assert epochs == record.epochs
    assert epochs[-1].loss < 0.99 * epochs[0].loss
    assert record.recipe["loss"] != "supcon"


def test_mistakes_say_what_to_pass(tmp_path):
    class Siamese(nn.Module):
        def __init__(self):
            super().__init__()
            self.cnn = build_network()

        def forward(self, a, b):
            return self.cnn(a), self.cnn(b)

    with pytest.raises(SettingError, match=r"one branch.*network\.cnn"):
        train(tmp_path, backbone=Siamese())
    with pytest.raises(SettingError, match="does not compare vectors"):
        train(tmp_path, loss=nn.MSELoss())


def test_the_trained_module_comes_back(tmp_path):
    model = train(tmp_path)
    with pytest.raises(SettingError, match="Pass a Sequential"):
        model.to_torch()
    vector = model.to_torch(build_network())(torch.tensor(model.preprocess(DATA[0][0])[None]))
    assert np.dot(vector.detach().numpy()[0], model.embed(DATA[0][0]).vectors[0]) > 0.99


def test_models_are_evaluated_side_by_side(model, products, cli):
    arguments = "evaluate", products / "unseen", "--model", "general", "--model", model.directory
    first, second, third = cli(*arguments, "--model", "general", "--json").rows
    difference = second["differences"]["map_at_r"]
    scores = [row["metrics"]["map_at_r"]["value"] for row in (first, second)]
    assert difference["value"] == pytest.approx(scores[1] - scores[0])
    assert difference["low"] < difference["high"]
    assert third["differences"]["eer"] == {"value": 0, "low": 0, "high": 0}
    assert f"{difference['value']:+.3f} (" in cli(*arguments).stdout
