import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw

from lookalike.core.exceptions import ImageError
from lookalike.images import Preprocess, Region, decode_image, expand_sources, find_images


@pytest.fixture(scope="module")
def photo(products):
    return Image.open(products / "known/product-00/00.jpg").resize((120, 80))


def encode_image(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def compute_mean_error(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b.convert("RGB"), float)).mean()


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
def test_exif_orientation_is_applied(photo, file_format):
    exif = Image.Exif()
    exif[0x0112] = 8
    stored = photo.transpose(Image.Transpose.ROTATE_270)
    options = {} if file_format == "TIFF" else {"quality": 95}
    assert (
        compute_mean_error(
            decode_image(encode_image(stored, file_format, exif=exif.tobytes(), **options)), photo
        )
        < 5
    )


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("field_type", range(1, 13))
def test_a_tag_of_the_wrong_type_does_not_lose_the_photo(photo, file_format, field_type):
    rotation, white_point = (0x0112, 3, 1, 8), (0x013E, field_type, 1, 65)
    tags = b"".join(struct.pack("<HHII", *tag) for tag in (rotation, white_point))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    stored = photo.transpose(Image.Transpose.ROTATE_270)
    assert (
        compute_mean_error(
            decode_image(encode_image(stored, file_format, exif=exif, quality=95)), photo
        )
        < 5
    )


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
def test_unreadable_exif_leaves_the_photo_as_stored(photo, file_format):
    assert (
        compute_mean_error(
            decode_image(encode_image(photo, file_format, exif=b"Exif\0\0nonsense", quality=95)),
            photo,
        )
        < 5
    )


@pytest.mark.parametrize(
    ("mode", "file_format"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("RGB", "PPM"), ("RGB", "BMP")]
)
def test_colour_modes(photo, mode, file_format):
    assert (
        compute_mean_error(decode_image(encode_image(photo.convert(mode), file_format)), photo) < 5
    )


@pytest.mark.parametrize(
    ("dtype", "white", "file_format"),
    [("u1", 255, "PPM"), ("u2", 65535, "PPM"), ("u2", 65535, "PNG"), ("f4", 1, "TIFF")],
)
def test_grey_of_any_depth(photo, dtype, white, file_format):
    grey = photo.convert("L")
    high_depth = Image.fromarray((np.asarray(grey) * (white / 255)).astype(dtype))
    assert compute_mean_error(decode_image(encode_image(high_depth, file_format)), grey) < 1


@pytest.mark.parametrize(("ink", "paper"), [("black", "white"), ("white", "black")])
def test_ink_on_a_transparent_page_stays_visible(ink, paper):
    page, expected = Image.new("RGBA", (40, 40), ink), Image.new("RGB", (40, 40), paper)
    page.putalpha(0)
    for image in (page, expected):
        ImageDraw.Draw(image).line((5, 5, 30, 20), ink, 3)
    assert compute_mean_error(decode_image(encode_image(page, "PNG")), expected) == 0


def test_a_colour_profile_is_applied_and_a_damaged_one_is_ignored(photo):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = (
        profile.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    )
    stored = Image.fromarray(np.asarray(photo)[..., ::-1])
    assert (
        compute_mean_error(
            decode_image(encode_image(stored, "PNG", icc_profile=red_for_blue)), photo
        )
        < 1
    )
    assert (
        compute_mean_error(decode_image(encode_image(photo, "PNG", icc_profile=b"nonsense")), photo)
        == 0
    )


def test_every_source_type_gives_the_same_pixels(photo, tmp_path):
    photo.save(tmp_path / "a.png")
    array = np.asarray(photo)
    sources = [
        tmp_path / "a.png",
        encode_image(photo, "PNG"),
        array,
        array / 255,
        array.transpose(2, 0, 1),
    ]
    preprocess = Preprocess(width=32, height=32)
    for source in sources:
        assert len(expand_sources([source])) == 1
        np.testing.assert_array_equal(preprocess(source), preprocess(photo))


def test_a_large_jpeg_is_decoded_small_but_looks_the_same(photo):
    large = encode_image(photo.resize((3600, 2400)), "JPEG")
    assert decode_image(large, min_side=64).width < 500
    preprocess = Preprocess(width=64, height=64)
    assert np.abs(preprocess(large).astype(int) - preprocess(photo)).mean() < 3


def test_a_region_is_cropped(photo, tmp_path):
    photo.save(path := tmp_path / "a.png")
    assert (
        compute_mean_error(
            decode_image(Region(path, (-5, 10, 50, 60))), photo.crop((0, 10, 50, 60))
        )
        == 0
    )
    with pytest.raises(ImageError, match="outside"):
        decode_image(Region(path, (500, 500, 600, 600)))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "GIF"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.6])
def test_a_truncated_file_is_named(photo, tmp_path, file_format, fraction):
    content = encode_image(photo, file_format)
    (tmp_path / "cut.jpg").write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(ImageError, match=r"cut\.jpg"):
        decode_image(tmp_path / "cut.jpg", min_side=32)


@pytest.mark.parametrize("side", [17_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(photo, side):
    content = bytearray(encode_image(photo, "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ImageError, match="more than 250 megapixels"):
        decode_image(bytes(content))


@pytest.mark.parametrize("array", [np.zeros(5), np.full((4, 4), np.nan), np.full((4, 4), -2.0)])
def test_an_array_that_is_not_an_image_is_refused(array):
    with pytest.raises(ImageError):
        decode_image(array)


def test_system_files_and_symlink_loops_are_skipped(tmp_path, caplog):
    for name in ["a/1.JPG", "a/2.pgm", "a/._1.JPG", "a/Thumbs.db", "__MACOSX/1.jpg", ".git/1.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["1.JPG", "2.pgm"]
    assert not caplog.records
