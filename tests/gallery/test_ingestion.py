"""`add` keeps what the gallery was given."""

import os
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from lookalike.core.exceptions import DataError, SettingError


def write_table(directory, *lines):
    (directory / "table.csv").write_text("\n".join(lines) + "\n")
    return directory / "table.csv"


def list_details(gallery):
    return [(item.id, item.label, item.metadata) for item in gallery.list()]


def test_metadata_is_merged_and_a_blank_cell_clears_its_value(empty_gallery, catalogue):
    photo = "product-20/00.jpg"
    empty_gallery.add(write_table(catalogue, "path,label,Colour,size", f"{photo},shirt,red,M"))
    empty_gallery.add(catalogue / photo, metadata={"shop": "north"})
    assert list_details(empty_gallery) == [
        (1, "shirt", {"Colour": "red", "size": "M", "shop": "north"})
    ]
    empty_gallery.add(write_table(catalogue, "path,colour,size", f"{photo},blue,"))
    assert list_details(empty_gallery) == [(1, "shirt", {"colour": "blue", "shop": "north"})]
    empty_gallery.add(write_table(catalogue, "path,label,colour", f"{photo},,"))
    assert list_details(empty_gallery) == [(1, None, {"shop": "north"})]


@pytest.mark.parametrize("labels", [("shirt-s", "shirt-m", "shirt-l"), ("shirt",) * 3])
def test_rows_that_share_an_image_are_separate_stable_items(empty_gallery, catalogue, labels):
    def add_rows(price, order):
        rows = [f"product-20/00.jpg,{labels[i]},{'SML'[i]},{price}" for i in order]
        return empty_gallery.add(write_table(catalogue, "path,label,size,price", *rows))

    def build_expected(price):
        return [(i + 1, labels[i], {"size": "SML"[i], "price": price}) for i in range(3)]

    assert (add_rows(5, [0, 1, 2]).added, list_details(empty_gallery)) == (3, build_expected(5))
    assert (add_rows(5, [2, 0, 1]).unchanged, list_details(empty_gallery)) == (
        3,
        build_expected(5),
    )
    assert (add_rows(6, [1, 2, 0]).updated, list_details(empty_gallery)) == (
        3,
        build_expected(6),
    )
    assert (add_rows(6, [2]).unchanged, list_details(empty_gallery)) == (1, build_expected(6))
    shutil.copy(catalogue / "product-21/00.jpg", catalogue / "product-20/00.jpg")
    assert add_rows(6, [2]).updated == 3
    assert sorted(item.metadata["size"] for item in empty_gallery.list()) == ["L", "M", "S"]


def test_a_partial_table_overwrites_no_sibling(empty_gallery, catalogue):
    for sizes in ("SM", "L"):
        rows = [f"product-20/00.jpg,shirt,{size}" for size in sizes]
        empty_gallery.add(write_table(catalogue, "path,label,size", *rows))
    assert [item.metadata["size"] for item in empty_gallery.list()] == ["S", "M", "L"]


def test_an_unclosed_quote_adds_nothing(empty_gallery, catalogue):
    rows = [f"product-2{n}/00.jpg,p{n},{note}" for n, note in enumerate(["ok", '"Best', "ok"])]
    with pytest.raises(DataError, match="line 3: a quote is not closed"):
        empty_gallery.add(write_table(catalogue, "path,label,note", *rows))
    assert len(empty_gallery) == 0


@pytest.mark.parametrize(
    ("headings", "box"),
    [
        ("box", "10 20 110 220"),
        ("x1,y1,x2,y2", "10,20,110,220"),
        ("x,y,width,height", "10,20,100,200"),
    ],
)
def test_a_tables_boxes_are_cropped_and_survive_a_sync(empty_gallery, catalogue, headings, box):
    empty_gallery.add(
        write_table(catalogue, f"path,label,{headings}", f"product-20/00.jpg,part,{box}")
    )
    crop = Image.open(catalogue / "product-20/00.jpg").crop((10, 20, 110, 220))
    assert empty_gallery.search(crop).hits[0].distance == 0
    assert empty_gallery.sync(catalogue).added == 47
    assert list_details(empty_gallery)[0] == (1, "part", {})


