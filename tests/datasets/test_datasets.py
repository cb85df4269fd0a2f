import csv
import gzip
import shutil
import struct

import numpy as np
import pytest
import torch
from support.helpers import draw_characters, save_classes

from lookalike import write_pairs
from lookalike.core.exceptions import DataError, SettingError
from lookalike.datasets import Dataset, load_dataset, sample_pairs, split_holdout
from lookalike.images import Region, compute_content_hash, decode_image, get_source_name


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def write_table(directory, text, name="list.csv"):
    (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return directory / name


def list_named_pairs(data):
    names = [get_source_name(image).rsplit("/", 1)[-1] for image in data.images]
    rows = zip(data.pairs.first, data.pairs.second, data.pairs.grade, strict=True)
    return [(names[a], names[b], float(grade)) for a, b, grade in rows]


def test_nested_directories_are_separate_classes(tmp_path):
    create_files(tmp_path, "greek/one/1.png", "latin/one/1.png", "train/1.png")
    assert load_dataset(tmp_path).classes == ("greek/one", "latin/one", "train")


def test_split_directories_share_their_classes(tmp_path, caplog):
    create_files(
        tmp_path, "Train/cat/1.png", "validation/cat/2.png", "test/dog/3.png", "other/x/4.png"
    )
    data = load_dataset(tmp_path)
    assert data.classes == ("cat", "dog")
    assert sorted(data.parts) == ["test", "train", "val"]
    assert data.select_part("test").class_names == ["dog"]
    assert "4.png" in caplog.text


@pytest.mark.parametrize(("files", "message"), [([], "no images"), (["a.png"], "no classes")])
def test_a_directory_without_classes_is_refused(tmp_path, files, message):
    create_files(tmp_path, *files)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path)


def encode_idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.mark.parametrize(
    ("suffix", "compress"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)]
)
def test_idx_images_find_their_labels(tmp_path, suffix, compress):
    images, labels = draw_characters(3, 2)
    path = write_table(tmp_path, compress(encode_idx(images)), f"t10k-images-idx3-ubyte{suffix}")
    with pytest.raises(DataError, match="t10k-labels-idx1-ubyte"):
        load_dataset(path)
    write_table(tmp_path, encode_idx(labels), "t10k-labels-idx1-ubyte")
    for data in (load_dataset(path), load_dataset(tmp_path)):
        np.testing.assert_array_equal(list(data.images), images)
        np.testing.assert_array_equal(data.labels, labels)


def test_damaged_idx_files_get_an_error(tmp_path):
    images, labels = draw_characters(2, 2, side=8)
    write_table(tmp_path, encode_idx(labels), "labels-idx1-ubyte")
    intact, rng = encode_idx(images), np.random.default_rng(0)
    damaged = [intact[:length] for length in (0, 3, 10, 100)] + [
        gzip.compress(intact)[:-20],
        intact + b"x",
    ]
    damaged += [intact[:index] + rng.bytes(2) + intact[index + 2 :] for index in range(15)]
    for content in damaged:
        with pytest.raises(DataError, match="images-idx3"):
            load_dataset(write_table(tmp_path, content, "images-idx3-ubyte"))


def test_arrays_npz_and_torch_datasets_agree(tmp_path):
    images, labels = draw_characters(3, 2)
    np.savez(tmp_path / "a.npz", images=images, labels=labels)
    np.savez(tmp_path / "b.npz", x_train=images, y_train=np.eye(3)[labels])
    tensors = torch.utils.data.TensorDataset(
        torch.tensor(images)[:, None] / 255, torch.tensor(labels)
    )
    for source in (tmp_path / "a.npz", tmp_path / "b.npz", (images, labels), tensors):
        data = load_dataset(source)
        np.testing.assert_array_equal(data.labels, labels)
        np.testing.assert_array_equal(decode_image(data.images[4]).convert("L"), images[4])


def test_a_pickle_in_an_npz_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.array([{}]), labels=[1])
    with pytest.raises(DataError, match="cannot be read"):
        load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nin/a.png,é 1\nin/b.png,007\n",
        "\ufeffPath;Label\r\nin\\a.png;é 1\r\n;\r\n\r\nin\\b.png;007\r\n",
        "Photos, 2026\n\nlabel\tnote\tFile Name\n e\u0301 1 \tx\tin/a.png\n007\t\tin/b.png",
        'sep=;\r"path";"label";\r"in/a.png";"é 1";\rpath;label;\r"in/b.png";"007";\r',
    ],
)
def test_csv_dialects_are_read(tmp_path, text):
    create_files(tmp_path, "in/a.png", "in/b.png")
    data = load_dataset(write_table(tmp_path, text))
    assert list(data.images) == [tmp_path / "in/a.png", tmp_path / "in/b.png"]
    assert [data.classes[label] for label in data.labels] == ["é 1", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,é\n".encode("cp1252"), "UTF-8"),
        ("path,label\na.png,x\n".encode("utf-16"), "UTF-8"),
        ("a.png,x\nb.png,y\n", "header"),
        ("path,label\n", "no rows"),
        ("path,label\na.png,\n", "line 2"),
        ("path,label\na.png,milk, skimmed\n", "more cells"),
        ("path,label\nC:\\photos\\a.png,x\n", "Windows drive"),
        ("a,b\n1.png,2.png\n", "column 'same'"),
        ("a,b,label\n1.png,2.png,1\n", "`same_label`"),
        ("a,b,same\n1.png,2.png,maybe\n", "line 2: 'maybe'"),
        ("a,b,similarity\n1.png,2.png,70\n", "between 0 and 1"),
    ],
)
def test_an_ambiguous_table_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write_table(tmp_path, text))


