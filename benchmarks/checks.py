"""`check` on prints, on flaws beside plain patch matching, and on unseen writers' signatures."""

import csv
import io
import os
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import (
    PEERS_DIRECTORY,
    evaluate_metrics,
    open_workspace,
    print_results,
    run_lookalike,
    run_python,
)
from PIL import Image, ImageEnhance, ImageFilter

from lookalike import Check, check, fetch_models, load
from lookalike.core.cache import get_cache_directory
from lookalike.models import load_patch_encoder
from lookalike.scoring import Curve

SISTERS = (
    ("Alpro-Fresh-Soy-Milk", "Alpro-Shelf-Soy-Milk"),
    ("Arla-Natural-Yoghurt", "Arla-Natural-Mild-Low-Fat-Yoghurt"),
    ("God-Morgon-Red-Grapefruit-Juice", "God-Morgon-Orange-Red-Grapefruit-Juice"),
    ("Oatly-Oat-Milk", "Oatly-Natural-Oatghurt"),
    ("Tropicana-Apple-Juice", "Tropicana-Mandarin-Morning"),
)


def compute_check_metrics(checks: list[Check], is_genuine: np.ndarray) -> dict[str, float]:
    curve = Curve.from_distances(np.array([result.deviation for result in checks]), is_genuine)
    verdicts = np.array([result.verdict for result in checks])
    return {
        "auroc": curve.compute_auc(),
        "eer": curve.compute_eer(),
        "genuine_suspect": np.mean(verdicts[is_genuine] == "suspect"),
        "fake_suspect": np.mean(verdicts[~is_genuine] == "suspect"),
        "genuine_consistent": np.mean(verdicts[is_genuine] == "consistent"),
        "fake_consistent": np.mean(verdicts[~is_genuine] == "consistent"),
    }


def run_peer(references: list[Path], suspects: list[Path]) -> dict:
    return run_python(PEERS_DIRECTORY / "patches.py", len(references), *references, *suspects).json


def time_check(suspects: list[Path], references: object) -> tuple[list[Check], float]:
    """Return the checks, and the suspects a second. Reading the references counts."""
    started = time.perf_counter()
    return list(check(suspects, references)), len(suspects) / (time.perf_counter() - started)


def benchmark_flaws(data_directory: Path, scratch_directory: Path) -> None:
    """Settings were chosen on the test images at even positions; these are the others."""
    aurocs = []
    for root in [data_directory / "tiles", *sorted((data_directory / "flaws").iterdir())]:
        genuine, flawed = (
            sorted(root.glob(f"test/{n}/*"))[1::2] for n in ("authentic", "counterfeit")
        )
        references, is_genuine = (
            sorted(root.glob("references/*")),
            np.arange(len(genuine + flawed)) < len(genuine),
        )
        checks, rate = time_check(genuine + flawed, references)
        aurocs.append((metrics := compute_check_metrics(checks, is_genuine))["auroc"])
        if root.name in ("tiles", "screws"):  # the most suspects, and references at every angle
            peer = run_peer(references, genuine + flawed)
            curve = Curve.from_distances(np.array(peer["scores"]), is_genuine)
            metrics |= {"peer_auroc": curve.compute_auc(), "ratio": rate / peer["rate"]}
        print_results(root.name, **metrics, rate=rate)
    print_results("flaws", mean_auroc=np.mean(aurocs))


def benchmark_covers(data_directory: Path, scratch_directory: Path) -> None:
    """Thresholds were chosen on the odd-numbered covers; these are the even-numbered ones."""
    root, checks, seconds = data_directory / "covers", [], 0
    with (root / "altered.csv").open() as file:
        boxes = {str(root / row[0]): list(map(int, row[2:])) for row in list(csv.reader(file))[1:]}
    for directory in sorted((root / "catalogue").iterdir())[1::2]:
        suspects = sorted(root.glob(f"[ap]*/{directory.name}/*"))
        results, rate = time_check(suspects, directory)
        checks, seconds = checks + results, seconds + len(suspects) / rate
    overlaps = [
        bool(c.regions)
        and all(np.maximum(c.regions[0], box)[:2] < np.minimum(c.regions[0], box)[2:])
        for c in checks
        if (box := boxes.get(c.image))
    ]
    metrics = compute_check_metrics(checks, np.array([c.image not in boxes for c in checks]))
    ratio = len(checks) / seconds / run_peer(list(directory.iterdir()), suspects)["rate"]
    print_results(
        "covers", **metrics, first_region=np.mean(overlaps), rate=len(checks) / seconds, ratio=ratio
    )
    photos = sorted(root.glob("photos/*/*"))[::3]
    checks, rate = time_check(photos, root / "catalogue")
    labels = [(c.label, path.parent.name) for c, path in zip(checks, photos, strict=True)]
    right, wrong = (
        np.mean([a is not None and (a == b) == x for a, b in labels]) for x in (True, False)
    )
    print_results("covers, 50 products", right_label=right, wrong_label=wrong, rate=rate)


