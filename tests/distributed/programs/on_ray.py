"""Embed on a local Ray with two workers. Usage: on_ray.py MODEL PRODUCTS SCRATCH"""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import lookalike
from lookalike.core.exceptions import DataError
from lookalike.distributed import embedding_files, ray_cluster

model, scratch_directory = lookalike.load(sys.argv[1]), Path(sys.argv[3])
photos = shutil.copytree(Path(sys.argv[2]) / "known", scratch_directory / "photos")
expected = model.embed(photos)
(photos / "product-00/bad.jpg").write_text("no")
ray_cluster.TASK_SIZE, embedding_files.SHARD_SIZE = 8, 32


def crash_once(preprocess, image):
    with (scratch_directory / "workers").open("a") as workers:
        print(os.getpid(), file=workers)
    if image.match("product-09/03.jpg") and not (scratch_directory / "died").exists():
        (scratch_directory / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return preprocess(image)[None], None


def assert_output_complete():
    table = pyarrow.parquet.read_table(scratch_directory / "vectors").sort_by("paths").to_pydict()
    assert table["paths"] == expected.paths
    np.testing.assert_array_equal(np.float32(table["vectors"]), expected.vectors)
    assert "bad.jpg" in (scratch_directory / "vectors/_skipped.txt").read_text()


os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
import ray  # noqa: E402

ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8 * 2)
embedding_files.prepare_pixels = crash_once
lookalike.write_embeddings(photos, scratch_directory / "vectors", model, ray="local")
assert (scratch_directory / "died").exists()
assert len(set((scratch_directory / "workers").read_text().split())) >= 2
assert_output_complete()

deleted_shard = next((scratch_directory / "vectors").glob("part-*"))
count = pyarrow.parquet.read_metadata(deleted_shard).num_rows
deleted_shard.unlink()
(scratch_directory / "workers").unlink()
lookalike.write_embeddings(photos, scratch_directory / "vectors", model, ray="local")
assert len((scratch_directory / "workers").read_text().split()) == count + 1
assert_output_complete()

with lookalike.Gallery(scratch_directory / "g", model) as gallery:
    changes = gallery.add(photos, ray="local")
    assert (changes.added, len(changes.skipped)) == (120, 1)
    for search in gallery.search_many(expected.paths[::7]):
        assert (search.hits[0].path, search.hits[0].distance) == (search.query, 0)

ray_cluster.MAX_TASK_RETRIES = 1
with pytest.raises(DataError, match=r"keep dying, at or after .*00\.jpg"):
    list(
        ray_cluster.stream_encoded(
            model, lambda *_: os._exit(1), expected.paths[:1], print, "local"
        )
    )
