import numpy as np

from lookalike.scoring import compute_distance_matrix
from lookalike.scoring.references import compute_deviations, select_representatives


def test_the_score_is_scaled_by_the_writers_own_variation():
    rng = np.random.default_rng(0)
    references = rng.normal(size=(5, 8)).astype(np.float32)
    query = np.full((1, 8), 20, np.float32)
    assert compute_deviations(query, references, "euclidean", 4) > 1.5 * compute_deviations(
        query, 3 * references, "euclidean", 4
    )
    points = np.array([[0], [0.1], [0.2], [5], [5.1], [5.2]], np.float32)
    assert {
        index // 3
        for index in select_representatives(compute_distance_matrix(points, points, "euclidean"), 2)
    } == {
        0,
        1,
    }
