import numpy as np
import pytest
from support.helpers import save_writers

from lookalike.datasets import Dataset, load_dataset, sample_pairs
from lookalike.scoring import Pairs
from lookalike.training.gradient.sampling import NON_SQUARE_VIEWS, Sampler
from lookalike.training.recipe import Recipe


@pytest.mark.parametrize("batches", ["classes", "neighbours", "pairs", "fixed-pairs"])
@pytest.mark.parametrize("sizes", [[2, 2], [200, 3], [2] + [1] * 50, [3] * 90])
def test_batches_pair_images_correctly(batches, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    data = Dataset.from_labels("x", list(labels), labels)
    sampler = Sampler(data, Recipe(batches=batches, epoch_steps=(8, 8)), seed=0)
    rng = np.random.default_rng(0)
    batch_count = 0
    for batch in sampler.iterate_epoch(rng):
        batch_count += 1
        first, second = batch.images[batch.pairs.first], batch.images[batch.pairs.second]
        np.testing.assert_array_equal(batch.pairs.same, labels[first] == labels[second])
        assert len(set(batch.images)) == len(batch.images)
        assert 0 < batch.pairs.same.mean() < 1
        sampler.update_centres(batch, rng.normal(size=(len(batch.images), 4)).astype(np.float32))
    assert batch_count == 8


def test_pairs_that_a_list_leaves_out_stay_unknown():
    pairs = Pairs(np.array([0, 1, 0]), np.array([1, 2, 3]), np.array([1, 1, 0], np.float32))
    data = Dataset.from_pairs("x", list("abcd"), pairs, None)
    (batch,) = Sampler(data, Recipe(), seed=0).iterate_epoch(np.random.default_rng(0))
    assert sorted(zip(batch.pairs.first, batch.pairs.second, strict=True)) == [
        (0, 1),
        (0, 3),
        (1, 2),
    ]


@pytest.mark.parametrize("class_names", [("Genuine", "FAKE"), ("real", "Forged")])
@pytest.mark.parametrize("writers", [1, 3])
def test_two_fakes_are_never_a_pair(tmp_path, class_names, writers):
    data = load_dataset(save_writers(tmp_path, writers, 6, 3, class_names))
    assert (len(data.classes), data.fake.sum()) == (writers, 3 * writers)
    rng = np.random.default_rng(0)
    pair_lists = [
        (np.arange(len(data)), pairs)
        for pairs in (data.list_known_pairs(), sample_pairs(data, rng))
    ]
    for batches in ("classes", "pairs"):
        pair_lists += [
            (batch.images, batch.pairs)
            for batch in Sampler(data, Recipe(batches=batches), 0).iterate_epoch(rng)
        ]
    for images, pairs in pair_lists:
        a, b = images[pairs.first], images[pairs.second]
        assert not (data.fake[a] & data.fake[b]).any()
        assert (
            pairs.same == ((data.labels[a] == data.labels[b]) & ~data.fake[a] & ~data.fake[b])
        ).all()
        assert 0 < pairs.same.mean() < 1


def test_a_mirrored_signature_is_a_separate_class(tmp_path):
    data = load_dataset(save_writers(tmp_path, 4, 4, 2))
    batches = list(
        Sampler(data, Recipe(), 0, NON_SQUARE_VIEWS).iterate_epoch(np.random.default_rng(0))
    )
    assert {view for batch in batches for view in batch.views} == {0, 2, 4, 6}
    for batch in batches:
        first, second, writers = batch.pairs.first, batch.pairs.second, data.labels[batch.images]
        is_mixed = batch.views[first] != batch.views[second]
        assert not (is_mixed & (batch.pairs.same | (writers[first] == writers[second]))).any()


def test_few_images_still_give_bce_whole_epochs_of_distinct_pairs():
    data = Dataset.from_labels("few", list(np.zeros((120, 2, 2))), np.arange(120) % 10)
    batches = list(Sampler(data, Recipe.load("bce"), 0).iterate_epoch(np.random.default_rng(0)))
    pairs = {
        (batch.images[first], batch.images[second])
        for batch in batches
        for first, second in zip(batch.pairs.first, batch.pairs.second, strict=True)
    }
    assert (len(batches) >= 30, len(pairs) > 2000) == (True, True)
