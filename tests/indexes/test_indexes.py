import numpy as np
import pytest
from support.helpers import make_clustered_vectors

from lookalike.indexes import ExactIndex, IvfIndex


@pytest.mark.parametrize("index_type", ["exact", "ivf"])
def test_an_index_finds_the_nearest_ids_among_those_allowed(index_type):
    import faiss.contrib.torch_utils  # noqa: F401 (It patches faiss; a host program may import it.)

    vectors = make_clustered_vectors(100, 10)[0].astype(np.float32)
    index = ExactIndex("cosine") if index_type == "exact" else IvfIndex.train(vectors, 16)
    for rows in np.array_split(np.arange(1000), 3):
        index.add(rows + 1, vectors[rows])
    assert sorted(index.search(vectors[25], 10)) == list(range(21, 31))
    assert sorted(index.search(vectors[25], 5, np.arange(2, 1001, 2))) == [22, 24, 26, 28, 30]
    assert sorted(index.search(vectors[25], 5, np.array([7, 900]))) == [7, 900]
