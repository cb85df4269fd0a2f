"""The CPU runtime."""

import importlib
import queue
import sys
import threading
from contextlib import nullcontext
from itertools import batched
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.runtimes.protocol import Outputs

COMPILE_SETTINGS = {
    "PERFORMANCE_HINT": "THROUGHPUT",
    "INFERENCE_PRECISION_HINT": "f32",  # Some processors would default to bfloat16.
    "ENABLE_CPU_PINNING": False,  # The cores are shared with decoding.
}

# OpenVINO's cache switches the process's locale, and concurrent threads would restore a wrong one.
_cache_lock = threading.Lock()

type Graph = Any  # openvino.Model


def import_without_telemetry(name: str) -> ModuleType:
    """Hide the telemetry package during an import: OpenVINO and NNCF then bind a stub."""
    telemetry_name = "openvino_telemetry"
    telemetry_module = sys.modules.get(telemetry_name)
    sys.modules[telemetry_name] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules[telemetry_name]
        if telemetry_module:
            sys.modules[telemetry_name] = telemetry_module


ov = import_without_telemetry("openvino")
# The first `.data` releases the GIL while it builds a C++ static: two threads would deadlock.
_ = ov.Tensor(ov.Type.u8, [1]).data


def read_graph(path: Path, input_shape: tuple[int, ...]) -> Graph:
    """Fix the batch size to 1: one image on each core is faster than a batch on all cores."""
    graph = ov.Core().read_model(path)
    graph.reshape([1, *input_shape])
    return graph


def truncate_graph(graph: Graph, tensor_name: str, output_name: str) -> Graph:
    """Return a graph whose only output is this tensor."""
    (tensor := _find_tensor(graph, tensor_name)).get_tensor().set_names({output_name})
    return ov.Model([tensor], graph.get_parameters())


def replace_graph_start(graph: Graph, start: Graph, tensor_name: str, start_name: str) -> Graph:
    """Return `graph` from one of its tensors on, fed by the tensor `start_name` of `start`."""
    (source := _find_tensor(start, start_name)).get_tensor().set_names(set())
    for consumer in _find_tensor(graph, tensor_name).get_target_inputs():
        consumer.replace_source_output(source)
    return ov.Model(graph.get_results(), start.get_parameters())


def concatenate_graphs(graphs: list[Graph], scales: NDArray[np.floating], name: str) -> Graph:
    """Return a graph that gives one input to all, and joins their scaled outputs as `name`."""
    (parameter,), parts = graphs[0].get_parameters(), []
    for graph, scale in zip(graphs, scales, strict=True):
        if graph is not graphs[0]:
            for consumer in graph.input().get_target_inputs():
                consumer.replace_source_output(parameter.output(0))
        output = graph.get_result().input_value(0)
        graph.output().get_tensor().set_names(set())
        parts.append(ov.opset15.multiply(output, np.float32(scale)))
    (joined := ov.opset15.concat(parts, 1).output(0)).get_tensor().set_names({name})
    return ov.Model([joined], [parameter])


def _find_tensor(graph: Graph, name: str) -> Any:
    outputs = (output for node in graph.get_ordered_ops() for output in node.outputs())
    return next(output for output in outputs if name in output.get_names())


def describe_processor() -> str:
    core = ov.Core()
    properties = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    return str([ov.get_version(), *(core.get_property("CPU", name) for name in properties)])


class OpenVinoRuntime:
    batch_size = 1

    def __init__(
        self,
        graph: Graph | Path,
        precision: str = "float",
        thread_count: int | None = None,
        cache_directory: Path | None = None,
    ) -> None:
        """Compile `graph`, whose batch size is 1. The result is cached in `cache_directory`."""
        settings: dict[str, Any] = dict(COMPILE_SETTINGS)
        if thread_count:
            settings["INFERENCE_NUM_THREADS"] = thread_count
        if cache_directory:
            settings["CACHE_DIR"] = str(cache_directory)
        self.precision = precision
        with _cache_lock if cache_directory else nullcontext():
            self._compiled = ov.Core().compile_model(graph, "CPU", settings)
        self._output_names = [output.names for output in self._compiled.outputs]
        self._stream_count = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(self, batch: NDArray[np.generic]) -> Outputs:
        requests = [self._acquire_request() for _ in range(min(len(batch), self._stream_count))]
        rows = []
        for chunk in batched(batch, len(requests), strict=False):
            for request, values in zip(requests, chunk, strict=False):
                tensor = request.get_input_tensor()
                tensor.shape = [1, *values.shape]  # A graph may take images of any size.
                tensor.data[0] = values
                request.start_async()
            for request in requests[: len(chunk)]:
                request.wait()
                rows.append([tensor.data[0].copy() for tensor in request.output_tensors])
        for request in requests:
            self._idle_requests.put(request)
        arrays = zip(self._output_names, map(np.stack, zip(*rows, strict=True)), strict=True)
        return {name: array for names, array in arrays for name in names}

    def _acquire_request(self) -> Any:
        try:
            return self._idle_requests.get_nowait()
        except queue.Empty:
            return self._compiled.create_infer_request()