def test_a_products_width_and_height_are_metadata(empty_gallery, catalogue):
    empty_gallery.add(write_table(catalogue, "path,width,height", "product-20/00.jpg,30,40"))
    assert list_details(empty_gallery) == [(1, None, {"width": 30, "height": 40})]


def test_any_iterable_keeps_its_labels(empty_gallery, catalogue):
    table = write_table(catalogue.parent, "path,label", "catalogue/product-20/00.jpg,kettle")
    empty_gallery.add(iter([catalogue, table]))
    assert [item.label for item in empty_gallery.list(limit=2)] == ["kettle", "product-20"]


def test_images_with_the_same_values_but_another_palette_or_shape_are_both_kept(empty_gallery):
    values = np.random.default_rng(0).integers(4, size=(40, 60), dtype=np.uint8)
    images = [Image.fromarray(values), Image.fromarray(values)]
    images[0].putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 9])
    images[1].putpalette([0, 0, 0, 255, 255, 0, 255, 0, 255, 99, 99, 99])
    assert empty_gallery.add([*images, values, values.reshape(60, 40)]).added == 4
    assert empty_gallery.add([images[0].copy(), Image.fromarray(values)]).unchanged == 2


def test_identical_files_cost_one_embedding_and_linear_work(
    empty_gallery, catalogue, tmp_path, monkeypatch
):
    (directory := tmp_path / "copies").mkdir()
    for index in range(200):
        shutil.copy(catalogue / "product-20/00.jpg", directory / f"{index}.jpg")
    batches, stat_calls, runtime = [], [], empty_gallery.model.get_runtime()
    for owner, name, calls in (
        (runtime, "run", batches),
        (os, "stat", stat_calls),
        (os, "lstat", stat_calls),
    ):
        call = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=call, c=calls, **k: c.append(a) or f(*a, **k))
    assert empty_gallery.add(directory).added == 200
    assert empty_gallery.add(directory.rename(tmp_path / "renamed")).moved == 200
    assert len(batches) == 1
    assert len(stat_calls) < 20 * 200


@pytest.mark.parametrize("size", [(600, 1), (1, 600), (1, 1), (60_000, 2)])
def test_a_very_thin_image_is_added_searched_and_plotted(empty_gallery, catalogue, cli, size):
    Image.new("RGB", size, "red").save(thin_image_path := catalogue / "product-20/sliver.png")
    assert empty_gallery.add(catalogue / "product-20").added == 7
    assert (
        cli(
            "search", empty_gallery.path, thin_image_path, "--plot", catalogue.parent / "hits.png"
        ).status
        == 0
    )


@pytest.mark.parametrize(
    "key",
    [bytes(range(1, 9)), bytearray(range(1, 9)), [b"\x01"], True, 1.0, np.ones((4, 4), np.uint8)],
)
def test_only_ids_and_paths_can_be_removed(shop_gallery, key):
    with pytest.raises(SettingError, match="by id or path"):
        shop_gallery.remove(key)
    assert len(shop_gallery) == 48
    assert shop_gallery.remove(np.array([1, 2])).removed == 2


def test_a_filter_ignores_case_and_the_encoding_of_accents(empty_gallery, catalogue, cli):
    decomposed = unicodedata.normalize("NFD", "Écru")
    rows = [f"product-20/00.jpg,a,Red,{decomposed}", "product-21/00.jpg,b,blue,noir"]
    empty_gallery.add(write_table(catalogue, f"path,label,Colour,{decomposed}", *rows))
    photo = catalogue / "product-21/00.jpg"
    for where in ({"colour": "red"}, {"écru": "écru"}, {"COLOUR": ["x", "Red"]}, {"Label": "a"}):
        assert [hit.label for hit in empty_gallery.search(photo, where=where).hits] == ["a"]
    assert empty_gallery.search(photo, where={"colour": "green"}).hits == []
    result = cli("search", empty_gallery.path, photo, "--where", "color=red")
    assert result.status == 2
    assert "'color' of --where. The keys are: label, Colour" in result.stderr
