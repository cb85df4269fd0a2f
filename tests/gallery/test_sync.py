"""`sync` follows files without losing what the user gave, or undoing what the user did."""

import shutil

import pytest
from support.helpers import make_clustered_vectors, read_stored_bytes

from lookalike import Gallery
from lookalike.core.exceptions import GalleryError


def test_a_tables_labels_survive_a_sync_and_a_move(empty_gallery, catalogue):
    (table := catalogue.parent / "t.csv").write_text(
        "path,label\ncatalogue/product-20/00.jpg,SKU-1"
    )
    empty_gallery.add(table)
    empty_gallery.add(catalogue / "product-21/00.jpg", label="product-21")
    assert empty_gallery.sync(catalogue).unchanged == 2
    for name in ("product-20", "product-21"):
        (catalogue / name).rename(catalogue / f"new-{name}")
    assert empty_gallery.sync(catalogue).moved == 12
    assert [item.label for item in empty_gallery.list(limit=3)] == [
        "SKU-1",
        "product-21",
        "new-product-20",
    ]


@pytest.mark.parametrize("method_name", ["add", "sync"])
def test_a_copy_does_not_take_over_an_offline_item(shop_gallery, catalogue, tmp_path, method_name):
    expected = shop_gallery.list()
    (copies := tmp_path / "inbox/unsorted").mkdir(parents=True)
    shutil.copy2(catalogue / "product-20/00.jpg", copies)
    catalogue.rename(tmp_path / "offline")
    changes = getattr(shop_gallery, method_name)(copies.parent)
    assert (changes.added, changes.moved, changes.removed) == (1, 0, 0)
    assert shop_gallery.list(limit=48) == expected


def test_the_only_file_of_a_directory_can_be_moved(empty_gallery, catalogue):
    for path in catalogue.glob("*/0[1-5].jpg"):
        path.unlink()
    empty_gallery.add(catalogue)
    (catalogue / "product-20/00.jpg").rename(catalogue / "product-21/moved.jpg")
    assert empty_gallery.sync(catalogue).moved == 1
    assert empty_gallery.list(limit=1)[0].label == "product-21"


@pytest.mark.parametrize("indexed", [False, True])
def test_a_file_that_returns_gets_its_id_label_and_metadata_back(
    empty_gallery, catalogue, tmp_path, request, indexed
):
    empty_gallery.add(catalogue / "product-21", label="kettle", metadata={"price": 5})
    empty_gallery.add(catalogue)
    if indexed:
        request.getfixturevalue("small_index")
        empty_gallery.add_vectors(make_clustered_vectors(100, 12)[0])
    expected, reader, photo = (
        empty_gallery.list(),
        Gallery(empty_gallery.path),
        catalogue / "product-21/00.jpg",
    )
    thumbnail = empty_gallery.thumbnail(1)[700:764]
    (catalogue / "product-21").rename(tmp_path / "away")
    assert empty_gallery.sync(catalogue).removed == 6
    assert thumbnail not in read_stored_bytes(empty_gallery)
    assert reader.search(tmp_path / "away/00.jpg").hits[0].label != "kettle"
    shutil.copytree(tmp_path / "away", catalogue / "product-21")
    assert empty_gallery.sync(catalogue).ids == (1, 2, 3, 4, 5, 6)
    assert (empty_gallery.list(), len(empty_gallery)) == (expected, len(expected))
    assert reader.search(photo).hits[0].id == 1


def test_a_file_that_returns_changed_keeps_its_label_and_metadata(
    shop_gallery, catalogue, products
):
    shop_gallery.add(
        photo := catalogue / "product-20/00.jpg", label="kettle", metadata={"price": 5}
    )
    photo.unlink()
    shop_gallery.sync(catalogue)
    shutil.copy(products / "known/product-00/00.jpg", photo)
    assert shop_gallery.sync(catalogue).ids == (49,)
    assert [item.metadata for item in shop_gallery.list(label="kettle")] == [{"price": 5}]


