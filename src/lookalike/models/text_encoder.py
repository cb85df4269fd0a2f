"""Words to vectors that are comparable with those of a model's images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Vectors
from lookalike.models.builtin import prepare_text_tower
from lookalike.models.manifest import FLOAT_GRAPH_FILE
from lookalike.models.registry import BuiltInModel
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph

PADDING_ID = 0
MAX_CHARACTERS = 2000  # far more than the tokens that are read


class TextEncoder:
    """Threads may share one."""

    def __init__(self, model: BuiltInModel) -> None:
        from tokenizers import Tokenizer

        assert model.text
        self._tower = model.text
        directory = prepare_text_tower(model)
        self._weights_path: Path = model.weights.find_local_copy() or model.weights.fetch()
        tokenizer_path, shape = (
            model.text.tokenizer.fetch(),
            (model.text.token_count, model.dimensions),
        )
        with ThreadPoolExecutor(1) as pool:  # Each takes seconds, on one core.
            runtime = pool.submit(
                lambda: OpenVinoRuntime(read_graph(directory / FLOAT_GRAPH_FILE, shape))
            )
            self._tokenizer = Tokenizer.from_file(tokenizer_path).compile()
        self._runtime = runtime.result()

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return (len(texts), dimensions) unit vectors."""
        from safetensors import safe_open

        token_ids = np.array(list(map(self._tokenize, texts)))
        distinct_ids, positions = np.unique(token_ids, return_inverse=True)
        with safe_open(self._weights_path, "numpy") as weights:
            table = weights.get_slice(self._tower.embedding_key)
            rows = np.concatenate([table[id : id + 1] for id in distinct_ids.tolist()])
        return self._runtime.run(rows[positions])["vectors"]

    def _tokenize(self, text: str) -> list[int]:
        """The tower was trained on lower case, with an end token and padding to a fixed length."""
        text = text[:MAX_CHARACTERS].encode(errors="ignore").decode().lower()
        *ids, end_id = self._tokenizer.encode(text, padding=None).ids
        ids = [*ids[: self._tower.token_count - 1], end_id]
        return ids + [PADDING_ID] * (self._tower.token_count - len(ids))
