"""Other processes that share a gallery, are killed, or fill the disk."""

import resource
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

from lookalike import Gallery
from lookalike.datasets.synthetic import draw_products


def start_command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "lookalike", *map(str, arguments)], **options)


@pytest.fixture(scope="module")
def large_catalogue(tmp_path_factory):
    draw_products(directory := tmp_path_factory.mktemp("many"), range(60), photos=20)
    return directory


@pytest.mark.slow
def test_search_sees_another_process_add_and_a_kill_loses_nothing(empty_gallery, large_catalogue):
    with start_command("gallery", "add", empty_gallery.path, large_catalogue) as process:
        while not (hits := empty_gallery.search(large_catalogue / "product-00/00.jpg").hits):
            time.sleep(0.002)
        process.kill()
    assert hits[0].distance == 0
    committed_items = empty_gallery.list()
    assert 0 < len(committed_items) == len(empty_gallery) < 1200
    changes = empty_gallery.add(large_catalogue)
    assert (changes.unchanged, len(empty_gallery)) == (len(committed_items), 1200)
    assert empty_gallery.list(limit=len(committed_items)) == committed_items


@pytest.mark.slow
def test_a_killed_upgrade_keeps_the_old_model_and_resumes(
    empty_gallery, large_catalogue, other_model, model
):
    empty_gallery.add(large_catalogue)
    connection = sqlite3.connect(empty_gallery.path)
    with start_command(
        "gallery", "upgrade", empty_gallery.path, "--model", other_model.directory
    ) as process:
        while not connection.execute("SELECT count(*) FROM next_vectors").fetchall()[0][0]:
            time.sleep(0.002)
        process.kill()
    assert (
        Gallery(empty_gallery.path, model)
        .search(large_catalogue / "product-00/00.jpg")
        .hits[0]
        .distance
        == 0
    )
    assert 0 < empty_gallery.upgrade(other_model).updated < 1200
    assert empty_gallery.search(large_catalogue / "product-59/00.jpg").hits[0].distance == 0


@pytest.mark.slow
def test_two_processes_add_the_same_directory_once(model, large_catalogue, tmp_path):
    processes = [
        start_command("gallery", "add", tmp_path / "g", large_catalogue, "--model", model.directory)
        for _ in "ab"
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(Gallery(tmp_path / "g").list()) == 1200


@pytest.mark.slow
def test_a_full_disk_loses_nothing(shop_gallery, large_catalogue):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 10**6,) * 2)

    before = shop_gallery.list()
    process = start_command(
        "gallery",
        "add",
        shop_gallery.path,
        large_catalogue,
        preexec_fn=limit_file_size,
        stderr=subprocess.PIPE,
    )
    assert b"space" in process.communicate()[1]
    assert process.returncode == 2
    assert shop_gallery.list(limit=48) == before
    shop_gallery.add(large_catalogue)
    assert len(shop_gallery.list()) == 1248
