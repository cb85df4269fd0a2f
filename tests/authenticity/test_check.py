import csv
import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_sample_image
from support.helpers import draw_characters, save_writers

import lookalike
from lookalike.authenticity import compute_difference_heatmaps
from lookalike.core.cache import get_cache_directory
from lookalike.core.exceptions import DataError
from lookalike.datasets import synthetic
from lookalike.datasets.synthetic import draw_check_case
from lookalike.images import Upload


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("case")
    draw_check_case(directory / "genuine", directory / "suspects")
    return directory


def test_verdicts_with_references_alone(real_models, case_directory, products):
    genuine_photo = Image.open(case_directory / "suspects/from-the-maker.jpg")
    expected = [
        (genuine_photo, "consistent"),
        (genuine_photo.rotate(90), "consistent"),
        (ImageEnhance.Brightness(genuine_photo).enhance(0.75), "consistent"),
        (case_directory / "suspects/drawn-fake.jpg", "suspect"),
        (products / "unseen/product-22/00.jpg", "suspect"),
        (Image.new("RGB", (99, 99), "tan"), "unsure"),
    ]
    checks = lookalike.check([image for image, _ in expected], case_directory / "genuine")
    assert [check.verdict for check in checks] == [verdict for _, verdict in expected]
    assert {type(check.deviation) for check in checks} == {float}
    assert all((check.deviation > 1) == (check.verdict == "suspect") for check in checks)


def test_a_new_background_neither_hides_nor_causes_an_anomaly(real_models, case_directory):
    genuine, fake = synthetic.draw_genuine_and_fake()
    rng = np.random.default_rng(0)
    photos = [synthetic.render_photo(packet, rng) for packet in (genuine, fake) for _ in range(5)]
    verdicts = [check.verdict for check in lookalike.check(photos, case_directory / "genuine")]
    assert verdicts[:5].count("suspect") <= 1
    assert verdicts[5:] == ["suspect"] * 5
    scene = Image.fromarray(load_sample_image("china.jpg")).resize(genuine.size)
    scene.paste(genuine, mask=genuine)
    assert lookalike.check(scene, case_directory / "genuine")[0].verdict != "suspect"


def test_an_object_outside_the_foreground_is_no_anomaly_but_a_changed_part_is(
    real_models, case_directory
):
    genuine, _ = synthetic.draw_genuine_and_fake()
    with_handle, half_replaced = genuine.copy(), genuine.copy()
    ImageDraw.Draw(with_handle).arc((150, 100, 225, 180), -90, 90, "#444", 9)
    flowers = Image.fromarray(load_sample_image("flower.jpg")).resize(genuine.size)
    half_replaced.paste(
        flowers.crop((0, 125, 256, 256)), (0, 125), genuine.crop((0, 125, 256, 256))
    )
    packets = genuine, with_handle, half_replaced
    photos = [
        synthetic.render_photo(packet, np.random.default_rng(1), clutter=0) for packet in packets
    ]
    ImageDraw.Draw(photos[0]).line((12, 256, 26, 200), "navy", 9)
    verdicts = [check.verdict for check in lookalike.check(photos, case_directory / "genuine")]
    assert verdicts == ["consistent", "suspect", "suspect"]


def test_too_few_references_report_how_many_are_needed(tmp_path, cli):
    rng = np.random.default_rng(0)
    for name in ("a.png", "b.png", "suspect.jpg"):
        Image.fromarray(rng.integers(100, 140, (99, 99, 3), np.uint8)).save(tmp_path / name)
    shutil.copy(tmp_path / "a.png", tmp_path / "c.png")
    references = [part for name in "abc" for part in ("--references", tmp_path / f"{name}.png")]
    (row,) = cli("check", tmp_path / "suspect.jpg", *references, "--json").rows
    assert (row["verdict"], "needs 4 references" in row["reason"]) == ("unsure", True)


def test_handwriting_does_not_pass_without_a_model_that_knows_it(tmp_path):
    images, _ = draw_characters(1, 8, side=160)
    pages = [Image.fromarray(255 - image) for image in images]
    for options in ({}, {"subject": "ink"}):
        for references in (pages[:5], pages[:1]):
            case = lookalike.check(pages[4:], references, **options)
            assert "consistent" not in {check.verdict for check in case}
    assert "handwriting" in lookalike.check(pages[0], pages[:5])[0].reason


