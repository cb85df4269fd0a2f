"""What works without the extras, and how the rest names the extra that it needs."""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.helpers import ROOT

import lookalike
from lookalike.core.extras import EXTRA_MODULES

WITHOUT_EXTRAS = """
import json, sys
from lookalike.cli import main

for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as exit:
        print("STATUS", exit.code)
"""


def run_without_extras(commands, directory):
    """Run them with a copy of site-packages that lacks the extras, and with an empty cache."""
    hidden = (
        "torchvision",
        "pyarrow",
        *(name for names in EXTRA_MODULES.values() for name in names),
    )
    (packages := directory / "site-packages").mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.partition("-")[0] not in hidden:
            (packages / path.name).symlink_to(path)
    search_path = os.pathsep.join(map(str, (packages, Path(lookalike.__file__).parents[1])))
    result = subprocess.run(
        [sys.executable, "-S", "-c", WITHOUT_EXTRAS, json.dumps([c.split() for c in commands])],
        cwd=directory,
        env=os.environ | {"LOOKALIKE_CACHE": str(directory / "cache"), "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    return list(map(int, re.findall(r"STATUS (\d)", result.stdout))), result.stderr


@pytest.mark.slow
def test_the_core_commands_work_from_an_empty_cache(products, tmp_path):
    (tmp_path / "data").symlink_to(products / "unseen")
    photo = "data/product-20/00.jpg"
    commands = [
        "train data --out model --backbone general",
        f"compare {photo} data/product-20/01.jpg --model model",
        f"embed {photo} --out vectors.parquet",
        "gallery add g data/product-20 --model model",
        f"search g {photo} --plot hits.png",
        f"check {photo} --references data/product-20/01.jpg --report case.html",
        "evaluate data --model model --report report.html",
        "calibrate data --out calibrated",
        "audit data",
    ]
    statuses, stderr = run_without_extras(commands, tmp_path)
    assert statuses == [0] * len(commands), stderr
    model = lookalike.load(tmp_path / "model")
    record = model.manifest.training
    assert record.kept == "a projection of the frozen backbone"
    assert record.after >= max(record.before, 0.85)
    assert model.compare(tmp_path / photo, tmp_path / "data/product-25/00.jpg").verdict != "same"


@pytest.mark.slow
def test_an_option_that_needs_an_extra_names_the_install_command(model, products, tmp_path):
    data, model_option = products / "unseen", f"--model {model.directory}"
    expected = {
        f"train {data} --out m --loss triplet": ("--loss", "train"),
        f"train {data} --out m --recipe bce": ("--recipe", "train"),
        f"train {data} --out m --backbone resnet50": ("--backbone", "train"),
        f"train {data} --out m --set epochs=2": ("--set epochs", "train"),
        f"embed {data} --out v.npz --device cuda {model_option}": ("--device 'cuda'", "train"),
        f"embed {data} --out v --ray local {model_option}": ("--ray", "ray"),
        f"export {model.directory} --out m.onnx": ("Exporting", "export"),
    }
    statuses, stderr = run_without_extras(expected, tmp_path)
    assert statuses == [2] * len(expected)
    for line, (option, extra) in zip(stderr.splitlines(), expected.values(), strict=True):
        assert line.startswith(f"Error: {option} needs lookalike[{extra}].")
        assert line.endswith(f"pip install '.[{extra}]'")


def test_only_the_command_line_names_flags():
    paths = set(ROOT.glob("src/**/*.py")) - set(ROOT.glob("src/lookalike/cli/*.py"))
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text())))
    texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    assert len(texts) > 1000
    assert [text for text in texts if re.search(r"(?<![\w-])--[a-z]", text)] == []


def test_the_public_names_are_listed_and_document_their_parameters():
    assert dir(lookalike) == sorted(lookalike.__all__)
    values = [getattr(lookalike, name) for name in dir(lookalike)]
    for function in filter(inspect.isfunction, values):
        for parameter in inspect.signature(function).parameters:
            assert f"{parameter}: " in function.__doc__, (function, parameter)
