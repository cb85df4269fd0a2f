"""Choosing between a model's float and int8 graphs: measured once on each machine."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from lookalike.core.arrays import Pixels
from lookalike.core.cache import get_cache_directory
from lookalike.core.files import write_file
from lookalike.runtimes.openvino import OpenVinoRuntime, describe_processor, read_graph
from lookalike.runtimes.protocol import Outputs, Runtime

MIN_SPEEDUP = 1.1  # A smaller gain is within timing noise, and float is exact.
MAX_CACHED_MODELS = 8
MEASUREMENT_FILE = "measurement.json"
ISA_LIMIT_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")


@dataclass(frozen=True)
class GraphPair:
    """One network in both precisions, and the means to compare them."""

    fingerprint: str
    float_path: Path
    int8_path: Path
    input_shape: tuple[int, ...]
    load_samples: Callable[[], Pixels]
    compute_agreement: Callable[[Outputs, Outputs], float]  # of int8 and float outputs
    min_agreement: float


class Measurement(BaseModel, frozen=True):
    agreement: float
    speedup: float  # of int8 over float


def select_runtime(graphs: GraphPair, thread_count: int | None = None) -> Runtime:
    """Return the int8 runtime if, on this CPU, it agrees with float and is faster; else float."""
    directory = _get_cache_entry(graphs)

    def compile_float() -> Runtime:
        graph = read_graph(graphs.float_path, graphs.input_shape)
        return OpenVinoRuntime(graph, "float", thread_count)

    def compile_int8() -> Runtime:
        # OpenVINO fails if the entry is not writable, or if another process deletes a file in it.
        with contextlib.suppress(RuntimeError):
            return OpenVinoRuntime(graphs.int8_path, "int8", thread_count, directory)
        return OpenVinoRuntime(graphs.int8_path, "int8", thread_count)

    def is_int8_better(measurement: Measurement) -> bool:
        return measurement.agreement >= graphs.min_agreement and measurement.speedup >= MIN_SPEEDUP

    if (measurement := _read_measurement(directory)) is None:
        with _lock_cache(directory.parent):
            if (measurement := _read_measurement(directory)) is None:
                float_runtime, int8_runtime = compile_float(), compile_int8()
                measurement = measure_runtimes(float_runtime, int8_runtime, graphs)
                _store_measurement(directory, measurement)
                return int8_runtime if is_int8_better(measurement) else float_runtime
    return compile_int8() if is_int8_better(measurement) else compile_float()


def measure_runtimes(
    float_runtime: Runtime, int8_runtime: Runtime, graphs: GraphPair
) -> Measurement:
    samples, runtimes = graphs.load_samples(), (float_runtime, int8_runtime)
    expected, actual = (runtime.run(samples) for runtime in runtimes)
    # Alternating runs, and the minimum of each, are robust to other load on the machine.
    rounds = [[_time_run(runtime, samples[:1]) for runtime in runtimes] for _ in range(4)]
    float_seconds, int8_seconds = map(min, zip(*rounds, strict=True))
    agreement = graphs.compute_agreement(actual, expected)
    return Measurement(agreement=agreement, speedup=float_seconds / int8_seconds)


def _time_run(runtime: Runtime, batch: Pixels) -> float:
    started = time.perf_counter()
    runtime.run(batch)
    return time.perf_counter() - started


def _get_cache_entry(graphs: GraphPair) -> Path:
    isa_limits = [os.environ.get(name) for name in ISA_LIMIT_VARIABLES]
    cache_key_parts = graphs.fingerprint, describe_processor(), isa_limits
    key = hashlib.sha256(graphs.int8_path.read_bytes() + str(cache_key_parts).encode())
    return get_cache_directory() / "compiled" / f"2-{key.hexdigest()[:32]}"


@contextlib.contextmanager
def _lock_cache(cache_directory: Path) -> Iterator[None]:
    """Concurrent measurements would distort each other, and could choose different precisions."""
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Nothing is shared through a cache that is read-only.
            stack.enter_context(FileLock(cache_directory.with_suffix(".lock")))
        yield


def _read_measurement(directory: Path) -> Measurement | None:
    with contextlib.suppress(OSError, ValueError):
        return Measurement.model_validate_json((directory / MEASUREMENT_FILE).read_bytes())
    return None


def _store_measurement(directory: Path, measurement: Measurement) -> None:
    with contextlib.suppress(OSError):
        write_file(directory / MEASUREMENT_FILE, measurement.model_dump_json())
        entries = sorted(directory.parent.glob("2-*"), key=os.path.getmtime)
        for entry in entries[:-MAX_CACHED_MODELS]:
            shutil.rmtree(entry)
