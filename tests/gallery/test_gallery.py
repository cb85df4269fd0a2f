import os
import shutil
import sqlite3

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from PIL import Image
from support.helpers import make_clustered_vectors, read_stored_bytes

from lookalike import Gallery
from lookalike.core.exceptions import DataError, GalleryError, SettingError


def test_open_galleries_share_their_model(model, tmp_path):
    for name in "ab":
        Gallery(tmp_path / name, model).close()
    with Gallery(tmp_path / "a") as first, Gallery(tmp_path / "b") as second:
        assert first.model is second.model


def test_search_needs_only_the_path_and_ranks_as_compare_does(shop_gallery, model, catalogue, cli):
    photo = catalogue / "product-21/02.jpg"
    (row,) = cli("search", shop_gallery.path, photo, "-k", 3, "--json").rows
    assert (row["query"], row["verdict"]) == (str(photo), "match")
    assert row["hits"][0] | {"id": 0} == {
        "id": 0,
        "label": "product-21",
        "path": str(photo),
        "metadata": {},
        "distance": 0,
        "similarity": 100,
        "box": None,
        "outline": None,
    }
    assert len({hit["label"] for hit in row["hits"]}) == 3
    all_hits = shop_gallery.search(photo, k=999, by_item=True).hits
    assert [hit.distance for hit in all_hits] == pytest.approx(
        sorted(model.compare(photo, item.path).distance for item in shop_gallery.list()), abs=1e-6
    )
    assert len(shop_gallery.search(photo, k=999).hits) == 8


def test_an_empty_gallery_returns_unknown(empty_gallery, catalogue):
    search = empty_gallery.search(catalogue / "product-21/02.jpg")
    assert (search.verdict, search.hits) == ("unknown", [])


def test_filters_apply_before_the_top_k(empty_gallery, catalogue, cli):
    photos = sorted(catalogue.glob("*/*"))
    rows = [
        f"{path.relative_to(catalogue)};{path.parent.name};{index % 16};it's"
        for index, path in enumerate(photos)
    ]
    (catalogue / "list.csv").write_text("\n".join(['Path;Label;Size;o"dd.key', *rows]))
    empty_gallery.add(catalogue / "list.csv")
    for where in ({"Size": 7}, {"Size": "7", 'o"dd.key': "it's"}):
        hits = empty_gallery.search(photos[0], k=3, where=where).hits
        assert {hit.path for hit in hits} == {str(photos[index]) for index in (7, 23, 39)}
    (row,) = cli(
        "search", empty_gallery.path, photos[0], "--where", "label=product-27", "--json"
    ).rows
    assert [hit["label"] for hit in row["hits"]] == ["product-27"]
    assert empty_gallery.search(photos[0], where={"Size": "' OR 1=1 --"}).hits == []


def test_sync_embeds_only_what_changed(shop_gallery, catalogue, products, monkeypatch):
    before = {item.path: item.id for item in shop_gallery.list()}
    (catalogue / "product-20/00.jpg").unlink()
    (catalogue / "product-20/01.jpg").rename(moved := catalogue / "product-21/moved.jpg")
    shutil.copy(products / "known/product-00/00.jpg", catalogue / "product-22/00.jpg")
    shutil.copy(
        products / "known/product-00/01.jpg", catalogue / os.fsdecode(b"product-22/\xff.jpg")
    )
    os.utime(catalogue / "product-23/00.jpg")
    embedded, run = [], shop_gallery.model.get_runtime().run
    monkeypatch.setattr(
        shop_gallery.model.get_runtime(), "run", lambda x: embedded.append(x) or run(x)
    )
    changes = shop_gallery.sync(catalogue)
    assert (changes.added, changes.updated, changes.moved, changes.removed) == (1, 1, 1, 1)
    assert (changes.unchanged, len(embedded)) == (45, 2)
    after = {item.path: item for item in shop_gallery.list()}
    assert set(after) == set(map(str, catalogue.glob("*/*")))
    assert after[str(moved)].id == before[str(catalogue / "product-20/01.jpg")]
    assert after[str(moved)].label == "product-21"
    assert shop_gallery.sync(catalogue).unchanged == 48


def test_an_unmounted_directory_removes_nothing(shop_gallery, catalogue):
    for product in sorted(catalogue.iterdir())[1:]:
        shutil.rmtree(product)
    with pytest.raises(GalleryError, match="`force`"):
        shop_gallery.sync(catalogue)
    shutil.rmtree(catalogue / "product-20")
    for _ in ("empty", "missing"):
        with pytest.raises(DataError):
            shop_gallery.sync(catalogue, force=True)
        shutil.rmtree(catalogue, ignore_errors=True)
    assert len(shop_gallery) == 48


def test_adding_again_changes_nothing_and_bad_files_are_named(shop_gallery, catalogue):
    (catalogue / "product-20/bad.jpg").write_text("no")
    changes = shop_gallery.add([catalogue, catalogue / "product-20/00.jpg"])
    assert (changes.added, changes.unchanged, len(changes.skipped)) == (0, 49, 1)
    content = (catalogue / "product-20/00.jpg").read_bytes()
    assert [shop_gallery.add(content, label="x").added for _ in range(2)] == [1, 0]