@pytest.mark.parametrize("remnant", ["empty directory", "broken link"])
def test_unmounted_subdirectories_are_not_removed_without_force(
    shop_gallery, catalogue, tmp_path, remnant
):
    for directory in sorted(catalogue.iterdir())[:4]:  # Half is no majority.
        shutil.rmtree(directory)
        directory.mkdir() if remnant == "empty directory" else directory.symlink_to(tmp_path / "no")
    with pytest.raises(GalleryError, match="24 files"):
        shop_gallery.sync(catalogue)
    assert len(shop_gallery) == 48
    assert shop_gallery.sync(catalogue, force=True).removed == 24


def test_what_the_user_removed_stays_out_until_it_is_added(shop_gallery, catalogue, products):
    shop_gallery.remove(catalogue / "product-20/00.jpg", label="product-23")
    assert b"product-23" not in read_stored_bytes(shop_gallery)
    shutil.copy(products / "known/product-00/00.jpg", catalogue / "product-23/new.jpg")
    (catalogue / "product-20/00.jpg").rename(catalogue / "product-21/moved.jpg")
    changes = shop_gallery.sync(catalogue)
    assert (changes.added, changes.excluded, len(shop_gallery)) == (0, 8, 41)
    assert shop_gallery.add(catalogue).added == 8
    assert shop_gallery.sync(catalogue).excluded == 0


def test_a_better_photo_at_a_removed_path_is_added(shop_gallery, catalogue, products):
    shop_gallery.remove(photo := catalogue / "product-20/00.jpg")
    shutil.copy(products / "known/product-00/00.jpg", photo)
    assert shop_gallery.sync(catalogue).added == 1


def test_erasing_a_person_whose_files_are_missing_leaves_no_trace(
    shop_gallery, catalogue, tmp_path
):
    shop_gallery.add(catalogue / "product-23")
    (catalogue / "product-23").rename(tmp_path / "away")
    shop_gallery.sync(catalogue)
    assert shop_gallery.remove(label="product-23").removed == 6
    assert b"product-23" not in read_stored_bytes(shop_gallery)
    (tmp_path / "away").rename(catalogue / "product-23")
    assert shop_gallery.sync(catalogue).added == 0


@pytest.mark.parametrize("change", ["renamed", "added after renaming", "copied", "relinked"])
def test_a_directory_is_followed_to_its_new_path(
    empty_gallery, catalogue, products, tmp_path, other_model, change
):
    (link := tmp_path / "current").symlink_to(catalogue)
    empty_gallery.add(link if change == "relinked" else catalogue, metadata={"shop": "north"})
    new = tmp_path / "new"
    shutil.copytree(catalogue, new) if change in ("copied", "relinked") else catalogue.rename(new)
    if change == "copied":
        shutil.rmtree(catalogue)
    link.unlink()
    link.symlink_to(new)
    (new / "product-20/00.jpg").unlink()
    if change == "added after renaming":
        empty_gallery.add(new)
    shutil.copy(products / "known/product-00/00.jpg", new / "product-21/00.jpg")
    changes = empty_gallery.sync(link if change == "relinked" else new)
    assert (changes.added, changes.updated, changes.removed) == (0, 1, 1)
    assert {item.path for item in empty_gallery.list()} == set(map(str, new.glob("*/*")))
    assert all(item.metadata == {"shop": "north"} for item in empty_gallery.list())
    assert empty_gallery.upgrade(other_model).updated == 47


def test_a_relinked_directory_that_was_also_added_by_name_keeps_its_items(
    shop_gallery, catalogue, products
):
    (link := catalogue.with_name("current")).symlink_to(catalogue)
    shop_gallery.sync(link)
    link.unlink()
    link.symlink_to(products / "known/product-00")
    changes = shop_gallery.sync(link)
    assert (changes.added, changes.removed, len(shop_gallery)) == (6, 0, 54)
