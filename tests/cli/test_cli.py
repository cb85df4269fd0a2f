import os
import subprocess
import sys

import pytest
from support.helpers import save_classes

from lookalike.cli.app import app
from lookalike.cli.gallery import app as gallery


def list_command_names(commands):
    return [command.name or command.callback.__name__ for command in commands.registered_commands]


@pytest.mark.parametrize(
    "command", list_command_names(app) + [f"gallery {name}" for name in list_command_names(gallery)]
)
def test_help_has_an_example(cli, command):
    assert f"Example: lookalike {command}" in cli(*command.split(), "--help").stdout


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("compare data/c00/0.png gone.png --model MODEL", "gone.png"),
        ("compare data/c00/0.png data --model MODEL", "is a directory"),
        ("compare data/c00/0.png", "--pairs"),
        ("compare a.png b.png --model nowhere", "nowhere"),
        ("embed data --out v.txt", ".npz"),
        ("embed data --out data/c00/0.png/v.npz", "not a writable directory"),
        ("evaluate data --report data/c00/0.png", ".html"),
        ("train gone --out m", "gone"),
        ("train data/c00 --out m", "one directory for each class"),
        ("train data --out data", "would be lost"),
        ("train data --out m --time soon", "--time"),
        ("train data --out m --false-accept 1", "--false-accept"),
        ("train data --out m --loss contrastiv", "'contrastive'"),
        ("train data --out m --recipe frozn", "'frozen'"),
        ("train data --out m --backbone cnn-plane", "'cnn-plain'"),
        ("train data --out m --backbone resnet50.nothing", "resnet50"),
        ("train data --out m --set epoch=1", "'epochs'"),
        ("train data --out m --subject faces", "'face'"),
        ("train data --out m --device tpu", "--device"),
        ("demo --out data", "in use"),
        ("search gone data --model MODEL", "gone"),
        ("gallery add g gone", "gone"),
        ("gallery list data/c00/0.png", "not a Lookalike gallery"),
        ("check data --references gone --model MODEL --report r.pdf", ".html"),
        ("compare data/c00/0.png data/c00/1.png --plot data/c00/0.png", "also an input"),
        ("export MODEL --out m.bin", ".onnx"),
    ],
)
def test_a_usage_error_prints_one_line_and_exits_with_status_2(
    cli, model, tmp_path, monkeypatch, command, expected_text
):
    monkeypatch.chdir(tmp_path)
    save_classes(tmp_path / "data", [4, 4])
    result = cli(*(model.directory if word == "MODEL" else word for word in command.split()))
    assert (result.status, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert expected_text in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.slow
def test_non_ascii_names_print_on_an_ascii_terminal(model, tmp_path):
    photo = save_classes(tmp_path / "日本", [1]) / "c00/0.png"
    command = [
        sys.executable,
        "-m",
        "lookalike",
        "compare",
        photo,
        photo,
        "--model",
        model.directory,
    ]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert rb"\u65e5" in result.stdout


@pytest.mark.slow
def test_the_shell_completes_commands():
    completion_variables = {
        "_LOOKALIKE_COMPLETE": "complete_bash",
        "COMP_WORDS": "lookalike gallery du",
        "COMP_CWORD": "2",
    }
    result = subprocess.run(
        [sys.executable, "-m", "lookalike"],
        env=os.environ | completion_variables,
        capture_output=True,
    )
    assert result.stdout.split() == [b"duplicates"]


@pytest.mark.slow
def test_stdout_contains_only_json(cli, tmp_path):
    data, model_directory = save_classes(tmp_path / "data", [8] * 4), tmp_path / "m"
    (data / "c00/broken.png").touch()
    result = cli("train", data, "--out", model_directory, "--set", "epochs=1", "--json")
    assert "broken.png" in result.stderr
    assert "images for validation, as classes are few" in result.stderr
    assert result.rows == cli("info", model_directory, "--json").rows
    assert result.rows[0]["format_version"] == 2
