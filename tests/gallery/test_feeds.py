"""A gallery in step with a shop's table."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
from support.helpers import read_stored_bytes
from support.image_server import serve_images

import lookalike
from lookalike import LookalikeError
from lookalike.gallery import ingestion


class Shop:
    """`products` maps a SKU to its price and image names."""

    def __init__(self, directory, photos, server):
        self.directory, self.server, self.export_count = directory, server, 0
        self.photos = iter(sorted(photos.glob("*/*")))
        self.products = {f"00{number}": [number + 1, f"{number}.jpg"] for number in range(8)}
        for _, name in self.products.values():
            self.replace_image(name)

    def replace_image(self, name):
        content = next(self.photos).read_bytes()
        (self.directory / name).write_bytes(content)
        if self.server:
            self.server.files[name] = content

    def export(self):
        """Each export has another file name."""
        prefix, self.export_count = self.server.url if self.server else "", self.export_count + 1
        rows = [
            f"{sku},Product {sku},{price},{'|'.join(prefix + name for name in names)}\n"
            for sku, (price, *names) in self.products.items()
        ]
        path = self.directory / f"export-{self.export_count}.csv"
        path.write_text("".join(["SKU,Title,Price,Image\n", *rows]))
        return path

    def sync(self, gallery, **options):
        changes = gallery.sync(self.export(), allow_private=True, **options)
        names = "added", "updated", "moved", "removed", "excluded"
        return {name: count for name in names if (count := getattr(changes, name))}


@pytest.fixture(params=["files", "urls"])
def shop(request, products, tmp_path, empty_gallery, monkeypatch):
    monkeypatch.setattr("lookalike.images.downloads.RETRY_DELAYS", ())
    with serve_images() as server:
        shop = Shop(tmp_path, products / "known", server if request.param == "urls" else None)
        assert empty_gallery.add(shop.export(), allow_private=True).added == 8
        yield shop


@pytest.fixture
def embedded(monkeypatch):
    sources, prepare = [], ingestion.prepare_image

    def record_source(preprocess, source, with_features):
        sources.append(source)
        return prepare(preprocess, source, with_features)

    monkeypatch.setattr(ingestion, "prepare_image", record_source)
    return sources


def test_sync_follows_keys_and_embeds_only_changed_images(shop, empty_gallery, embedded):
    assert shop.sync(empty_gallery) == {}
    del shop.products["000"]
    shop.products["001"][0], shop.products["new"] = 9.5, [1, "new.jpg"]
    shop.replace_image("new.jpg")
    shop.replace_image("2.jpg")
    shutil.copy(shop.directory / "3.jpg", shop.directory / "3-again.jpg")
    shop.products["003"][1] = "3.jpg?v=2" if shop.server else "3-again.jpg"
    expected, before = {"added": 1, "updated": 2, "moved": 1, "removed": 1}, empty_gallery.list()
    assert shop.sync(empty_gallery, dry_run=True) == expected
    assert (empty_gallery.list(), embedded) == (before, [])
    assert shop.sync(empty_gallery) == expected
    assert len(embedded) == 2
    assert {item.label for item in empty_gallery.list()} == set(shop.products)
    assert empty_gallery.list(label="001")[0].metadata["Price"] == 9.5
    assert shop.sync(empty_gallery) == {}


def test_photos_added_by_hand_stay_and_follow_the_price(shop, empty_gallery, catalogue):
    first, second = sorted(catalogue.glob("*/*"))[:2]
    empty_gallery.add(first.read_bytes(), label="001", metadata={"by": "staff"})
    (own_table := shop.directory / "own.csv").write_text(f"SKU,Title,Price,Image\n001,,,{second}\n")
    empty_gallery.add(own_table)
    shop.products["001"][0] = 50
    assert shop.sync(empty_gallery) == {"updated": 1}
    assert [item.metadata.get("by") for item in empty_gallery.list(where="price=50")] == [
        None,
        "staff",
    ]
    del shop.products["001"]
    assert shop.sync(empty_gallery) == {"removed": 1}
    assert len(empty_gallery.list(label="001")) == 2


def test_a_truncated_export_changes_nothing(shop, empty_gallery):
    text, before = (path := shop.export()).read_text(), empty_gallery.list()
    for length in (0, text.index("000"), text.index("003,"), text.index("007,") + 8):
        path.write_text(text[:length])
        with pytest.raises(LookalikeError, match=r"empty|no rows|cut off"):
            empty_gallery.sync(path, allow_private=True)
        assert empty_gallery.list() == before
    shop.products = {"000": shop.products["000"]}
    assert shop.sync(empty_gallery, force=True) == {"removed": 7}


def test_a_dead_image_keeps_its_item_and_an_outage_removes_nothing(shop, empty_gallery):
    def delete_image(name):
        shop.server.files.pop(name) if shop.server else (shop.directory / name).unlink()

    delete_image("0.jpg")
    shop.products["001"][1] = "dead.jpg"
    changes = empty_gallery.sync(shop.export(), allow_private=True)
    assert ["0.jpg" in changes.skipped[0], "dead.jpg" in changes.skipped[1]] == [True, True]
    assert len(empty_gallery) == 8
    for number in range(2, 7):
        delete_image(f"{number}.jpg")
    del shop.products["002"]
    assert (shop.sync(empty_gallery), len(empty_gallery)) == ({}, 8)


def test_sync_respects_edits_and_removals(shop, empty_gallery):
    empty_gallery.edit(label="001", new_label="interim", metadata={"price": 99, "Title": None})
    empty_gallery.edit(label="interim", new_label="kettle")
    empty_gallery.edit(3, new_label="004", metadata={"note": "was mislabelled"})
    empty_gallery.remove(label="007")
    assert shop.sync(empty_gallery) == {"excluded": 1}
    shop.products["001"] = [5, "new.jpg"]
    shop.replace_image("new.jpg")
    shop.replace_image("2.jpg")
    assert shop.sync(empty_gallery) == {"added": 1, "updated": 1, "removed": 1, "excluded": 1}
    assert [item.metadata for item in empty_gallery.list(label="kettle")] == [
        {"SKU": "001", "Price": 99}
    ]
    assert [item.label for item in empty_gallery.list(text="MISLABELLED was")] == ["004"]
    empty_gallery.remove(label="kettle")
    assert b"kettle" not in read_stored_bytes(empty_gallery)


def test_an_upgrade_needs_no_server(shop, empty_gallery, other_model):
    if shop.server:
        shop.server.files.clear()
    assert empty_gallery.upgrade(other_model).updated == 8
    assert empty_gallery.search(shop.directory / "4.jpg").hits[0].distance < 1e-4


def test_the_commands(shop, empty_gallery, cli, model):
    del shop.products["000"]
    table, path = shop.export(), empty_gallery.path
    result = cli("gallery", "sync", path, table, "--dry-run", "--allow-private")
    assert result.stdout.startswith("removed 000  ")
    assert "label from 'SKU', image from 'Image'" in result.stderr
    new_path = path.with_name("new.gallery")
    cli("gallery", "sync", new_path, table, "--dry-run", "--model", model.directory)
    assert not new_path.exists()
    refused = cli("gallery", "add", new_path, table, "--model", model.directory)
    assert (refused.status, "--allow-private" in refused.stderr) == (
        (2, True) if shop.server else (0, False)
    )
    assert cli("gallery", "edit", path, "--label", "002", "--meta", "price=0.5").status == 0
    assert [
        row["label"] for row in cli("gallery", "list", path, "--where", "price<1", "--json").rows
    ] == ["002"]
    assert cli("gallery", "edit", path, "99", "--new-label", "x").status == 2


def test_embed_keeps_the_columns(shop, model, tmp_path):
    shop.products["000"][1:] = ["missing.jpg", "0.jpg", "1.jpg"]
    for name in ("v.npz", "v.parquet"):
        lookalike.write_embeddings(shop.export(), tmp_path / name, model, allow_private=True)
    arrays, table = np.load(tmp_path / "v.npz"), pyarrow.parquet.read_table(tmp_path / "v.parquet")
    assert arrays["label"].tolist()[:3] == table["SKU"].to_pylist()[:3] == ["000", "000", "001"]
    assert json.dumps(table["Price"].to_pylist()[:3]) == "[1.0, 1.0, 2.0]"
    assert np.allclose(arrays["vectors"][1], model.embed(shop.directory / "1.jpg").vectors[0])


KILL_SCRIPT = """
import os, sys, lookalike
from lookalike.gallery.storage import Repository

