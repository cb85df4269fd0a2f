"""Training in several processes with torchrun. All connections are on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from support.helpers import save_classes

import lookalike

pytestmark = pytest.mark.slow

TEST_DIRECTORY = Path(__file__).parent


def start_torchrun(*arguments, **options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    launch_options = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port
    loopback = "lo" if sys.platform == "linux" else "lo0"
    return subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *map(str, (*launch_options, *arguments))],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""},
        text=True,
        **options,
    )


def test_two_processes_have_the_gradients_of_one(tmp_path):
    script = TEST_DIRECTORY / "programs/first_gradients.py"
    subprocess.run([sys.executable, script, tmp_path / "single"], check=True)
    assert start_torchrun(script, tmp_path / "distributed").wait() == 0
    expected = torch.load(tmp_path / "single-0")
    assert len(expected) > 4
    for rank in (0, 1):
        torch.testing.assert_close(
            torch.load(tmp_path / f"distributed-{rank}"), expected, atol=1e-5, rtol=1e-3
        )


def test_a_killed_worker_is_resumed_and_one_process_writes(tmp_path):
    data, model_directory = save_classes(tmp_path / "data", [8] * 16), tmp_path / "model"
    options = "--backbone", "cnn-plain", "--set", "epochs=12", "--set", "epoch_steps=[4,4]"
    command = "-m", "lookalike", "train", data, "--out", model_directory, *options
    with start_torchrun(*command, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2"))
        psutil.Process(process.pid).children()[-1].kill()
        process.communicate()
    assert (bool(process.returncode), model_directory.exists()) == (True, False)
    resumed = start_torchrun(*command, "--resume", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = resumed.communicate()[0]
    assert resumed.returncode == 0, output
    assert output.count("Resuming after epoch") == output.count("Saved the model") == 1
    assert len(lookalike.load(model_directory).manifest.training.epochs) == 12
    assert {path.name for path in tmp_path.iterdir()} == {"data", "model"}
