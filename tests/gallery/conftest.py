import pytest
from support.helpers import TINY_SETTINGS

import lookalike


@pytest.fixture(scope="module")
def other_model(products, tmp_path_factory):
    return lookalike.train(
        products / "known", tmp_path_factory.mktemp("m") / "m", seed=5, **TINY_SETTINGS
    )


@pytest.fixture
def small_index(monkeypatch):
    monkeypatch.setattr("lookalike.gallery.index.MIN_INDEXED_ITEMS", 1000)
    monkeypatch.setattr("lookalike.gallery.index.MAX_UNINDEXED_ITEMS", 100)