def run_and_exit(*arguments, method=getattr(Repository, sys.argv[3]), **options):
    method(*arguments, **options)
    os._exit(9)

setattr(Repository, sys.argv[3], run_and_exit)
lookalike.Gallery(sys.argv[1]).sync(sys.argv[2], allow_private=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["insert_item", "delete_items"])
def test_a_kill_during_sync_loses_nothing(shop, empty_gallery, method):
    del shop.products["000"]
    shop.products["001"][1] = "new.jpg"
    shop.replace_image("new.jpg")
    command = [sys.executable, "-c", KILL_SCRIPT, empty_gallery.path, shop.export(), method]
    assert subprocess.run(command).returncode == 9
    assert len({item.label for item in empty_gallery.list()}) == 8
    shop.sync(empty_gallery)
    assert sorted(item.label for item in empty_gallery.list()) == sorted(shop.products)


def test_an_undone_removal_keeps_its_edits_and_its_feed(empty_gallery, products, tmp_path):
    gallery, shop = empty_gallery, Shop(tmp_path, products / "known", None)
    shop.sync(gallery)
    gallery.edit(label="003", new_label="kettle", metadata={"colour": "red"})
    before = gallery.list()
    removal = gallery.remove_reversibly(label="kettle")
    assert b"kettle" not in read_stored_bytes(gallery)
    assert gallery.restore(removal).added == 1
    assert (shop.sync(gallery), gallery.list(), len(gallery)) == ({}, before, 8)
    assert gallery.search(tmp_path / "3.jpg").hits[0].label == "kettle"
    with pytest.raises(LookalikeError, match="in the gallery again"):
        gallery.restore(removal)
    del shop.products["003"]
    assert shop.sync(gallery) == {"removed": 1}