@pytest.mark.parametrize(
    ("column", "same_value", "different_value", "same_label"),
    [
        ("same", "1", "0", None),
        ("Same", "TRUE", "FALSE", None),
        ("different", "0", "1.0", None),
        ("label", "Same", "different", None),
        ("label", "1", "0", 1),
        ("label", "0", "1", 0),
        ("similarity", "1,0", "0", None),
    ],
)
def test_polarity(tmp_path, column, same_value, different_value, same_label):
    path = write_table(tmp_path, f"a;b;{column}\n1;2;{same_value}\n1;3;{different_value}\n")
    assert list_named_pairs(load_dataset(path, same_label)) == [("1", "2", 1), ("1", "3", 0)]


def test_triplets_and_lfw_pairs(tmp_path):
    triplets = write_table(tmp_path, "anchor,positive,negative\n1,2,3\n")
    assert list_named_pairs(load_dataset(triplets)) == [("1", "2", 1), ("1", "3", 0)]
    create_files(tmp_path, "lfw/A/A_0001.jpg", "lfw/A/A_0012.png", "lfw/B/B_0002.jpg")
    data = load_dataset(write_table(tmp_path, "1\t1\r\nA\t1\t12\r\nA\t1\tB\t2\r\n", "pairs.txt"))
    assert list_named_pairs(data) == [
        ("A_0001.jpg", "A_0012.png", 1),
        ("A_0001.jpg", "B_0002.jpg", 0),
    ]
    assert all(image.exists() for image in data.images)


@pytest.mark.parametrize(
    "box",
    [
        'box\na.png,x,"1,2,11,22"',
        "x1,y1,x2,y2\na.png,x,1,2,11,22",
        "x,y,width,height\na.png,x,1,2,10,20",
    ],
)
def test_face_boxes(tmp_path, box):
    data = load_dataset(write_table(tmp_path, f"path,label,{box}"))
    assert data.images[0] == Region(tmp_path / "a.png", (1, 2, 11, 22))


def test_facescrub_uses_what_was_downloaded(tmp_path):
    create_files(tmp_path, "images/Person_A/Person_A_1.jpeg", "faces/Person_B_3_30.png")
    rows = [("Person A", 1, 10), ("Person A", 2, 20), ("Person B", 3, 30)]
    text = "".join(f"{name}\t{image}\t{face}\turl\t1,2,3,4\thash\n" for name, image, face in rows)
    data = load_dataset(
        write_table(tmp_path, "name\timage_id\tface_id\turl\tbbox\tsha256\n" + text, "f.txt")
    )
    region = Region(tmp_path / "images/Person_A/Person_A_1.jpeg", (1, 2, 3, 4))
    assert list(data.images) == [region, tmp_path / "faces/Person_B_3_30.png"]
    assert data.classes == ("Person A", "Person B")


@pytest.mark.parametrize("seed", range(40))
def test_splits_leak_nothing(seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.integers(1, 9, rng.integers(0, 40)), [4, 4])
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    data = Dataset.from_labels("x", list(range(len(labels))), labels)
    split = split_holdout(data, rng)
    assert sorted([*split.train, *split.held_out]) == list(range(len(labels)))
    assert split.unit == ("classes" if (sizes > 1).sum() >= 15 else "images")
    if split.unit == "classes":
        assert not set(labels[split.train]) & set(labels[split.held_out])
    assert data.take(split.train).has_both_pair_types()
    assert data.take(split.held_out).has_both_pair_types()


def test_sampled_pairs_are_correct_and_balanced():
    labels = np.random.default_rng(0).integers(0, 30, 80)
    pairs = sample_pairs(load_dataset((np.zeros((80, 4, 4)), labels)), np.random.default_rng(0))
    np.testing.assert_array_equal(labels[pairs.first] == labels[pairs.second], pairs.same)
    assert pairs.same.mean() == 0.5
    assert (pairs.first != pairs.second).all()


@pytest.mark.parametrize("sizes", [[5] * 30, [20] * 3])
def test_written_lists_are_balanced_and_share_no_image(tmp_path, sizes):
    directory = save_classes(tmp_path / "=data", sizes)
    for path in list(directory.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    counts = write_pairs(directory, output_directory := tmp_path / "lists")
    hashes = []
    for part, count in counts.items():
        rows = list(csv.DictReader((output_directory / f"{part}.csv").read_text().splitlines()))
        assert sum(int(row["same"]) for row in rows) * 2 == len(rows) == count > 0
        for row in rows:
            assert row["a"].startswith(".")
            assert (
                (output_directory / row["a"]).parent == (output_directory / row["b"]).parent
            ) == (row["same"] == "1")
        hashes += {
            compute_content_hash(output_directory / row[side]) for row in rows for side in "ab"
        }
    assert len(hashes) == len(set(hashes))
    assert len(load_dataset(output_directory).pairs) == sum(counts.values())
    with pytest.raises(SettingError, match="already exists"):
        write_pairs(directory, output_directory)


def test_lists_of_arrays_name_saved_images(tmp_path):
    write_pairs(draw_characters(3, 12), tmp_path / "lists")
    assert all(image.exists() for image in load_dataset(tmp_path / "lists").images)
