"""Helpers that the tests share."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

ROOT = Path(__file__).parents[2]
TINY_SETTINGS = {"backbone": "cnn-plain", "size": 32, "epochs": 3}


def draw_characters(class_count, images_per_class, side=24):
    """Return (count, side, side) noisy copies of random pen strokes, and their labels."""
    rng = np.random.default_rng(0)
    images = []
    for _ in range(class_count):
        points = rng.uniform(0.15 * side, 0.85 * side, (4, 2))
        for _ in range(images_per_class):
            page = Image.new("L", (side, side))
            jittered = points + rng.normal(0, side / 24, (4, 2)) + rng.normal(0, side / 16, 2)
            ImageDraw.Draw(page).line(jittered.ravel().tolist(), 255, 2)
            images.append(np.asarray(page))
    return np.stack(images), np.repeat(np.arange(class_count), images_per_class)


def save_classes(directory, sizes):
    """Write one directory of characters for each size."""
    images, labels = draw_characters(len(sizes), max(sizes))
    for label, size in enumerate(sizes):
        (directory / f"c{label:02}").mkdir(parents=True)
        for index, image in enumerate(images[labels == label][:size]):
            Image.fromarray(image).save(directory / f"c{label:02}" / f"{index}.png")
    return directory


def read_docs_examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def write_onnx_embedder(path, side, channels_last=False):
    """Write a small network. Return a function from (height, width, 3) to its unit vector."""
    import torch

    class Embedder(torch.nn.Linear):
        def forward(self, images):
            images = images.permute(0, 3, 1, 2) if channels_last else images
            return super().forward(torch.nn.functional.avg_pool2d(images, side // 4).flatten(1))

    def compute_expected_vector(image):
        batch = torch.tensor(image[None], dtype=torch.float32)
        vector = network(batch if channels_last else batch.permute(0, 3, 1, 2))[0]
        return (vector / vector.norm()).detach().numpy()

    torch.manual_seed(0)
    network = Embedder(48, 16)
    example = torch.zeros((1, side, side, 3) if channels_last else (1, 3, side, side))
    export_options = {"input_names": ["pixels"], "dynamic_axes": {"pixels": {0: "n"}}}
    torch.onnx.export(network, (example,), str(path), dynamo=False, **export_options)
    return compute_expected_vector


@contextmanager
def run_server(*options):
    """It runs in a temporary directory, where it may create galleries."""
    command = [sys.executable, "-m", "lookalike", "serve", "--port", "0", *options]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=directory) as process,
    ):
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.terminate()


def make_clustered_vectors(label_count, vectors_per_label, seed=0, noise=0.4):
    """Return (count, 128) unit vectors around one centre for each label, and their labels."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(label_count, 128)).repeat(vectors_per_label, axis=0)
    vectors = centres + noise * rng.normal(size=centres.shape)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.arange(label_count).repeat(
        vectors_per_label
    )


def read_stored_bytes(gallery):
    return b"".join(path.read_bytes() for path in gallery.path.parent.glob(f"{gallery.path.name}*"))


def get_unprivileged_prefix():
    """Root may write anywhere, but not from inside a user namespace."""
    prefix = ["unshare", "--user"] if os.geteuid() == 0 else []
    if prefix and subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root cannot drop its privileges here")
    return prefix


def save_writers(
    directory, writer_count, genuine_count, fake_count, class_names=("authentic", "counterfeit")
):
    """A fake is the writer's stroke with a filled circle on it."""
    images, labels = draw_characters(writer_count, genuine_count + fake_count, side=48)
    for index, (image, writer) in enumerate(zip(images, labels, strict=True)):
        is_fake, page = (
            index % (genuine_count + fake_count) >= genuine_count,
            Image.fromarray(255 - image),
        )
        if is_fake:
            ImageDraw.Draw(page).circle((20 + index % 7, 24), 9, 0)
        class_directory = (
            directory / (f"w{writer}" if writer_count > 1 else "") / class_names[is_fake]
        )
        class_directory.mkdir(parents=True, exist_ok=True)
        page.save(class_directory / f"{index:03}.png")
    return directory
