"""Images' vectors, and the files that hold them."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.core.files import StrPath, escape_surrogates, validate_output_file, write_atomically

EMBEDDING_SUFFIXES = (".npz", ".parquet")


@dataclass(frozen=True)
class Embeddings:
    paths: list[str]
    vectors: Vectors  # (len(paths), dimensions)
    skipped: list[str]  # why each unreadable image was left out
    columns: dict[str, list[Any]] = field(default_factory=dict)  # of a table, by heading

    def save(self, out: StrPath) -> None:
        """Write the paths, the vectors and any `columns`.

        Args:
            out: A `.npz` file (arrays `paths` and `vectors`) or a `.parquet` file (columns).
        """
        validate_output_file(out, EMBEDDING_SUFFIXES, self.paths)
        with write_atomically(out) as temporary_path, temporary_path.open("wb") as file:
            if temporary_path.suffix.lower() == ".npz":
                self._write_npz(file)
            else:
                file.write(self._encode_parquet())

    def _write_npz(self, file: BinaryIO) -> None:
        """`np.savez` takes arrays as keywords, so a heading such as "file" would clash."""
        arrays = {"paths": np.array(self.paths), "vectors": self.vectors, **self._convert_columns()}
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)

    def _convert_columns(self) -> dict[str, np.ndarray]:
        """A column is numbers, with NaN for a blank, or else text, with JSON for a list."""
        arrays = {}
        for heading, values in self.columns.items():
            name = f"{heading} (table)" if heading in ("paths", "vectors") else heading
            if all(isinstance(value, int | float | None) for value in values):
                arrays[name] = np.array(values, float if None in values else None)
            else:
                texts = (v if isinstance(v, str | None) else json.dumps(v) for v in values)
                arrays[name] = np.array([text or "" for text in texts])
        return arrays

    def _encode_parquet(self) -> memoryview:
        from arro3.core import Array, DataType, Table, fixed_size_list_array
        from arro3.io import write_parquet

        paths = Array(list(map(escape_surrogates, self.paths)), DataType.string())
        values = Array.from_numpy(self.vectors.ravel())
        vectors = fixed_size_list_array(values, self.vectors.shape[1])
        columns = {
            name: Array(array.tolist(), DataType.string())
            if array.dtype.kind == "U"
            else Array.from_numpy(array)
            for name, array in self._convert_columns().items()
        }
        table = Table.from_pydict({"paths": paths, "vectors": vectors, **columns})
        # The writer would hide the errno of a full disk.
        write_parquet(table, buffer := io.BytesIO(), compression="snappy")
        return buffer.getbuffer()