def benchmark_cartons(data_directory: Path, scratch_directory: Path) -> None:
    root = data_directory / "cartons"
    for name in ("test/authentic", "test/counterfeit", "sisters"):
        print_results(name, **Counter(c.verdict for c in check(root / name, root / "references")))
    for name in ("authentic", "counterfeit"):
        references = sorted(data_directory.glob("banknotes/*/authentic/*"))
        suspects = sorted(data_directory.glob(f"banknotes/*/{name}/*"))
        checks = (
            check(suspects, references)
            if name == "counterfeit"
            else check(suspects[::2], references[1::2])
        )
        own_count = sum(c.label == Path(c.image).parents[1].name for c in checks)
        print_results(
            f"banknotes, {name}", own_face=own_count, **Counter(c.verdict for c in checks)
        )


def benchmark_sisters(data_directory: Path, scratch_directory: Path) -> None:
    """The detector was trained on none of these products."""
    root, checks, is_genuine = data_directory / "grocery", [], []
    for pair in SISTERS:
        for own, sister in (pair, pair[::-1]):
            genuine, others = (sorted((root / "queries" / n).iterdir())[:10] for n in (own, sister))
            checks += check(genuine + others, sorted((root / "gallery" / own).iterdir())[:10])
            print_results(sister, **Counter(c.verdict for c in checks[-len(others) :]))
            is_genuine += [True] * len(genuine) + [False] * len(others)
    print_results("sisters", **compute_check_metrics(checks, np.array(is_genuine)))


def compress_image(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=30)
    return Image.open(file)


SCANS = {
    "as scanned": Image.Image.copy,
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "at 60% of the size": lambda image: image.resize(np.multiply(image.size, 0.6).astype(int)),
    "compressed": compress_image,
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.2)),
    "with a wider pen": lambda image: image.filter(ImageFilter.MinFilter(3)),
    "in two tones": lambda image: Image.fromarray(
        cv2.threshold(np.asarray(image.convert("L")), 0, 255, cv2.THRESH_OTSU)[1]
    ),
}


def benchmark_signatures(data_directory: Path, scratch_directory: Path) -> None:
    """The references stay as they were scanned, and every suspect is changed."""
    options = "--subject", "ink", "--out", scratch_directory / "m"
    result = run_lookalike("train", data_directory / "signatures/train", *options)
    metrics = evaluate_metrics(
        data_directory / "signatures/test", "--model", scratch_directory / "m"
    )
    print_results(
        "signatures", seconds=result.seconds, kept=result.json["training"]["kept"], **metrics
    )
    model = load(scratch_directory / "m")
    for name, change in SCANS.items():
        checks, is_genuine = [], []
        for writer in sorted((data_directory / "signatures/test").iterdir()):
            genuine, forged = (
                sorted((writer / class_name).iterdir())
                for class_name in ("authentic", "counterfeit")
            )
            suspects = [change(Image.open(path)) for path in genuine[5:] + forged]
            checks += check(suspects, genuine[:5], model)
            is_genuine += [True] * len(genuine[5:]) + [False] * len(forged)
        print_results(f"signatures, {name}", **compute_check_metrics(checks, np.array(is_genuine)))


PARTS = {
    "covers": benchmark_covers,
    "cartons": benchmark_cartons,
    "sisters": benchmark_sisters,
    "flaws": benchmark_flaws,
    "signatures": benchmark_signatures,
}
with open_workspace(__doc__, *PARTS) as (data_directory, scratch_directory, parts):
    # The models are prepared, and no reference's features are cached.
    fetch_models(["general", "patches"])
    for encoder in (load(), load_patch_encoder()):
        encoder.get_runtime()
    for name in ("models", "compiled"):
        (scratch_directory / name).symlink_to(get_cache_directory() / name)
    os.environ["LOOKALIKE_CACHE"] = str(scratch_directory)
    for part in parts:
        PARTS[part](data_directory, scratch_directory)
