"""Running a model directory's network on images, on the device that suits the job."""

import functools
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Pixels
from lookalike.core.exceptions import ModelError, SettingError
from lookalike.core.extras import has_extra, require_extra
from lookalike.core.parallel import WORKER_COUNT, ErrorHandler, map_images, raise_error
from lookalike.core.progress import track_progress
from lookalike.models.agreement import compare_outputs, get_min_agreement, load_sample_pixels
from lookalike.models.manifest import DETECTOR_FILE, FLOAT_GRAPH_FILE, INT8_GRAPH_FILE, Manifest
from lookalike.models.registry import find_by_fingerprint
from lookalike.runtimes import Outputs, Runtime
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph
from lookalike.runtimes.precision import GraphPair, select_runtime

MIN_GPU_IMAGES = 500  # The CPU finishes fewer before PyTorch has started a GPU.


class Encoder:
    """A network with its preprocessing. Threads may share one.

    Args:
        directory: The model directory.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        thread_count: The CPU cores to use; all by default.
    """

    output_name = "vectors"

    def __init__(
        self, directory: Path, device: str = "auto", thread_count: int | None = None
    ) -> None:
        self.directory, self.device = directory.absolute(), device
        self.manifest = Manifest.read(directory)
        self.preprocess = self.manifest.preprocess.model_copy(
            update={"detector": self.directory / DETECTOR_FILE}
        )
        self._thread_count = thread_count

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def supports_gpu(self) -> bool:
        """Say whether PyTorch can rebuild it. Any other model takes a GPU only when named one."""
        if built_in := find_by_fingerprint(self.fingerprint):
            return built_in.graph_path.exists()
        return bool(self.manifest.architecture or self.manifest.base)

    def get_runtime(self, image_count: int = 1) -> Runtime:
        """Return the runtime for a job of this size, compiling it on first use."""
        if self.device == "auto":
            use_gpu = image_count >= MIN_GPU_IMAGES and self.supports_gpu and _may_have_gpu()
        else:
            use_gpu = self.device != "cpu"
        return (use_gpu and self._gpu_runtime) or self._cpu_runtime

    def stream[Item, Context](
        self,
        prepare: Callable[[Item], tuple[Pixels, Context]],
        items: Sequence[Item],
        on_error: ErrorHandler = raise_error,
    ) -> Iterator[tuple[int, Outputs, Context]]:
        """Yield each item's index, outputs and context, in order. Decoding overlaps inference.

        Args:
            prepare: Returns an item's (count, height, width, channels) pixels, and a context that
                is passed through. It runs on worker threads.
            items: The inputs of `prepare`.
            on_error: Receives the items for which `prepare` raises `ImageError`.
        """
        if not len(items):
            return iter(())
        runtime = self.get_runtime(len(items))
        worker_count = self._thread_count + 1 if self._thread_count else WORKER_COUNT

        def prepare_and_run(item: Item) -> tuple[Outputs, Context]:
            pixels, context = prepare(item)
            return runtime.run(pixels), context

        results: Iterator[tuple[int, Outputs, Context]]
        if runtime.batch_size == 1:
            finished = map_images(prepare_and_run, items, on_error, worker_count)
            results = ((index, outputs, context) for index, (outputs, context) in finished)
        else:
            results = _run_batches(runtime, map_images(prepare, items, on_error, worker_count))
        return track_progress(results, len(items), "Embedding")

    @functools.cached_property
    def _cpu_runtime(self) -> Runtime:
        float_path, shape = self.directory / FLOAT_GRAPH_FILE, self.preprocess.shape
        try:
            if INT8_GRAPH_FILE not in self.manifest.files:
                return OpenVinoRuntime(read_graph(float_path, shape), "float", self._thread_count)
            graphs = GraphPair(
                self.fingerprint,
                float_path,
                self.directory / INT8_GRAPH_FILE,
                shape,
                load_samples=functools.partial(load_sample_pixels, self.preprocess),
                compute_agreement=lambda actual, expected: compare_outputs(
                    actual[self.output_name], expected[self.output_name], self.manifest.distance
                ),
                min_agreement=get_min_agreement(float_path),
            )
            return select_runtime(graphs, self._thread_count)
        except RuntimeError as error:
            message = f"The graph in {self.directory} cannot be run. Copy the model again."
            raise ModelError(message) from error

    @functools.cached_property
    def _gpu_runtime(self) -> Runtime | None:
        require_extra("train", f"`device` '{self.device}'")
        from lookalike.models.gpu import load_gpu_runtime

        try:
            return load_gpu_runtime(self)
        except SettingError:
            if self.device != "auto":
                raise
            return None


def _run_batches[Context](
    runtime: Runtime, prepared: Iterator[tuple[int, tuple[Pixels, Context]]]
) -> Iterator[tuple[int, Outputs, Context]]:
    for batch in batched(prepared, runtime.batch_size, strict=False):
        outputs, start = runtime.run(np.concatenate([pixels for _, (pixels, _) in batch])), 0
        for index, (pixels, context) in batch:
            rows = slice(start, start := start + len(pixels))
            yield index, {name: values[rows] for name, values in outputs.items()}, context


def _may_have_gpu() -> bool:
    """Guess without importing PyTorch."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return (is_apple_silicon or shutil.which("nvidia-smi") is not None) and has_extra("train")