def draw_biscuit(seed, is_cracked=False):
    """A thing without print: no two pieces align."""
    rng = np.random.default_rng(seed)
    crumbs = Image.fromarray(rng.integers(150, 210, (60, 60), np.uint8)).resize((300, 300), 3)
    photo, mask = Image.new("RGB", (300, 300), "#333"), Image.new("L", (300, 300))
    ImageDraw.Draw(mask).circle(tuple(rng.integers(144, 156, 2)), 110, 255)
    photo.paste(ImageOps.colorize(crumbs, "#402000", "#ffd090"), mask=mask)
    if is_cracked:
        ImageDraw.Draw(photo).line((120, 110, 150, 150, 140, 190), "#201000", 5)
    return photo


def test_things_without_print_are_matched_by_patches(real_models, tmp_path):
    for seed in range(7):
        draw_biscuit(seed).save(tmp_path / f"{seed}.png")
    Image.fromarray(load_sample_image("china.jpg")).save(tmp_path / "odd.png")
    suspects = [draw_biscuit(8), draw_biscuit(9, is_cracked=True), load_sample_image("flower.jpg")]
    genuine, cracked, other = case = lookalike.check(suspects, tmp_path)
    assert (genuine.verdict != "suspect", cracked.verdict, other.verdict) == (
        True,
        "suspect",
        "suspect",
    )
    left, top, right, bottom = cracked.regions[0]
    assert (80 < left < 140 < right < 200, 70 < top < 150 < bottom < 230) == (True, True)
    assert (cracked.label, other.label) == (tmp_path.name, None)
    assert ["odd.png" in message for message in case.skipped] == [True]
    assert (case.tests[0].method, case.tests[0].smallest_caught <= 0.04) == ("patches", True)


def draw_key(seed, degrees, is_scratched=False):
    """A thing without print that has an orientation."""
    metal = np.random.default_rng(seed).integers(60, 90, (50, 50), np.uint8)
    photo, mask = Image.new("RGB", (300, 300), "silver"), Image.new("L", (300, 300))
    ImageDraw.Draw(mask).circle((90, 150), 50, 255)
    ImageDraw.Draw(mask).rectangle((120, 135, 255, 165), 255)
    photo.paste(Image.fromarray(metal).resize((300, 300), 3), mask=mask)
    if is_scratched:
        ImageDraw.Draw(photo).line((75, 130, 100, 150, 80, 170), "orange", 5)
    return photo.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="silver")


def test_a_rotated_object_is_judged_as_an_upright_one(real_models):
    suspects = [draw_key(7, 90, is_scratched=True), draw_key(8, 225), draw_key(8, 0)]
    case = lookalike.check(suspects, [draw_key(seed, 0) for seed in range(5)])
    scratched, diagonal, upright = case
    left, top, right, bottom = scratched.regions[0]
    assert case.tests[0].method == "patches"
    assert (100 < left < 150 < right < 200, 165 < top < 212 < bottom < 260) == (True, True)
    assert max(diagonal.deviation, upright.deviation) < scratched.deviation / 2


def test_references_that_cannot_show_a_flaw_pass_nothing():
    rng = np.random.default_rng(0)
    mosaics = [
        rng.integers(256, size=(4, 4, 3), dtype=np.uint8).repeat(40, 0).repeat(40, 1)
        for _ in range(9)
    ]
    assert "consistent" not in {
        check.verdict for check in lookalike.check(mosaics[6:], mosaics[:6])
    }


def test_references_are_cached_by_content(case_directory, tmp_path, monkeypatch):
    first = lookalike.check(case_directory / "suspects", case_directory / "genuine")
    moved = shutil.copytree(case_directory / "genuine", tmp_path / "moved")
    monkeypatch.setattr(
        "lookalike.authenticity.reference_cache.rotate_pixels", None
    )  # Embedding would fail.
    assert [check.deviation for check in lookalike.check(case_directory / "suspects", moved)] == [
        check.deviation for check in first
    ]


def test_uploaded_references_are_cached_in_memory_only(case_directory, monkeypatch):
    uploads = [
        path.read_bytes() + b" " for path in sorted((case_directory / "genuine").iterdir())[:2]
    ]
    before = set(get_cache_directory().glob("references/*/*"))
    first = lookalike.check(case_directory / "suspects", uploads)
    monkeypatch.setattr("lookalike.authenticity.reference_cache.rotate_pixels", None)
    assert list(lookalike.check(case_directory / "suspects", uploads)) == list(first)
    assert set(get_cache_directory().glob("references/*/*")) == before


