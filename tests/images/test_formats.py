"""Files as cameras, network storage and downloads leave them."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin
from support.helpers import draw_characters

import lookalike
from lookalike.core.exceptions import DataError, ImageError
from lookalike.images import decode_image, find_images


@pytest.fixture(scope="module")
def photo(products):
    return Image.open(products / "known/product-00/00.jpg")


def encode(image, file_format, **options):
    image.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("min_side", [None, 32])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(photo, options, min_side):
    content = encode(photo, "JPEG", **options)
    assert decode_image(content[:-2], min_side) == decode_image(content, min_side)
    with pytest.raises(ImageError, match="truncated"):
        decode_image(content[: len(content) * 3 // 4])


def test_a_jpeg_that_ends_at_a_restart_marker_is_truncated(photo):
    content = encode(photo, "JPEG", restart_marker_rows=1)
    with pytest.raises(ImageError, match="truncated"):
        decode_image(content[: content.rindex(b"\xff\xd3")])


def test_images_without_an_extension_are_found_and_recycle_bins_are_not(photo, tmp_path):
    expected = ["IMG 2026.01", "download", "photo.jpg_large"]
    for name in [*expected, "#recycle/a.jpg", "@Recycle/a.jpg", "$Recycle.Bin/a.jpg", "a.jpg.bak"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        photo.save(tmp_path / name, "JPEG")
    (tmp_path / "README").write_text("P1 is the first product.")
    assert [path.name for path in find_images(tmp_path)] == expected


def test_a_raw_photo_is_named_and_its_preview_is_not_used(photo, model, tmp_path):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[50706] = b"\x01\x04\0\0"
    (tmp_path / "a.dng").write_bytes(content := encode(photo, "TIFF", tiffinfo=tags))
    photo.save(tmp_path / "b.NEF", "TIFF")
    photo.save(tmp_path / "c.jpg")
    skipped = model.embed(tmp_path).skipped
    assert ["raw file" in message for message in skipped] == [True, True]
    with pytest.raises(ImageError, match="raw file"):
        decode_image(content)


def test_a_heic_is_not_decoded_from_its_thumbnail(photo):
    content = encode(photo.resize((600, 600)), "HEIF", thumbnails=[208])
    assert decode_image(content, min_side=128).size == (600, 600)


def test_a_heics_display_p3_colours_are_converted_and_hdr_is_refused():
    def encode_nclx(primaries, transfer):
        nclx = {"color_primaries": primaries, "transfer_characteristics": transfer}
        image = Image.new("RGB", (64, 64), (188, 98, 62))
        return encode(image, "HEIF", quality=-1, matrix_coefficients=6, full_range_flag=1, **nclx)

    # Display P3 (188, 98, 62) is sRGB (201, 92, 51), by the matrices of CSS Color 4.
    assert decode_image(encode_nclx(12, 13)).getpixel((9, 9)) == pytest.approx((201, 92, 51), abs=2)
    assert decode_image(encode_nclx(1, 13)).getpixel((9, 9)) == pytest.approx((188, 98, 62), abs=2)
    with pytest.raises(ImageError, match="high dynamic range"):
        decode_image(encode_nclx(9, 16))


@pytest.mark.parametrize(("peak", "expected"), [(255, 1), (256, 1), (32768, 128), (65535, 255)])
def test_16_bits_are_scaled_alike_whatever_their_peak(peak, expected):
    values = np.full((8, 8), peak, np.uint16)
    files = (encode(Image.fromarray(values), name) for name in ("PNG", "PPM", "TIFF"))
    assert {decode_image(source).getpixel((0, 0))[0] for source in (values, *files)} == {expected}


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 4])
def test_a_short_grey_batch_is_never_taken_for_one_image(model, tmp_path, count):
    images, labels = draw_characters(3, 8, side=28)
    grey_model = lookalike.train((images, labels), tmp_path / "m", epochs=1)
    assert len(grey_model.embed(images[:count]).vectors) == count
    with pytest.raises(DataError, match=r"list\(array\)"):
        model.embed(images[:count])
    assert [
        len(model.embed(batch).paths) for batch in (list(images[:count]), [images[:count]])
    ] == [count, 1]


@pytest.mark.slow
def test_importing_changes_neither_pillows_limit_nor_its_warnings():
    code = """
import warnings
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
import lookalike.images
assert Image.MAX_IMAGE_PIXELS == limit
assert "PIL" not in str(warnings.filters)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_image_above_the_hosts_limit_is_read_and_the_limit_is_restored(photo, monkeypatch):
    content = encode(photo, "PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert decode_image(content).size == photo.size
    assert Image.MAX_IMAGE_PIXELS == 100
