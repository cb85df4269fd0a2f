"""Generated files are read exactly, and damaged ones give the right result or a clear error."""

import csv
import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from lookalike import LookalikeError
from lookalike.datasets import Catalogue, Listing, load_dataset, read_unlabelled_pairs
from lookalike.images import decode_image
from lookalike.training.recipe import Recipe, read_recipe_text

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)
PIXELS = np.random.default_rng(0).integers(256, size=(4, 12, 12), dtype=np.uint8)
LABELS = [0, 0, 1, 1]
IDX_HEADER = struct.pack(">4I", 0x803, *PIXELS.shape)
IDX = IDX_HEADER + PIXELS.tobytes()
HEADERS = [
    "a,b,same",
    "a;b;similarity",
    "a,b,label",
    "a,b,same,box_a,box_b",
    "anchor,positive,negative",
    "path,label,split",
    "path,label,box",
    "path,label,x,y,width,height",
    "name\timage_id\tface_id\tbbox",
    "2\t3",
]
ODD_CELLS = st.sampled_from(
    [
        *("", "1", "0", "2", "same", "train", "0,5", "nan", "inf", "1e999", "-1", '"', "\n", "."),
        *("p.png", "p", "C:\\p.png", "..", "x" * 300, "0 0 5 5", "0 0 nan inf", "9 9 1 1"),
    ]
) | st.text(max_size=4)
OFFSETS = st.integers(0, 39) | st.integers(0, 2000)  # mostly in the header
DAMAGE = st.tuples(
    st.lists(st.tuples(OFFSETS, st.integers(0, 255)), max_size=4), st.none() | OFFSETS
)
NO_DAMAGE = ([], None)


def apply_damage(content, damage):
    """Overwrite a few bytes, and perhaps truncate."""
    (edits, length), damaged = damage, bytearray(content)
    for offset, value in edits:
        damaged[offset % len(damaged)] = value
    return bytes(damaged[:length])


def read_or_refuse(read, source, expected_name):
    """Return the result, or None after an error that names the file."""
    try:
        return read(source)
    except LookalikeError as error:
        assert expected_name in str(error)
        return None


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzz")
    for name in ("p.png", "p_1.png", "p_0001.png"):
        Image.fromarray(PIXELS[0]).save(directory / name)
    return directory


@seeded
@given(DAMAGE, st.booleans())
@example(NO_DAMAGE, False)
@example(NO_DAMAGE, True)
def test_idx(directory, damage, is_compressed):
    original = gzip.compress(IDX, mtime=0) if is_compressed else IDX
    (path := directory / "images-idx3-ubyte").write_bytes(content := apply_damage(original, damage))
    (directory / "labels-idx1-ubyte").write_bytes(struct.pack(">2I4B", 0x801, 4, *LABELS))
    data = read_or_refuse(load_dataset, path, path.name)
    if content == original or (content.startswith(IDX_HEADER) and len(content) == len(IDX)):
        assert data is not None
    if data is not None:
        assert np.array(list(data.images)).tobytes() == (IDX if is_compressed else content)[16:]


@seeded
@given(DAMAGE)
@example(NO_DAMAGE)
def test_npz(directory, damage):
    np.savez_compressed(file := io.BytesIO(), images=PIXELS, labels=LABELS)
    (path := directory / "data.npz").write_bytes(content := apply_damage(file.getvalue(), damage))
    data = read_or_refuse(load_dataset, path, path.name)
    if data is not None or content == file.getvalue():  # Its checksums leave no third outcome.
        assert (np.array(list(data.images)).tolist(), data.labels.tolist()) == (
            PIXELS.tolist(),
            LABELS,
        )


@seeded
@given(
    st.lists(st.text('ab é,;"\n\t|=', max_size=8).map(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_written_table_is_read_back(directory, notes, delimiter, quoting, encoding):
    with (path := directory / "table.csv").open("w", newline="", encoding=encoding) as file:
        rows = [["path", "label", "note"], *(["p.png", "007", note] for note in notes)]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    expected = [Listing("007", [directory / "p.png"], {"note": n} if n else {}) for n in notes]
    assert Catalogue(path).listings == expected


@seeded
@given(st.sampled_from(HEADERS), st.data())
def test_an_odd_table_gives_no_more_images_than_it_names(directory, header, data):
    delimiter = next(candidate for candidate in ";,\t" if candidate in header)
    width = 3 if header[0] == "2" else header.count(delimiter) + 1
    row = st.lists(ODD_CELLS, min_size=width, max_size=width) | st.lists(ODD_CELLS, max_size=7)
    text = "\n".join([header, *data.draw(st.lists(row.map(delimiter.join), max_size=3))])
    (path := directory / "table.csv").write_text(text, "utf-8")
    for read in (
        lambda p: load_dataset(p, 1),
        read_unlabelled_pairs,
        lambda p: Catalogue(p).listings,
    ):
        if (result := read_or_refuse(read, path, path.name)) is not None:
            assert 0 < len(result) <= 3 * (len(text.splitlines()) - 1)


@seeded
@given(DAMAGE)
@example(NO_DAMAGE)
def test_recipes(directory, damage):
    original = read_recipe_text("photos").encode()
    (path := directory / "recipe.toml").write_bytes(content := apply_damage(original, damage))
    recipe = read_or_refuse(Recipe.load, path, path.name)
    if content == original:
        assert recipe == Recipe.load("photos")
    elif recipe and content.endswith(original[original.index(b"\nepochs") :]):
        assert recipe.epochs == Recipe.load("photos").epochs


@seeded
@given(DAMAGE)
@example(NO_DAMAGE)
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])
@pytest.mark.filterwarnings("ignore")
def test_images(file_format, damage):
    Image.fromarray(PIXELS[:3].T).save(file := io.BytesIO(), file_format)
    image = read_or_refuse(
        decode_image, content := apply_damage(file.getvalue(), damage), "<bytes>"
    )
    if content == file.getvalue():
        np.testing.assert_array_equal(image, Image.open(file).convert("RGB"))
    elif file.getvalue().startswith(content) and len(content) < len(file.getvalue()) - 30:
        assert image is None
    else:
        assert image is None or image.mode == "RGB"
