"""LFW pairs with an imported and a trained model, and impostors against galleries of faces."""

import logging
import os
import shutil
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from common import (
    PEERS_DIRECTORY,
    evaluate_metrics,
    open_workspace,
    print_results,
    run_lookalike,
    run_python,
)
from damage import HELD_OUT_DAMAGE, TUNING_DAMAGE
from PIL import Image

from lookalike import Gallery, Model, calibrate, import_onnx, load
from lookalike.core.parallel import ignore_error
from lookalike.datasets import load_dataset


def compute_lfw_accuracy(model: Model, data_directory: Path) -> float:
    """Each fold is scored at the other's best threshold. A pair with no face counts as wrong."""
    dataset = load_dataset(data_directory / "lfw/pairs.txt")
    embeddings = model.embed(dataset.images)
    vectors = dict(zip(embeddings.paths, embeddings.vectors, strict=True))
    rows = np.array(
        [vectors.get(str(path), embeddings.vectors[0] * np.nan) for path in dataset.images]
    )
    cosines = (rows[dataset.pairs.first] * rows[dataset.pairs.second]).sum(1).reshape(2, -1)
    same, accuracies = dataset.pairs.same.reshape(2, -1), []

    def compute_fold_accuracy(fold: int, threshold: float) -> float:
        return np.where(same[fold], cosines[fold] > threshold, cosines[fold] <= threshold).mean()

    for fold in (0, 1):
        thresholds = np.linspace(-1, 1, 2001)
        scores = np.array([compute_fold_accuracy(1 - fold, threshold) for threshold in thresholds])
        accuracies.append(
            compute_fold_accuracy(fold, np.median(thresholds[scores == scores.max()]))
        )
    return float(np.mean(accuracies))


def benchmark_impostors(model: Model, data_directory: Path, scratch_directory: Path) -> None:
    """One photo a person is enrolled. Every photo of everyone else is an impostor query."""
    embeddings = model.embed([data_directory / "lfw/test", data_directory / "lfw/train"])
    names = np.array([Path(path).parent.name for path in embeddings.paths])
    people, first_indices = np.unique(names, return_index=True)
    for size in (20, 800):
        false_match_rates, true_matches = [], []
        for draw in range(10):
            enrolled = np.random.default_rng(draw).choice(first_indices, size, replace=False)
            with Gallery(scratch_directory / f"{size}-{draw}", model) as gallery:
                gallery.add_vectors(embeddings.vectors[enrolled], labels=names[enrolled])
                results = [gallery.search_vector(vector, 1) for vector in embeddings.vectors]
            matched = np.array([search.verdict == "match" for search in results])
            is_correct = names == [search.hits[0].label for search in results]
            known = np.isin(names, names[enrolled])
            false_match_rates.append(matched[~known].mean())
            true_matches += list(
                np.delete(matched & is_correct, enrolled)[np.delete(known, enrolled)]
            )
        print_results(
            f"{size} of {len(people)} people",
            false_matches=np.mean(false_match_rates),
            worst_draw=max(false_match_rates),
            true_matches=np.mean(true_matches),
        )


def benchmark_damage(model: Model, data_directory: Path, scratch_directory: Path) -> None:
    """The model is calibrated on other people, none of whom served to choose the quality bound."""
    people = sorted((data_directory / "lfw/train").iterdir())
    for person in people[150:]:
        shutil.copytree(person, scratch_directory / "calibration" / person.name)
    model = calibrate(
        scratch_directory / "calibration", model, out=scratch_directory / "calibrated"
    )
    known, new = ([Image.open(sorted(p.iterdir())[n]) for p in people[90:140]] for n in (0, 1))
    for name, damage in ({"upright": Image.Image.copy} | TUNING_DAMAGE | HELD_OUT_DAMAGE).items():
        damaged = list(map(damage, new))
        results = model.compare_pairs(
            [*zip(known, damaged, strict=True), *combinations(damaged, 2)]
        )
        found_count = round((np.sqrt(1 + 8 * len(results)) - 1) / 2)
        is_same = np.array([result.verdict == "same" for result in results])
        is_near = np.array([r.distance < model.manifest.calibration.same_below for r in results])
        print_results(
            name,
            found=found_count / len(new),
            true_same=is_same[:found_count].sum() / len(new),
            false_same=is_same[found_count:].mean(),
            by_distance_alone=is_near[found_count:].mean(),
        )
    dogs = sorted((data_directory / "dogs/test").glob("*/*"))
    print_results("dogs", faces=len(model.embed_indexed(dogs, ignore_error)[0]) / len(dogs))
    photos = sorted((data_directory / "lfw/test").glob("*/*"))[::3]
    with Gallery(scratch_directory / "lfw.gallery", model) as gallery:
        print_results("LFW", poor=len(gallery.add(photos).warnings) / len(photos))


logging.getLogger("lookalike").setLevel(logging.ERROR)
with open_workspace(__doc__, "imported", "strangers", "damage", "trained") as (
    data_directory,
    scratch_directory,
    parts,
):
    os.environ["LOOKALIKE_FACE_MODELS"] = str(data_directory / "models")
    imported = import_onnx(
        data_directory / "models/mobilefacenet.onnx", scratch_directory / "imported", subject="face"
    )
    if "imported" in parts:
        photos = sorted((data_directory / "lfw/test").glob("*/*"))
        started = time.perf_counter()
        skipped = imported.embed(photos).skipped
        rate = len(photos) / (time.perf_counter() - started)
        peer = (
            len(photos)
            / run_python(
                PEERS_DIRECTORY / "faces.py", data_directory / "models", data_directory / "lfw/test"
            ).json
        )
        print_results(
            "imported",
            accuracy=compute_lfw_accuracy(imported, data_directory),
            no_face=len(skipped),
            rate=rate,
            peer_rate=peer,
            ratio=rate / peer,
        )
    if "strangers" in parts:
        benchmark_impostors(imported, data_directory, scratch_directory)
    if "damage" in parts:
        benchmark_damage(imported, data_directory, scratch_directory)
    if "trained" in parts:
        result = run_lookalike(
            "train",
            data_directory / "lfw/train",
            "--subject",
            "face",
            "--out",
            scratch_directory / "m",
        )
        metrics = evaluate_metrics(
            data_directory / "lfw/pairs.txt", "--model", scratch_directory / "m"
        )
        selected_metrics = {
            key: metrics[key] for key in ("roc_auc", "false_accepts", "true_accepts")
        }
        print_results(
            "trained",
            seconds=result.seconds,
            accuracy=compute_lfw_accuracy(load(scratch_directory / "m"), data_directory),
            **selected_metrics,
        )
