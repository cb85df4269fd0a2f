"""Timing whole commands, and printing results."""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS_DIRECTORY = Path(__file__).parent / "peers"
# A child's peak memory starts at its parent's, so a small intermediate process starts it.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print([time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6])
"""


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_gb: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])

    @property
    def rows(self) -> list[Any]:
        return list(map(json.loads, self.stdout.splitlines()))


def run_python(*arguments: object, device: str = "cpu") -> CommandResult:
    """Run a fresh interpreter, so that imports and start-up count. `device` is for the peers."""
    command = [sys.executable, "-c", MEASURE_SCRIPT, sys.executable, *map(str, arguments)]
    environment = os.environ | {"PEER_DEVICE": device}
    completed = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=environment, check=True
    )
    *lines, measurements = completed.stdout.splitlines()
    return CommandResult(*json.loads(measurements), "\n".join(lines))


def run_lookalike(*arguments: object) -> CommandResult:
    return run_python("-m", "lookalike", *arguments, "--json")


def evaluate_metrics(*arguments: object) -> dict[str, float]:
    estimates = run_lookalike("evaluate", *arguments).json["metrics"]
    return {name: estimate["value"] for name, estimate in estimates.items()}


class Client:
    """A minimal HTTP client, as it shares the cores with the server."""

    def __init__(self, port: int) -> None:
        self._port = port
        self.reconnect()

    def reconnect(self) -> None:
        self._thread_state = threading.local()

    def send_json(self, method: str, path: str, content: object) -> tuple[int, bytes]:
        return self._exchange(method, path, json.dumps(content).encode(), "application/json")

    def send(self, method: str, path: str, **files: list[bytes]) -> tuple[int, bytes]:
        """Every file is called a.csv: a table needs the suffix, and an image ignores it."""
        part_template = (
            b'--edge-7f3a\r\nContent-Disposition: form-data; name="%s"; filename="a.csv"'
            b"\r\n\r\n%s\r\n"
        )
        body = b"".join(
            part_template % (name.encode(), content) for name in files for content in files[name]
        )
        content_type = "multipart/form-data; boundary=edge-7f3a"
        return self._exchange(method, path, body and body + b"--edge-7f3a--\r\n", content_type)

    def _exchange(
        self, method: str, path: str, body: bytes, content_type: str
    ) -> tuple[int, bytes]:
        if not hasattr(self._thread_state, "connection"):
            self._thread_state.connection = http.client.HTTPConnection("127.0.0.1", self._port)
        self._thread_state.connection.request(method, path, body, {"Content-Type": content_type})
        response = self._thread_state.connection.getresponse()
        return response.status, response.read()


@contextmanager
def run_server(*arguments: object) -> Iterator[tuple[Client, subprocess.Popen]]:
    """Start a program that prints its address on loopback."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Client(int(re.search(r":(\d+)/", process.stdout.readline())[1])), process
        finally:
            process.terminate()


def print_results(name: str, **measurements: object) -> None:
    fields = (
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in measurements.items()
    )
    print(f"{name}: {', '.join(fields)}", flush=True)


@contextmanager
def open_workspace(description: str | None, *parts: str) -> Iterator[tuple[Path, Path, list[str]]]:
    """Yield the data directory, a scratch directory, and the requested parts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory described in docs/benchmarks.md")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        yield arguments.data.resolve(), Path(scratch_directory), list(arguments.only)


def list_peer_precisions() -> list[str]:
    """Emulated bfloat16 is many times slower than float32."""
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return ["float32", "bfloat16"] if has_bfloat16 else ["float32"]
