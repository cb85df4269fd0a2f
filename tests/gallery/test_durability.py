"""A gallery's file is complete when it is closed, and readers always see its current state."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support.helpers import get_unprivileged_prefix, run_server

from lookalike import Gallery
from lookalike.core.exceptions import GalleryError, SettingError


def count_items_in_copy(path, tmp_path):
    with Gallery(shutil.copyfile(path, tmp_path / "copy")) as copy:
        return len(copy.list())


def test_a_closed_gallery_is_one_file_even_after_use_by_other_threads(
    empty_gallery, catalogue, tmp_path
):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(empty_gallery.add, catalogue).result()
        empty_gallery.close()
        assert list(tmp_path.glob("shop.gallery*")) == [empty_gallery.path]
    assert count_items_in_copy(empty_gallery.path, tmp_path) == 48


def test_the_main_file_is_complete_between_writes(shop_gallery, tmp_path):
    assert count_items_in_copy(shop_gallery.path, tmp_path) == 48


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_server_leaves_one_file(empty_gallery, catalogue, tmp_path, stop_signal):
    empty_gallery.close()
    files = [("images", path.read_bytes()) for path in sorted(catalogue.glob("*/00.jpg"))]
    with run_server("--gallery", empty_gallery.path) as (address, process):
        assert httpx2.post(f"{address}items", files=files, trust_env=False).json()["added"] == 8
        process.send_signal(stop_signal)
        process.wait(timeout=60)
    assert list(tmp_path.glob("shop.gallery*")) == [empty_gallery.path]
    assert count_items_in_copy(empty_gallery.path, tmp_path) == 8


def test_a_backup_of_an_open_gallery_can_be_restored_over_it(
    shop_gallery, catalogue, tmp_path, cli
):
    expected, backup = shop_gallery.list(), tmp_path / "backups/monday.gallery"
    assert cli("gallery", "backup", shop_gallery.path, "--out", backup).status == 0
    assert list(backup.parent.iterdir()) == [backup]
    shop_gallery.remove(label="product-20")
    shop_gallery.close()
    shutil.copyfile(backup, shop_gallery.path)
    assert shop_gallery.list() == expected
    assert shop_gallery.search(catalogue / "product-20/00.jpg").hits[0].distance == 0


def test_a_backup_replaces_only_a_closed_gallery_and_only_on_request(
    shop_gallery, catalogue, tmp_path
):
    shop_gallery.backup(backup := tmp_path / "backup")
    with pytest.raises(SettingError, match="`overwrite`"):
        shop_gallery.backup(backup)
    shop_gallery.backup(backup, overwrite=True)
    with Gallery(backup), pytest.raises(GalleryError, match="open in another process"):
        shop_gallery.backup(backup, overwrite=True)
    for path in (shop_gallery.path, f"{shop_gallery.path}-wal", catalogue / "product-20/00.jpg"):
        with pytest.raises(SettingError, match="also an input"):
            shop_gallery.backup(path, overwrite=True)
    (notes := tmp_path / "notes").write_text("mine " * 100)
    with pytest.raises(GalleryError, match="not a Lookalike gallery"):
        shop_gallery.backup(notes, overwrite=True)


READER_SCRIPT = """
import sys
from lookalike import Gallery

with Gallery(sys.argv[1]) as gallery:
    for line in sys.stdin:
        print(len(gallery.list(label="product-20")), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("owner_stays_open", [False, True])
def test_a_read_only_reader_sees_a_removal(shop_gallery, tmp_path, owner_stays_open):
    def set_writable(is_writable):
        for path in (shop_gallery.path, tmp_path):
            path.chmod(0o755 if is_writable else 0o555)

    def count_in_reader():
        print(file=reader.stdin, flush=True)
        return int(reader.stdout.readline())

    shop_gallery.close()
    set_writable(False)
    command = [*get_unprivileged_prefix(), sys.executable, "-c", READER_SCRIPT, shop_gallery.path]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as reader:
        assert count_in_reader() == 6
        set_writable(True)
        shop_gallery.remove(label="product-20")
        if not owner_stays_open:
            shop_gallery.close()
        set_writable(False)
        assert count_in_reader() == 0