def test_a_different_model_is_refused_until_an_upgrade(shop_gallery, other_model, catalogue):
    photo = catalogue / "product-21/02.jpg"
    shop_gallery.add(Image.open(photo).rotate(9), label="from memory")
    with pytest.raises(GalleryError, match="different model"):
        Gallery(shop_gallery.path, other_model)
    reader, before = Gallery(shop_gallery.path), shop_gallery.list()
    hidden = photo.rename(photo.with_suffix(".away"))
    with pytest.raises(GalleryError, match="1 items cannot"):
        shop_gallery.upgrade(other_model)
    assert reader.search(hidden).hits[0].distance == 0
    hidden.rename(photo)
    # The others were kept from the first attempt.
    assert shop_gallery.upgrade(other_model).updated == 1
    assert shop_gallery.list() == before
    assert reader.search(photo).hits[0].distance == 0
    assert reader.model.manifest.fingerprint == other_model.manifest.fingerprint


def test_a_gallery_moves_with_its_model(model, catalogue, tmp_path):
    shutil.copytree(model.directory, tmp_path / "here/model")
    with Gallery(tmp_path / "here/g", tmp_path / "here/model") as gallery:
        gallery.add(catalogue)
    (tmp_path / "here").rename(destination := tmp_path / "there")
    assert Gallery(destination / "g").search(catalogue / "product-21/02.jpg").hits
    shutil.rmtree(destination / "model")
    with pytest.raises(GalleryError, match="`model`"):
        Gallery(destination / "g").search(catalogue / "product-21/02.jpg")
    assert Gallery(destination / "g").remove(label="product-21").removed == 6


def test_other_files_are_not_taken_for_galleries(shop_gallery, model, tmp_path):
    (tmp_path / "notes").write_text("mine " * 100)
    sqlite3.connect(tmp_path / "db").execute("CREATE TABLE t (x)").connection.close()
    sqlite3.connect(shop_gallery.path).execute("PRAGMA user_version = 99").connection.close()
    for name, message in (
        ("notes", "not a Lookalike"),
        ("db", "not a Lookalike"),
        (shop_gallery.path, "newer"),
    ):
        with pytest.raises(GalleryError, match=message):
            Gallery(tmp_path / name, model)
    assert (tmp_path / "notes").read_text() == "mine " * 100


def test_removing_a_label_erases_it_from_the_files(shop_gallery, model, catalogue, small_index):
    import faiss

    shop_gallery.add_vectors(make_clustered_vectors(100, 12)[0])
    reader, (item, *_) = Gallery(shop_gallery.path), shop_gallery.list(label="product-23")
    assert reader.search(item.path).hits[0].id == item.id
    traces = [
        model.embed(item.path).vectors[0].tobytes()[:64],
        shop_gallery.thumbnail(item.id)[700:764],
        b"product-23",
    ]
    assert all(trace in read_stored_bytes(shop_gallery) for trace in traces)
    assert shop_gallery.remove(label="product-23").removed == 6
    assert not any(trace in read_stored_bytes(shop_gallery) for trace in traces)
    (index,) = shop_gallery.path.parent.glob("*-index-*")
    assert faiss.read_index(str(index)).ntotal == len(shop_gallery)
    assert reader.search(item.path).hits[0].label != "product-23"


def test_the_index_matches_exact_search_and_is_rebuilt_after_damage(
    empty_gallery, small_index, monkeypatch
):
    vectors, labels = make_clustered_vectors(200, 21)
    queries, vectors, labels = (
        vectors[::21][:40],
        np.delete(vectors, np.s_[::21], 0),
        np.delete(labels, np.s_[::21]),
    )
    for rows in np.split(np.arange(4000), [3000, 3950]):  # Build, extend, leave unindexed.
        empty_gallery.add_vectors(vectors[rows], metadata=[{"odd": bool(row % 2)} for row in rows])
    monkeypatch.setattr("lookalike.gallery.neighbours.MAX_DIRECT_CANDIDATES", 10)

    def compute_recall(gallery, where=None, step=1):
        expected = 1 + (
            step - 1 + step * np.argsort(-queries @ vectors[step - 1 :: step].T)[:, :10]
        )
        actual = [
            [hit.id for hit in gallery.search_vector(query, 10, where=where).hits]
            for query in queries
        ]
        return np.mean(expected == actual)

    assert compute_recall(empty_gallery) > 0.98
    assert compute_recall(empty_gallery, {"odd": True}, step=2) > 0.95
    (index,) = empty_gallery.path.parent.glob("*-index-*")
    empty_gallery.close()
    content = index.read_bytes()
    index.unlink()
    index.write_bytes(content[:5000])
    assert compute_recall(Gallery(empty_gallery.path)) == 1
    empty_gallery.remove()
    assert next(empty_gallery.path.parent.glob("*-index-*")).stat().st_size > 5000


