"""Full disks, kills, read-only directories and missing networks, for each command that writes."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.helpers import get_unprivileged_prefix, save_classes, write_onnx_embedder

import lookalike
from lookalike.core import files

WRITING_COMMANDS = {
    "embed": "embed data --model model --out out/v.npz",
    "parquet": "embed data --model model --out out/v.parquet",
    "evaluate": "evaluate data --model model --report out/r.html",
    "calibrate": "calibrate data --model model --out out/m",
    "pairs": "pairs data --out out/lists",
    "export": "export model --out out/m.onnx",
    "import": "import e.onnx --out out/m",
    "check": "check data/c00 --references data/c01 --model model --report out/c.csv",
    "gallery": "gallery add out/g data --model model",
    "train": "train data --out out/m --backbone cnn-plain --set epochs=1",
}
# Dies with the output written, just before it is renamed to its final path.
KILL_SCRIPT = """
import os, sys, lookalike.cli
os.fsync = lambda file: os._exit(9)
lookalike.cli.main(sys.argv[1:])
"""


@pytest.fixture
def output_directory(model, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    save_classes(tmp_path / "data", [6] * 4)
    shutil.copytree(model.directory, "model")
    write_onnx_embedder("e.onnx", 32)
    if request.node.name.endswith("[check]"):
        lookalike.check("data/c00", "data/c01", "model")  # This fills the cache.
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def list_visible_names(directory):
    return [path.name for path in directory.glob("[!.]*")]


@contextmanager
def limit_file_size(max_bytes):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.slow
@pytest.mark.parametrize("command", WRITING_COMMANDS.values(), ids=WRITING_COMMANDS)
def test_a_full_disk_is_explained_and_leaves_nothing(output_directory, command, capsys):
    with limit_file_size(200), pytest.raises(SystemExit, match="2"):
        lookalike.cli.main(command.split())
    assert "space" in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in output_directory.iterdir() if path.suffix != ".lock"] == []


@pytest.mark.slow
@pytest.mark.parametrize("command", WRITING_COMMANDS.values(), ids=WRITING_COMMANDS)
def test_a_kill_leaves_no_partial_output_and_a_second_run_works(
    output_directory, command, cli, monkeypatch
):
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, *command.split()]).returncode == 9
    assert list_visible_names(output_directory) == []
    monkeypatch.setattr(files, "ABANDONED_AFTER_SECONDS", 0)
    assert cli(*command.split()).status == 0
    assert list_visible_names(output_directory)
    assert not list(output_directory.glob(f"{files.TEMPORARY_PREFIX}*"))


@pytest.mark.slow
def test_a_kill_while_calibrating_in_place_keeps_the_model(output_directory, model, cli):
    command = ["calibrate", "data", "--model", "model"]
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, *command]).returncode == 9
    assert lookalike.load("model").manifest == model.manifest
    assert cli("import", "e.onnx", "--out", "model", "--overwrite").status == 0


def run_unprivileged(command):
    program = [*get_unprivileged_prefix(), sys.executable, "-m", "lookalike", *command.split()]
    return subprocess.run(program, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("command", WRITING_COMMANDS.values(), ids=WRITING_COMMANDS)
def test_a_read_only_output_is_named(output_directory, command):
    output_directory.chmod(0o555)
    result = run_unprivileged(command)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert "not a writable directory" in result.stderr


@pytest.mark.slow
def test_a_read_only_gallery_is_searched_but_not_changed(output_directory, cli):
    cli(*WRITING_COMMANDS["gallery"].split())
    for path in (*output_directory.iterdir(), output_directory):
        path.chmod(0o555)
    assert "data/c01/0.png" in run_unprivileged("search out/g data/c01/0.png").stdout
    result = run_unprivileged("gallery remove out/g 1")
    assert (result.returncode, "writable" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_reader_without_write_access_sees_what_is_still_in_the_log(output_directory):
    with lookalike.Gallery("out/g", "model") as writer:
        writer.add("data")
        for path in (*output_directory.iterdir(), output_directory):
            path.chmod(0o555)
        assert len(run_unprivileged("gallery list out/g").stdout.splitlines()) == 24


def test_symlink_loops_and_empty_directories(output_directory, cli):
    Path("data/c00/up").symlink_to("..")
    Path("data/c00/self.png").symlink_to("self.png")
    Path("loop").symlink_to("loop")
    assert cli(*WRITING_COMMANDS["embed"].split(), "--json").rows[0]["images"] == 24
    Path("empty").mkdir()
    for name in ("empty", "loop"):
        for command in (template for template in WRITING_COMMANDS.values() if " data" in template):
            result = cli(*command.replace("data/c00", name).replace(" data ", f" {name} ").split())
            assert (result.status, name in result.stderr) == (2, True), (command, result.stderr)


@pytest.mark.slow
def test_no_network_on_first_use_prints_the_download_command(products, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": tmp_path, "LOOKALIKE_CACHE": tmp_path}
    photo = products / "unseen/product-20/00.jpg"
    result = subprocess.run(
        [sys.executable, "-m", "lookalike", "compare", photo, photo],
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "hf download timm/vit_small" in result.stderr.splitlines()[-1]
