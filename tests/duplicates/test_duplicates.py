import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_sample_image
from support.packaging import POSE, draw_photo, draw_print

import lookalike

PHOTO = Image.fromarray(load_sample_image("china.jpg"))
OTHER = Image.fromarray(load_sample_image("flower.jpg"))


def encode(image, image_format="JPEG", **options):
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def add_text(image, text, size=40, position=(200, 200), colour="white"):
    ImageDraw.Draw(image := image.copy()).text(position, text, colour, font_size=size)
    return image


def take_screenshot(image):
    screen = add_text(Image.new("RGB", (700, 900), "#223"), "12:30  Listing", position=(20, 30))
    screen.paste(image.resize((660, 440)), (20, 180))
    return screen


def draw_page(seed):
    words = np.random.default_rng(seed).integers(10**6, size=(30, 7))
    text = "\n".join(" ".join(map(str, line)) for line in words)
    return add_text(Image.new("RGB", (620, 877), "white"), text, 18, (50, 50), "black")


def get_kinds(*images):
    return [[d.kind for d in group.duplicates] for group in lookalike.find_duplicates(images)]


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("copy", lambda image: image.resize((128, 85))),
        ("copy", ImageOps.mirror),
        ("copy", lambda image: image.rotate(90, expand=True)),
        ("copy", lambda image: image.transpose(Image.Transpose.TRANSVERSE)),
        ("copy", lambda image: ImageEnhance.Brightness(image).enhance(1.25)),
        ("copy", lambda image: Image.open(io.BytesIO(encode(image, quality=40)))),
        ("edited", lambda image: image.crop((150, 20, 600, 320))),
        ("edited", lambda image: ImageOps.mirror(image.crop((60, 60, 560, 400)))),
        ("edited", lambda image: image.crop((0, 0, 620, 427))),
        ("edited", lambda image: ImageOps.expand(image, 50, "white")),
        ("edited", take_screenshot),
        ("edited", lambda image: add_text(image, "SAMPLE", 70)),
        ("edited", lambda image: image.resize((640, 360))),
        ("edited", ImageOps.grayscale),
    ],
)
def test_the_kind_of_each_edit(kind, edit):
    assert get_kinds(encode(PHOTO), encode(OTHER), encode(edit(PHOTO))) == [[kind]]


def test_a_small_local_difference_is_never_a_copy():
    large = OTHER.resize((2400, 1600), Image.Resampling.BICUBIC)
    first, second = (encode(add_text(large, f"{size} ml", 30, (300, 300))) for size in (500, 300))
    (group,) = lookalike.find_duplicates([first, second])
    ((left, top, right, bottom),) = group.duplicates[0].regions
    assert (group.kind, left < 310 < right < 420, top < 320 < bottom < 420) == (
        "edited",
        True,
        True,
    )
    red, blue = (Image.fromarray(np.asarray(OTHER)[..., order]) for order in ([0, 1, 2], [2, 1, 0]))
    assert ["copy"] not in get_kinds(red, blue)


def test_other_photos_and_other_pages_are_no_group():
    photos = [
        draw_photo(draw_print(1), POSE + np.float32(shift) * np.eye(4, 2, dtype="f"), seed)
        for seed, shift in ((5, 0), (6, 12))
    ]
    assert get_kinds(*photos, draw_page(0), draw_page(1)) == []


def test_a_chain_of_crops_does_not_join_its_ends():
    crops = [encode(PHOTO.crop((left, 60, left + 320, 380))) for left in range(0, 321, 64)]
    groups = lookalike.find_duplicates(crops)
    assert groups
    assert not any(crops[0] in group.sources and crops[-1] in group.sources for group in groups)


@pytest.mark.parametrize("image_format", ["TIFF", "GIF"])
def test_every_frame_counts(image_format):
    def encode_pages(*pages, **options):
        return encode(draw_page(0), image_format, save_all=True, append_images=pages, **options)

    original, options = encode_pages(draw_page(1)), {"compression": "tiff_lzw", "duration": 50}
    assert get_kinds(original, encode_pages(draw_page(1), **options)) == [["copy"]]
    assert get_kinds(original, encode_pages(draw_page(2))) == [["edited"]]
    assert get_kinds(original, encode_pages()) == [["edited"]]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    PHOTO.save("photos/wall.jpg")
    OTHER.save("photos/flower.jpg")
    return tmp_path / "photos"


def test_a_file_behind_a_link_is_not_its_own_duplicate(photos, tmp_path):
    (tmp_path / "a-link").symlink_to(photos)
    (photos / "a.jpg").symlink_to(photos / "wall.jpg")
    assert lookalike.find_duplicates([tmp_path, photos]) == []
    assert lookalike.find_duplicates(photos, against=tmp_path / "a-link") == []
    shutil.copy(photos / "wall.jpg", photos / "wall 2.jpg")
    (group,) = lookalike.find_duplicates(tmp_path)
    assert (group.kind, group.paths) == (
        "identical",
        [str(photos / "wall.jpg"), str(photos / "wall 2.jpg")],
    )


def test_the_command_keeps_the_original_and_reports(photos, cli, tmp_path):
    PHOTO.resize((320, 213)).save("photos/s.jpg")
    take_screenshot(PHOTO).save("photos/=<i>screenshot.png")
    (photos / "broken.jpg").write_bytes(b"broken")
    result = cli("duplicates", "photos", "--json", "--report", "d.html", "--report", "d.csv")
    assert [(row["kind"], row["keep"], len(row["paths"])) for row in result.rows] == [
        ("edited", "photos/wall.jpg", 3)
    ]
    assert "broken.jpg" in result.stderr
    assert "=&lt;i&gt;screenshot" in (tmp_path / "d.html").read_text()
    rows = csv.DictReader((tmp_path / "d.csv").read_text("utf-8-sig").splitlines())
    assert [row["kind"] for row in rows] == ["keep", "edited", "copy"]
    assert len(list(photos.iterdir())) == 5
    assert cli("duplicates", "missing").status == 2


def test_against_finds_only_my_pictures(photos, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    shutil.copy(photos / "flower.jpg", photos / "flower-again.jpg")
    add_text(PHOTO.resize((1280, 854)), "THEIR SHOP").save(theirs / "stolen.jpg")
    for name in ("page.png", "page-again.png"):
        draw_page(0).save(theirs / name)
    (group,) = lookalike.find_duplicates(photos, against=theirs)
    assert (group.kind, group.paths) == (
        "edited",
        [str(photos / "wall.jpg"), str(theirs / "stolen.jpg")],
    )


def test_a_gallery_uses_the_files_or_else_claims_no_copy(photos, empty_gallery):
    ImageOps.mirror(PHOTO).save(photos / "wall-mirrored.jpg")
    empty_gallery.add(photos)
    (group,) = empty_gallery.duplicates()
    assert (group.kind, [item.id for item in group]) == ("copy", [3, 2])
    (photos / "wall.jpg").unlink()
    assert [group.kind for group in empty_gallery.duplicates()] == ["edited"]