def test_fakes_are_refused_as_references(case_directory, tmp_path):
    with pytest.raises(DataError, match="counterfeit"):
        lookalike.check(case_directory / "suspects", save_writers(tmp_path, 1, 4, 2))


def test_the_reports_escape_file_names(case_directory, cli, tmp_path, monkeypatch, general):
    monkeypatch.chdir(tmp_path)
    shutil.copy(case_directory / "suspects/drawn-fake.jpg", name := "=1+1<img src=x>.jpg")
    genuine_photo = case_directory / "suspects/from-the-maker.jpg"
    cli(
        "check",
        genuine_photo,
        name,
        "--references",
        case_directory / "genuine",
        "--report",
        "c.html",
        "--report",
        "c.csv",
    )
    page, digest = (
        (tmp_path / "c.html").read_text(),
        hashlib.sha256(genuine_photo.read_bytes()).hexdigest(),
    )
    assert "<img src=x>" not in page
    assert page.index("=1+1&lt;img") < page.index(digest)
    assert general.manifest.fingerprint in page
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["image"], row["verdict"]) for row in rows] == [
        (f"'{name}", "suspect"),
        (str(genuine_photo), "consistent"),
    ]


def test_the_heatmap_peaks_at_the_difference(case_directory, general, cli, tmp_path):
    marked = Image.open(genuine_photo := case_directory / "genuine/00.jpg")
    ImageDraw.Draw(marked).text((150, 170), "X", "black", font_size=36, anchor="mm")
    grid = compute_difference_heatmaps(marked, genuine_photo, general)[0].grid
    row, column = np.unravel_index(grid.argmax(), grid.shape)
    assert np.hypot(column / len(grid) * 256 - 150, row / len(grid) * 256 - 170) < 30
    assert not compute_difference_heatmaps(genuine_photo, genuine_photo, general)[0].grid.any()
    assert (
        cli(
            "compare",
            genuine_photo,
            case_directory / "genuine/01.jpg",
            "--plot",
            tmp_path / "p.png",
        ).status
        == 0
    )
    assert Image.open(tmp_path / "p.png").width > 900


@pytest.mark.slow
def test_two_hundred_genuine_and_five_fakes(tmp_path):
    data = save_writers(tmp_path / "data", 1, 200, 5)
    model = lookalike.train(data, tmp_path / "m", backbone="cnn-plain", size=32, epochs=4, crop=1.0)
    assert model.manifest.check.fakes == 2
    assert "Add fakes" in model.manifest.check.describe()
    checks = lookalike.check([data / "authentic", data / "counterfeit"], data / "authentic", model)
    assert np.mean([check.verdict == "consistent" for check in checks[:200]]) > 0.8
    assert "consistent" not in {check.verdict for check in checks[200:]}


@pytest.mark.slow
def test_checks_generalise_to_unseen_writers(tmp_path, cli):
    data = save_writers(tmp_path / "data/train", 26, 8, 4)
    (test := tmp_path / "data/test").mkdir()
    for writer in range(20, 26):
        shutil.move(data / f"w{writer}", test)
    options = {"backbone": "cnn-plain", "size": 32, "epochs": 8, "loss": "anchored-contrastive"}
    model = lookalike.train(data.parent, tmp_path / "m", subject="ink", **options)
    assert (model.manifest.training.held_out, model.manifest.preprocess.subject) == (
        "classes",
        "ink",
    )
    assert lookalike.evaluate(data.parent, model).metrics["check_eer"].value < 0.15
    result = cli(
        "check",
        test / "w20/counterfeit",
        "--references",
        test / "w20/authentic",
        "--model",
        model.directory,
        "--json",
        "--report",
        tmp_path / "r.html",
    )
    assert len(result.rows) == 4
    assert "consistent" not in {row["verdict"] for row in result.rows}
    assert lookalike.write_pairs(data, tmp_path / "lists").keys() == {"train", "val", "test"}


def test_uploaded_photos_of_one_product_share_a_label(case_directory):
    paths = sorted((case_directory / "genuine").iterdir())[:6]
    uploads = [Upload(path.read_bytes(), path.name) for path in paths]
    assert {check.label for check in lookalike.check(uploads[:3], uploads)} == {"product"}
