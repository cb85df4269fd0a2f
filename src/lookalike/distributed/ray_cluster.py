"""Encoding on Ray actors: paths go out, and outputs come back."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lookalike.core.arrays import Pixels
from lookalike.core.exceptions import DataError, ImageError, SettingError
from lookalike.core.extras import require_extra
from lookalike.core.parallel import ErrorHandler
from lookalike.core.progress import track_progress
from lookalike.images import ImageSource, Preprocess, get_source_name
from lookalike.models import Model
from lookalike.models.manifest import MANIFEST_FILE
from lookalike.runtimes import Outputs

TASK_SIZE = 64  # images
MAX_TASK_RETRIES = 3

type Prepare[Context] = Callable[[Preprocess, ImageSource], tuple[Pixels, Context]]
type Result[Context] = tuple[int, Outputs, Context]


def stream_encoded[Context](
    model: Model,
    prepare: Prepare[Context],
    sources: Sequence[ImageSource],
    on_error: ErrorHandler,
    ray_address: str | None = None,
) -> Iterator[Result[Context]]:
    """As `Encoder.stream`. On Ray the order is arbitrary, and workers need the same paths."""
    if not (ray_address and sources):
        return model.stream(functools.partial(prepare, model.preprocess), sources, on_error)
    results = _stream_on_ray(_connect(ray_address), model, prepare, sources, on_error)
    return track_progress(results, len(sources), "Embedding")


def _stream_on_ray[Context](
    ray: Any,
    model: Model,
    prepare: Prepare[Context],
    sources: Sequence[ImageSource],
    on_error: ErrorHandler,
) -> Iterator[Result[Context]]:
    starts, resources = range(0, len(sources), TASK_SIZE), ray.cluster_resources()
    use_gpus = bool(resources.get("GPU")) and model.device != "cpu" and model.supports_gpu
    filenames = MANIFEST_FILE, *model.manifest.files
    files = ray.put({name: (model.directory / name).read_bytes() for name in filenames})
    actor_class = ray.remote(
        num_cpus=1, num_gpus=int(use_gpus), max_restarts=-1, max_task_retries=MAX_TASK_RETRIES
    )(_Worker)
    actors = [
        # Inside a list the reference is not fetched, so a restarted actor can use it again.
        actor_class.remote([files], prepare, "cuda" if use_gpus else "cpu")
        for _ in range(min(int(resources["GPU" if use_gpus else "CPU"]), len(starts)))
    ]

    def submit_task(actor: Any, start: int) -> Any:
        return actor.encode.remote(start, sources[start : start + TASK_SIZE])

    unfinished = set(starts)
    try:
        for start, results, errors in ray.util.ActorPool(actors).map_unordered(submit_task, starts):
            unfinished.discard(start)
            for index, error in errors.items():
                on_error(start + index, error)
            yield from ((start + index, outputs, context) for index, outputs, context in results)
    except ray.exceptions.RayActorError as error:
        raise DataError(
            f"Ray's workers keep dying, at or after {get_source_name(sources[min(unfinished)])}. "
            "Give them more memory, or look there for a file that is very large or damaged."
        ) from error
    finally:
        for actor in actors:
            ray.kill(actor)


def _connect(address: str) -> Any:
    require_extra("ray", "`ray`")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps "local" on loopback.
    import ray

    if not ray.is_initialized():
        try:
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level="error")
        except (ConnectionError, ValueError, RuntimeError) as error:
            message = f"`ray` {address} does not answer. Check it, or give 'local'."
            raise SettingError(message) from error
    return ray


class _Worker:
    """Loads the model once, from the driver's copy, so that machines need not share it."""

    def __init__(self, file_references: list[Any], prepare: Prepare[Any], device: str) -> None:
        import ray

        self._directory = tempfile.TemporaryDirectory(prefix="lookalike-")
        for name, content in ray.get(file_references[0]).items():
            Path(self._directory.name, name).write_bytes(content)
        thread_count = 1 if device == "cpu" else None  # Ray reserves one core for each worker.
        self._model = Model(Path(self._directory.name), device, thread_count)
        self._prepare = functools.partial(prepare, self._model.preprocess)

    def encode(
        self, start: int, sources: Sequence[ImageSource]
    ) -> tuple[int, list[Result[Any]], dict[int, ImageError]]:
        errors: dict[int, ImageError] = {}
        return start, list(self._model.stream(self._prepare, sources, errors.__setitem__)), errors
