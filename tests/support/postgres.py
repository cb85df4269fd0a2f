"""A temporary PostgreSQL server, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PROGRAMS, PASSWORD = Path(__file__).parents[2] / ".tools/postgres/bin", "correct-horse"


@contextmanager
def run_postgres():
    """Yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    # PostgreSQL refuses to run as root, and the checkout may be closed to other users.
    prefix = ["unshare", "--user", "--map-user=1000"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as directory:
        programs, data, options = (
            PROGRAMS,
            Path(directory, "data"),
            {"cwd": directory, "check": True, "stdout": subprocess.DEVNULL},
        )
        if prefix and subprocess.run([*prefix, "true"]).returncode:
            programs = (
                shutil.copytree(PROGRAMS.parent, Path(directory, "copy"), symlinks=True) / "bin"
            )
            shutil.chown(directory, "nobody")
            prefix, options = [], options | {"user": "nobody"}
        Path(directory, "password").write_text(PASSWORD)

        def run_program(name, *arguments):
            subprocess.run([*prefix, programs / name, "-D", data, *arguments], **options)

        run_program(
            "initdb", "-Ushop", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync"
        )
        run_program("pg_ctl", "-llog", f"-o-p {port} -h 127.0.0.1 -k '' -F", "start")
        try:
            yield f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "-mimmediate", "stop")
