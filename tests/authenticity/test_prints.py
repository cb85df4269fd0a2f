"""Checking printed goods, on drawn packaging with known alterations."""

import csv
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from sklearn.datasets import load_sample_image
from support import packaging
from support.packaging import CORNERS, POSE, draw_print, draw_studio_picture

import lookalike

ARTWORK, BOX = draw_print(1, shape_count=160), (100, 140, 145, 180)


def alter(artwork, box=BOX, seed=7):
    (altered := artwork.copy())[box[1] : box[3], box[0] : box[2]] = draw_print(
        seed, shape_count=300
    )[box[1] : box[3], box[0] : box[2]]
    return altered


def draw_held(artwork, seed):
    rng = np.random.default_rng(seed)
    pose = POSE + rng.uniform(-18, 18, (4, 2)).astype(np.float32)
    photo, (top, left) = (
        load_sample_image(("china.jpg", "flower.jpg")[seed % 2]),
        rng.integers(200, size=2),
    )
    scene = cv2.resize(np.rot90(photo[top : top + 220, left : left + 220], seed // 2), (560, 460))
    return packaging.draw_photo(artwork, pose, scene=scene)


def draw_photo(artwork):
    scene = cv2.resize(load_sample_image("china.jpg")[200:, 400:], (560, 460))
    return packaging.draw_photo(artwork, scene=scene)


def get_verdicts(*arguments, **options):
    return [check.verdict for check in lookalike.check(*arguments, **options)]


@pytest.mark.parametrize(
    "reference",
    [draw_studio_picture(ARTWORK), ARTWORK, draw_held(ARTWORK, 0)],
    ids=["studio", "artwork", "photo"],
)
def test_one_reference_is_enough(reference):
    case = lookalike.check([draw_photo(ARTWORK), draw_photo(alter(ARTWORK))], [reference])
    assert [(check.verdict, len(check.regions)) for check in case] == [
        ("consistent", 0),
        ("suspect", 1),
    ]
    assert case[0].deviation < 1 < case[1].deviation
    assert case.tests[0].method == "print"
    assert 0 < case.tests[0].smallest_caught <= 0.02


def test_a_region_is_in_the_pixels_of_a_large_rotated_file(tmp_path):
    photo = draw_photo(alter(ARTWORK)).resize((3360, 2760), Image.Resampling.BICUBIC)
    (exif := Image.Exif())[274] = 6
    photo.rotate(90, expand=True).save(tmp_path / "large.jpg", exif=exif)
    (region,) = lookalike.check(tmp_path / "large.jpg", [ARTWORK])[0].regions
    corners = np.float32(BOX).reshape(1, 2, 2)
    expected = 6 * cv2.perspectiveTransform(corners, cv2.getPerspectiveTransform(CORNERS, POSE))
    assert np.abs(np.array(region) - expected.ravel()).max() < 130


def test_light_glare_fingers_and_bending_are_no_alterations():
    pixels = np.asarray(draw_photo(ARTWORK), np.float32)
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    glare = 300 * np.exp(-((rows - 200) ** 2 + (columns - 300) ** 2) / 500)[..., None]
    bent = cv2.remap(pixels, columns, rows + 9 * np.cos((columns - 275) / 75), cv2.INTER_CUBIC)
    held = draw_photo(ARTWORK)
    ImageDraw.Draw(held).ellipse((60, 225, 205, 265), "#c89070")
    photos = [pixels * (1.1, 0.85, 0.55), pixels + glare, bent]
    verdicts = get_verdicts([*(p.clip(0, 255).astype(np.uint8) for p in photos), held], [ARTWORK])
    assert "suspect" not in verdicts
    assert verdicts.count("consistent") >= 3


def test_what_was_not_examined_does_not_pass():
    photo = draw_photo(ARTWORK)
    suspects = {
        "whole face": photo.crop((0, 0, 560, 230)),
        "blurred": photo.filter(ImageFilter.GaussianBlur(6)),
        "mirror": ImageOps.mirror(photo),
        "another product": draw_photo(draw_print(2)),
    }
    case = lookalike.check(suspects.values(), [draw_studio_picture(ARTWORK)])
    assert [check.verdict for check in case] == ["unsure"] * 4
    assert [text in check.reason for text, check in zip(suspects, case, strict=True)] == [True] * 4
    assert case[3].label is None
    blank = Image.new("RGB", (300, 300), "tan")
    assert get_verdicts(blank.resize((280, 280)), [blank]) == ["unsure"]


def test_an_odd_reference_is_named_and_left_out(tmp_path):
    for seed in range(5):
        draw_held(ARTWORK, seed).save(tmp_path / f"{seed}.png")
    draw_held(alter(ARTWORK), 5).save(tmp_path / "altered.png")
    draw_held(draw_print(2), 6).save(tmp_path / "other.png")
    case = lookalike.check([draw_photo(ARTWORK), draw_photo(alter(ARTWORK))], tmp_path)
    assert [check.verdict for check in case] == ["consistent", "suspect"]
    assert sorted(message.split()[2].rpartition("/")[2] for message in case.skipped) == [
        "altered.png",
        "other.png",
    ]


def test_each_face_is_judged_against_its_own_references():
    back = draw_print(3, shape_count=160)
    references = [draw_held(face, seed) for seed, face in enumerate([ARTWORK] * 3 + [back] * 3)]
    case = lookalike.check([draw_photo(face) for face in (ARTWORK, back, alter(back))], references)
    assert (case.skipped, [len(test.references) for test in case.tests]) == ([], [3, 3])
    assert [check.verdict == "suspect" for check in case] == [False, False, True]
    assert case[0].nearest_sha256 != case[1].nearest_sha256


def test_a_serial_number_is_excused_once_enough_references_vary():
    notes = [draw_held(alter(ARTWORK, seed=20 + seed), seed) for seed in range(4)]
    genuine = alter(ARTWORK, seed=30)
    suspects = [draw_photo(genuine), draw_photo(alter(genuine, (30, 230, 75, 270)))]
    assert get_verdicts(suspects, notes) == ["consistent", "suspect"]
    assert get_verdicts(suspects, notes[:2]) == ["unsure", "suspect"]


def test_triage_of_a_table_among_products(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sister = alter(ARTWORK, (40, 200, 200, 260))
    for label, artwork in {"orange": ARTWORK, "apple": sister, "milk": draw_print(3)}.items():
        (tmp_path / "references" / label).mkdir(parents=True)
        draw_studio_picture(artwork).save(f"references/{label}/artwork.png")
    for index, artwork in enumerate([draw_print(2), sister, alter(ARTWORK)]):
        draw_photo(artwork).save(f"{index}.png")
    (tmp_path / "t.csv").write_text("image,Seller,verdict\n0.png,a,\n1.png,=<b>,\n2.png,c,mine\n")
    result = cli(
        "check",
        "t.csv",
        "--references",
        "references",
        "--json",
        "--report",
        "c.html",
        "--report",
        "c.csv",
    )
    expected = [(None, "unsure"), ("apple", "consistent"), ("orange", "suspect")]
    assert [(row["label"], row["verdict"]) for row in result.rows] == expected
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["Seller"], row["verdict (table)"]) for row in rows] == [
        ("c", "mine"),
        ("'=<b>", ""),
        ("a", ""),
    ]
    page = (tmp_path / "c.html").read_text()
    assert page.index("Region 1: reference") < page.index("=&lt;b&gt;") < page.index("Other images")
    for label in ("orange", "milk"):
        shutil.copy(f"references/{label}/artwork.png", f"{label}.png")
    assert lookalike.check("2.png", ["orange.png", "milk.png"])[0].label == "orange"


def test_compare_uses_the_print(tmp_path):
    model, photo = lookalike.load(), draw_held(ARTWORK, 1)
    same, different = (model.compare(photo, draw_held(a, 2)) for a in (ARTWORK, alter(ARTWORK)))
    assert (same.verdict, different.verdict) == ("same", "different")
    assert "1 region" in different.reason
    assert same.similarity > different.similarity
    assert model.compare(draw_held(ARTWORK, 2), photo).reason == same.reason
    lookalike.plot_comparison(draw_photo(alter(ARTWORK)), ARTWORK, tmp_path / "p.png")
    plot = np.asarray(Image.open(tmp_path / "p.png"))[..., :3]
    rows, columns = np.nonzero((plot[:, :480] == (0xF0, 0, 0x20)).all(axis=2))
    assert 200 < columns.min() < columns.max() < 290
    assert 190 < rows.min() < rows.max() < 290


@pytest.mark.parametrize("radius", [18, 30])
def test_a_skin_coloured_sticker_is_not_taken_for_a_finger(radius):
    covered = Image.fromarray(artwork := draw_print(1))
    ImageDraw.Draw(covered).circle((120, 160), radius, "gold", "black", 5)
    photos = [packaging.draw_photo(pixels) for pixels in (np.asarray(covered), artwork)]
    sticker, genuine = lookalike.check(photos, [artwork])
    assert (sticker.verdict, len(sticker.regions), genuine.verdict) == ("unsure", 1, "consistent")
