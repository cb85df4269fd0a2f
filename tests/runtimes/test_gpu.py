import numpy as np
import pytest
from support.helpers import TINY_SETTINGS

import lookalike
from lookalike.datasets.synthetic import draw_check_case
from lookalike.runtimes.pytorch import select_device

GPU = select_device().type
pytestmark = pytest.mark.skipif(GPU == "cpu", reason="there is no GPU")


@pytest.mark.slow
@pytest.mark.parametrize("build_device", ["cpu", GPU])
@pytest.mark.parametrize(
    "options",
    [TINY_SETTINGS | {"epochs": 25}, {"epochs": 2}, {"epochs": 2, "tune": 0, "head": [32]}],
)
def test_a_model_gives_the_same_verdicts_on_cpu_and_gpu(products, tmp_path, build_device, options):
    lookalike.train(products / "known", tmp_path / "m", device=build_device, **options)
    photos = sorted((products / "unseen").glob("*/*"))
    pairs = [(a, b) for a in photos[::4] for b in photos]
    on_cpu, on_gpu = (
        lookalike.load(tmp_path / "m", device).compare_pairs(pairs) for device in ("cpu", GPU)
    )
    assert np.mean([a.verdict == b.verdict for a, b in zip(on_cpu, on_gpu, strict=True)]) > 0.95
    assert not any(
        {a.verdict, b.verdict} == {"same", "different"} for a, b in zip(on_cpu, on_gpu, strict=True)
    )


@pytest.mark.parametrize(("build_device", "query_device"), [("cpu", GPU), (GPU, "cpu")])
def test_a_gallery_works_on_another_device(
    real_models, products, tmp_path, build_device, query_device
):
    lookalike.Gallery(tmp_path / "g", "general", build_device).add(products / "unseen")
    searches = lookalike.Gallery(tmp_path / "g", device=query_device).search_many(
        products / "unseen"
    )
    assert len(searches) == 48
    for search in searches:
        assert search.hits[0].path == search.query


def test_check(real_models, tmp_path):
    draw_check_case(tmp_path / "genuine", tmp_path / "suspects")
    checks = lookalike.check(
        tmp_path / "suspects", tmp_path / "genuine", lookalike.load(device=GPU)
    )
    assert [check.verdict for check in checks] == ["suspect", "consistent"]
