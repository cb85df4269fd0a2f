import numpy as np
import pytest
from PIL import ImageEnhance
from support.faces import draw_portrait

import lookalike
from lookalike.models.face_quality import FaceAssessor, add_controls

IDENTITY, OTHER_IDENTITY, DAMAGE, NOISE = np.eye(4, dtype=np.float32)


def mix(*vectors):
    return sum(vectors) / np.linalg.norm(sum(vectors))


def assess(assessor, face, control):
    return assessor.assess(np.array([face, *[control] * (len(assessor.sample_vectors) - 1)]), "")


@pytest.fixture
def assessor():
    view_count = len(add_controls(np.zeros((32, 32, 1), np.uint8)))
    return FaceAssessor("cosine", 1, np.array([IDENTITY, *[NOISE] * (view_count - 1)]))


def test_a_face_whose_vector_survives_its_controls_is_poor(assessor):
    assert not assess(assessor, IDENTITY, NOISE).problem
    assert assess(assessor, mix(IDENTITY, 2 * DAMAGE), mix(NOISE, 2 * DAMAGE)).problem


def test_likeness_from_shared_damage_is_discounted(assessor):
    face, impostor = mix(IDENTITY, 0.6 * DAMAGE), mix(OTHER_IDENTITY, 0.6 * DAMAGE)
    quality, distance = assess(assessor, face, mix(NOISE, 0.6 * DAMAGE)), 1 - face @ impostor
    assert distance < 0.8 < 1 <= distance + assessor.compute_penalty(quality, impostor, distance)
    assert assessor.compute_penalty(quality, IDENTITY, 0.1) == 0


def test_an_embedder_that_ignores_the_controls_is_not_penalised(assessor):
    control = mix(IDENTITY, NOISE)
    weak = FaceAssessor(
        "cosine", 1, np.array([IDENTITY, *[control] * (len(assessor.sample_vectors) - 1)])
    )
    assert not (quality := assess(weak, IDENTITY, control)).problem
    assert (
        weak.compute_penalty(quality, IDENTITY, 0)
        < assessor.compute_penalty(quality, IDENTITY, 0) / 3
    )


def test_a_poor_face_is_unsure_but_still_ranked(face_models, tmp_path, monkeypatch):
    monkeypatch.setattr("lookalike.images.preprocessing.MIN_FACE_PIXELS", 60)
    small, gallery = (
        draw_portrait((120, 120), 60, person=1),
        lookalike.Gallery(tmp_path / "g", "faces"),
    )
    for person in range(6):
        assert not gallery.add(draw_portrait(person=person), label=str(person)).warnings
    search = gallery.search(small)
    assert (search.verdict, search.hits[0].label, "too small" in search.reason) == (
        "unsure",
        "1",
        True,
    )
    comparison = gallery.model.compare(draw_portrait(person=1), small)
    assert (comparison.verdict, comparison.reason[:15]) == ("unsure", "The second face")
    assert "too small" in gallery.add(ImageEnhance.Color(small).enhance(0.99)).warnings[0]
