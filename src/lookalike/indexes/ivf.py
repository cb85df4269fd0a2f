"""Approximate Euclidean search with faiss: inverted lists of 8-bit codes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Indices, Vectors

TARGET_RECALL = 0.998  # of the ten nearest neighbours
NEIGHBOUR_COUNT = 10


class IvfIndex:
    def __init__(self, faiss_index: Any, probe_count: int) -> None:
        self._index, self.probe_count = faiss_index, probe_count
        self._last_filter: tuple[Indices | None, NDArray[np.uint8]] = None, np.zeros(0, np.uint8)

    @classmethod
    def train(cls, samples: Vectors, list_count: int) -> Self:
        import faiss

        index = faiss.index_factory(samples.shape[1], f"IVF{list_count},SQ8")
        index.cp.min_points_per_centroid = 1
        index.train(samples)
        return cls(index, list_count)

    @classmethod
    def read(cls, path: Path, probe_count: int, memory_map: bool) -> Self | None:
        """Return None if the file is damaged. A memory-mapped index cannot be changed."""
        import faiss

        try:
            flags = faiss.IO_FLAG_MMAP_IFC if memory_map else 0
            return cls(faiss.read_index(str(path), flags), probe_count)
        except OSError, RuntimeError:
            return None

    def write(self, file: BinaryIO) -> None:
        import faiss

        faiss.write_index(self._index, faiss.PyCallbackIOWriter(file.write))

    def list_ids(self) -> Indices:
        from faiss.contrib.inspect_tools import get_invlist

        lists = self._index.invlists
        return np.concatenate([get_invlist(lists, number)[0] for number in range(lists.nlist)])

    def add(self, ids: Indices, vectors: Vectors) -> None:
        self._index.add_with_ids(vectors, ids)

    def remove(self, ids: Indices) -> None:
        self._index.remove_ids(ids)

    def search(self, query: Vectors, count: int, allowed_ids: Indices | None = None) -> Indices:
        import faiss

        index, probe_count = self._index, self.probe_count
        selector = None
        if allowed_ids is not None:  # The narrower the filter, the more lists are probed.
            bitmap = self._get_bitmap(allowed_ids)
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            probe_count *= max(round((index.ntotal / len(allowed_ids)) ** 0.6), 1)
        query, pointer = np.ascontiguousarray(query, np.float32), faiss.swig_ptr
        distances, ids = np.empty(count, np.float32), np.empty(count, np.int64)
        while True:
            parameters = faiss.SearchParametersIVF(
                nprobe=min(probe_count, index.nlist), sel=selector
            )
            # faiss.contrib.torch_utils, if imported, swaps `search` for one without parameters.
            index.search_c(1, pointer(query), count, pointer(distances), pointer(ids), parameters)
            if ids[-1] >= 0 or probe_count >= index.nlist:
                return ids[ids >= 0]
            probe_count *= 4

    def _get_bitmap(self, ids: Indices) -> NDArray[np.uint8]:
        """Many queries in a row have one filter."""
        cached_ids, bitmap = self._last_filter
        if cached_ids is not ids:
            is_allowed = np.zeros(ids.max() + 1, bool)
            is_allowed[ids] = True
            self._last_filter = ids, (bitmap := np.packbits(is_allowed, bitorder="little"))
        return bitmap

    def tune_probe_count(
        self,
        query_ids: Indices,
        blocks: Iterable[tuple[Indices, Vectors]],
        load_vectors: Callable[[Indices], tuple[Indices, Vectors]],
    ) -> None:
        """Probe half again as many lists as these items need to find their true neighbours.

        Args:
            query_ids: A sample of the indexed items.
            blocks: The ids and exact vectors of all items.
            load_vectors: Returns the ids and exact vectors of some items.
        """
        import faiss

        query_ids, queries = load_vectors(query_ids)
        nearest = faiss.ResultHeap(len(queries), NEIGHBOUR_COUNT + 1)
        for ids, vectors in blocks:
            distances, rows = faiss.knn(queries, vectors, min(NEIGHBOUR_COUNT + 1, len(ids)))
            nearest.add_result(distances, ids[rows])
        nearest.finalize()
        quantizer, list_count = self._index.quantizer, self._index.nlist
        probe_orders, depths = quantizer.search(queries, list_count)[1], []
        for query_id, order, neighbour_ids in zip(query_ids, probe_orders, nearest.I, strict=True):
            lists = quantizer.assign(load_vectors(neighbour_ids[neighbour_ids != query_id])[1], 1)
            depths += np.argsort(order)[lists.ravel()].tolist()
        self.probe_count = min(
            round(1.5 * (np.quantile(depths, TARGET_RECALL) + 1)) + 4, list_count
        )