@pytest.mark.parametrize("label_count", [20, 800])
def test_impostors_rarely_match_at_any_size(empty_gallery, label_count):
    vectors, labels = make_clustered_vectors(label_count + 500, 3)
    known = (labels < label_count) & (np.arange(len(labels)) % 3 > 0)
    empty_gallery.add_vectors(vectors[known], labels=labels[known])
    verdicts = np.array([empty_gallery.search_vector(query, 1).verdict for query in vectors[::3]])
    assert np.mean(verdicts[:label_count] == "match") > 0.9
    assert np.mean(verdicts[label_count:] == "match") <= 0.02
    assert np.mean(verdicts[label_count:] == "unknown") > 0.9


def test_without_labels_the_models_threshold_tightens_with_size(empty_gallery, tmp_path):
    vectors = make_clustered_vectors(400, 1)[0]
    empty_gallery.add_vectors(vectors[:4])
    small = empty_gallery.thresholds.match_below
    empty_gallery.add_vectors(vectors[4:])
    assert (
        empty_gallery.thresholds.match_below
        < small
        < empty_gallery.model.manifest.calibration.same_below
    )
    plain = Gallery(tmp_path / "plain", "general")
    plain.add_vectors(np.eye(384)[:9])
    assert plain.search_vector(np.ones(384)).verdict == "uncalibrated"


def test_bad_vectors_add_nothing(empty_gallery):
    for vectors in (np.ones((2, 5)), [[1.0] * 128, [np.nan] * 128], np.zeros((1, 128))):
        with pytest.raises(DataError):
            empty_gallery.add_vectors(vectors)
    with pytest.raises(SettingError):
        empty_gallery.add_vectors(np.ones((1, 128)), metadata=[{"x": object()}])
    assert (len(empty_gallery), empty_gallery.list()) == (0, [])


def test_gallery_commands(cli, model, catalogue, tmp_path):
    path, photo = tmp_path / "g", catalogue / "product-20/00.jpg"
    assert (
        cli("gallery", "add", path, catalogue, "--model", model.directory, "--meta", "a=b").status
        == 0
    )
    assert cli("gallery", "remove", path, 2, photo, "--json").rows[0]["removed"] == 2
    assert cli("gallery", "remove", path, 2).status == 2
    assert len(cli("gallery", "list", path, "--json").rows) == 46
    assert cli("gallery", "sync", path, catalogue, "--json").rows[0]["excluded"] == 2
    assert cli("gallery", "add", path, catalogue, "--json").rows[0]["added"] == 2
    strict, loose = (
        cli("gallery", "calibrate", path, "--false-match", rate, "--json").rows[0]
        for rate in (0.01, 0.3)
    )
    assert strict["match_below"] < loose["match_below"]
    assert cli("search", path, photo, "--plot", tmp_path / "hits.png").status == 0
    assert Image.open(tmp_path / "hits.png").width > 1000


def test_any_sequence_of_operations_agrees_with_a_dictionary(model, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("lookalike.gallery.index.MIN_INDEXED_ITEMS", 12)
    monkeypatch.setattr("lookalike.gallery.index.MAX_UNINDEXED_ITEMS", 3)
    labels = st.sampled_from([None, "a", "b", "'; DROP TABLE items; --"])

    class GalleryStateMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.gallery = Gallery(tmp_path_factory.mktemp("g") / "g", model)
            self.reader, self.expected_items, self.seed = Gallery(self.gallery.path), {}, 0

        @rule(count=st.integers(1, 9), label=labels)
        def add(self, count, label):
            self.seed += 1
            vectors = make_clustered_vectors(count, 1, self.seed)[0]
            ids = self.gallery.add_vectors(vectors, labels=[label] * count).ids
            self.expected_items |= {
                id: (label, vector) for id, vector in zip(ids, vectors, strict=True)
            }

        @rule(id=st.integers(0, 30), label=labels)
        def remove(self, id, label):
            self.gallery.remove(id, label=label)
            self.expected_items = {
                key: value
                for key, value in self.expected_items.items()
                if key != id and (not label or value[0] != label)
            }

        @invariant()
        def assert_matches_expected(self):
            query = make_clustered_vectors(1, 1, 999)[0][0]
            ranked = sorted(self.expected_items, key=lambda id: -self.expected_items[id][1] @ query)
            assert [
                hit.id for hit in self.reader.search_vector(query, 99, by_item=True).hits
            ] == ranked[:99]
            assert {item.id: item.label for item in self.reader.list()} == {
                id: label for id, (label, _) in self.expected_items.items()
            }
            assert len(self.reader) == len(self.expected_items)

    hypothesis_settings = settings(
        max_examples=15, stateful_step_count=15, deadline=None, derandomize=True, database=None
    )
    run_state_machine_as_test(GalleryStateMachine, settings=hypothesis_settings)
