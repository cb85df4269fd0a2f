"""Embedding on Ray. All connections are on loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TEST_DIRECTORY = Path(__file__).parent


def test_ray(model, products, tmp_path):
    program = [
        sys.executable,
        TEST_DIRECTORY / "programs/on_ray.py",
        model.directory,
        products,
        tmp_path,
    ]
    isolation_prefix = [
        "unshare",
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    if shutil.which("unshare") and subprocess.run([*isolation_prefix, "true"]).returncode == 0:
        program = [*isolation_prefix, *program]
    result = subprocess.run(program, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
