import numpy as np
import pytest

from lookalike.scoring.bounds import RATES, interpolate_rate
from lookalike.scoring.ranking import add_text_evidence, compute_style_corrections


def test_a_photo_of_another_product_does_not_bury_the_studio_picture_of_the_right_one():
    identity = np.eye(12)

    def make_vector(product, style):
        return 0.35**0.5 * identity[product] + 0.45**0.5 * identity[9] + 0.2**0.5 * identity[style]

    # Every product has a studio picture, and the first four also have a photo.
    labels, is_studio = np.array([*range(8), *range(4)]), np.arange(12) < 8
    vectors = np.array([make_vector(label, 10 + is_studio[i]) for i, label in enumerate(labels)])
    for product in range(8):
        query = make_vector(product, 10) - 0.42 * identity[product]
        cosines = vectors @ query / np.linalg.norm(query)
        scores = cosines + compute_style_corrections(vectors, labels, is_studio, False)
        assert (labels[cosines.argmax()] == product) == (product < 4)
        assert labels[scores.argmax()] == product


def test_words_reorder_the_items_that_have_them_and_do_not_bury_the_rest():
    scores, is_cross_style = np.array([0.80, 0.78, 0.77]), np.ones(3, bool)
    assert add_text_evidence(scores, np.array([0.05, 0.12, 0.05]), is_cross_style).argmax() == 1
    assert add_text_evidence(scores, np.array([np.nan, 0.12, 0.05]), is_cross_style).argmax() == 0


def test_a_threshold_keeps_rising_below_the_lowest_measured_rate():
    curve = (-np.log(RATES)).tolist()
    for rate in (1e-6, 0.004, 0.05):
        assert interpolate_rate(curve, rate) == pytest.approx(-np.log(rate))
