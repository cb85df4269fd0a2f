import numpy as np
import pytest
from support.packaging import CORNERS, POSE, draw_photo, draw_print, draw_studio_picture

from lookalike.matching.appearance import find_object_mask, has_plain_background
from lookalike.matching.homography import align_keypoints
from lookalike.matching.keypoints import MAX_STORED_COUNT, Keypoints, detect_keypoints
from lookalike.matching.verification import verify_alignment

ARTWORK = draw_print(1)


def align_images(query, reference=ARTWORK):
    stored = Keypoints.decode(detect_keypoints(np.asarray(reference), MAX_STORED_COUNT).encode())
    return align_keypoints(detect_keypoints(np.asarray(query), 1500), stored)


def verify_images(query, reference=ARTWORK):
    alignment = align_images(query, reference)
    return verify_alignment(np.asarray(query), np.asarray(reference), alignment)


@pytest.mark.parametrize("turns", range(4))
def test_the_homography_recovers_the_pose_at_any_turn(turns):
    pose = np.roll(POSE, turns, axis=0)
    corners = align_images(draw_photo(ARTWORK, pose)).project(CORNERS / max(ARTWORK.shape))
    np.testing.assert_allclose(560 * corners, pose, atol=5)


def test_the_outline_is_that_of_the_object_and_not_of_its_margin():
    outline = verify_images(draw_photo(ARTWORK), draw_studio_picture(ARTWORK)).outline * (560, 460)
    np.testing.assert_allclose(outline.min(axis=0), POSE.min(axis=0), atol=10)
    np.testing.assert_allclose(outline.max(axis=0), POSE.max(axis=0), atol=10)


@pytest.mark.parametrize(
    "artwork", [draw_print(2), ARTWORK[:, ::-1].copy(), np.full_like(ARTWORK, 90)]
)
def test_another_mirrored_or_blank_object_does_not_verify(artwork):
    photo = draw_photo(artwork)
    assert align_images(photo) is None or verify_images(photo).score < 0.1


def test_a_sister_product_aligns_but_scores_lower():
    sister = ARTWORK.copy()
    sister[170:] = draw_print(3)[170:]
    genuine, other = verify_images(draw_photo(ARTWORK)), verify_images(draw_photo(sister))
    assert other.inlier_count > 32
    assert genuine.score > 0.85 > 0.7 > other.score


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (40, 40)])
def test_an_image_without_keypoints_aligns_with_nothing(shape):
    blank = np.zeros((*shape, 3), np.uint8)
    assert align_images(blank) is None
    assert align_images(ARTWORK, blank) is None


def test_stored_keypoints_are_small_and_close_to_the_originals():
    keypoints = detect_keypoints(draw_print(1, (640, 640), 900), MAX_STORED_COUNT)
    assert len(keypoints) == MAX_STORED_COUNT
    assert len(content := keypoints.encode()) < 52_000
    assert (Keypoints.decode(content).descriptors * keypoints.descriptors).sum(axis=1).min() > 0.98


def test_a_soft_shadow_is_not_part_of_the_object():
    pixels = np.full((96, 96, 3), 255, np.uint8)
    pixels[60:80, 50:90] = np.linspace(215, 255, 40)[:, None]
    pixels[20:80, 20:50] = (200, 30, 30)
    assert has_plain_background(pixels)
    assert not has_plain_background(np.asarray(draw_photo(ARTWORK)))
    mask = find_object_mask(pixels)
    assert mask[25:75, 25:45].all()
    assert not mask[:, 65:].any()
