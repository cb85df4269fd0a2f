import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support.faces import draw_face, draw_portrait
from support.helpers import TINY_SETTINGS

import lookalike
from lookalike.core.exceptions import ImageError, ModelError
from lookalike.images import faces
from lookalike.images.preprocessing import FACE_DETECTOR
from lookalike.images.yunet import YuNet
from lookalike.models.registry import SFACE


def test_alignment_and_input_match_opencv(face_models, products):
    image = Image.open(products / "known/product-03/00.jpg")
    points = faces.TEMPLATE * 1.2 * np.exp(0.3j) + (70 + 20j) + np.array([2, -1j, 3j, -2, 1 + 1j])
    face = np.array(
        [60, 50, 120, 120, *np.column_stack([points.real, points.imag]).ravel(), 1], np.float32
    )
    recognizer = cv2.FaceRecognizerSF.create(str(face_models / SFACE.filename), "")
    crop = recognizer.alignCrop(np.asarray(image)[..., ::-1].copy(), face[None])
    aligned = np.asarray(faces.align_face(image, face, 112, 112))
    assert np.abs(aligned.astype(int) - crop[..., ::-1]).max() <= 2
    expected = recognizer.feature(crop).ravel()
    assert (
        lookalike.load("faces").get_runtime().run(aligned[None])["vectors"][0]
        @ expected
        / np.linalg.norm(expected)
        > 0.9999
    )


def test_the_detectors_outputs_are_decoded_as_opencv_does(tmp_path):
    class Heads(torch.nn.ModuleList):
        def forward(self, image):
            maps = [head(image / 128 - 1).flatten(2).transpose(1, 2) for head in self]
            return [(4 * logits).sigmoid() for logits in maps[:6]] + maps[6:]

    widths = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
    outputs = [(name, stride) for name in widths for stride in (8, 16, 32)]
    torch.manual_seed(0)
    heads = Heads(torch.nn.Conv2d(3, widths[name], stride, stride) for name, stride in outputs)
    path, names = tmp_path / "yunet.onnx", [f"{name}_{stride}" for name, stride in outputs]
    torch.onnx.export(heads, (torch.zeros(1, 3, 256, 256),), path, output_names=names, dynamo=False)
    canvas = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    opencv = cv2.FaceDetectorYN.create(str(path), "", (256, 256), 0.5, nms_threshold=1)
    expected, actual = opencv.detect(canvas[..., ::-1].copy())[1], YuNet(path, 256).detect(canvas)
    assert len(expected) > 5
    np.testing.assert_allclose(actual[np.argsort(-actual[:, 14])], expected, atol=0.01)


@pytest.mark.parametrize(
    ("size", "side", "rotation"),
    [
        ((4000, 3000), 1500, 20),
        ((3000, 4000), 400, -30),
        ((90, 90), 100, 0),
        ((250, 250), 100, 90),
        ((300, 250), 100, 180),
        ((250, 250), 100, -120),
        ((4000, 3000), 60, 0),
    ],
)
def test_any_size_and_turn_gives_the_same_crop(face_models, size, side, rotation):
    preprocess = lookalike.load("faces").preprocess
    difference = preprocess(draw_portrait(size, side, rotation)).astype(int) - preprocess(
        draw_portrait()
    )
    assert np.abs(difference[30:100, 25:87]).mean() < 8


def test_the_most_prominent_face_is_taken_and_all_can_be(face_models, cli, tmp_path):
    gallery = lookalike.Gallery(tmp_path / "g", "faces")
    for person in range(3):
        gallery.add(draw_portrait(person=person), label=f"person {person}")
    group = draw_face(draw_portrait((900, 500), 200, person=1), (120, 150), 110, person=2)
    group.save(tmp_path / "group.png")
    prominent_result = cli("search", gallery.path, tmp_path / "group.png", "--json")
    assert [(row["hits"][0]["label"], row["faces"]) for row in prominent_result.rows] == [
        ("person 1", 2)
    ]
    assert "several faces" in prominent_result.stderr
    left, top, right, bottom = prominent_result.rows[0]["box"]
    assert left < 0.5 < right and top < 0.5 < bottom
    all_faces_result = cli("search", gallery.path, tmp_path / "group.png", "--all-faces", "--json")
    assert [row["hits"][0]["label"] for row in all_faces_result.rows] == ["person 1", "person 2"]


def test_no_face_is_an_error_and_never_a_match(face_models, tmp_path):
    Image.new("RGB", (200, 200), "grey").save(wall := tmp_path / "wall.png")
    with pytest.raises(ImageError, match=r"No face was found in .*wall\.png"):
        lookalike.load("faces").compare(wall, wall)


@pytest.mark.slow
def test_a_trained_face_model_carries_its_detector(face_models, tmp_path):
    images = [
        draw_portrait(side=80 + 9 * n, rotation=4 * n, person=p) for p in range(3) for n in range(6)
    ]
    model = lookalike.train(
        (images, np.arange(18) // 6), tmp_path / "m", subject="face", **TINY_SETTINGS
    )
    assert (model.directory / "face-detector.onnx").read_bytes() == b"detector"
    (face_models / FACE_DETECTOR.filename).unlink()
    rotated = draw_portrait((900, 600), 300, -25)
    genuine, *impostors = lookalike.load(tmp_path / "m").compare_pairs(
        (image, rotated) for image in images[::6]
    )
    assert genuine.distance < min(comparison.distance for comparison in impostors)


def test_a_wrong_file_or_a_failed_download_names_what_to_fetch(face_models, monkeypatch):
    (face_models / SFACE.filename).write_bytes(b"cut short")
    with pytest.raises(ModelError, match="SHA-256"):
        lookalike.load("faces")
    (face_models / SFACE.filename).unlink()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: 1 / 0)
    with pytest.raises(ModelError, match=f"{SFACE.filename} and put it in {face_models}"):
        lookalike.load("faces")
