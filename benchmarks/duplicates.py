"""`duplicates` beside PHash and a CNN: planted copies, false groups, and growth with size."""

import shutil
import time
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
from common import PEERS_DIRECTORY, open_workspace, print_results, run_lookalike, run_python
from edits import EDITS
from PIL import Image

from lookalike import find_duplicates, write_duplicates

GROWTH_SIZES = (5_000, 50_000)


def copy_photos(photos: list[Path], directory: Path) -> None:
    directory.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, directory / f"{number:04}.jpg")


def benchmark_planted(data_directory: Path, scratch_directory: Path) -> None:
    """Settings were chosen on other photos: those of the `train` directories."""
    patterns, rng = (
        ("grocery/queries/*/*", "dogs/test/*/*", "cars/queries/*/*"),
        np.random.default_rng(1),
    )
    photos = [path for pattern in patterns for path in sorted(data_directory.glob(pattern))]
    copy_photos(photos, directory := scratch_directory / "planted")
    planted = {}
    for count, number in enumerate(rng.choice(len(photos), 240, replace=False)):
        name = list(EDITS)[count % len(EDITS)]
        edited = EDITS[name](Image.open(photos[number]).convert("RGB"), rng)
        edited.save(directory / f"{number:04}-{name}.jpg", quality=80)
        planted[f"{number:04}-{name}.jpg", f"{number:04}.jpg"] = name
    started = time.perf_counter()
    groups = [
        sorted(Path(path).name for path in group.paths) for group in find_duplicates(directory)
    ]
    results = {"lookalike": {"seconds": time.perf_counter() - started}}
    results["lookalike"]["pairs"] = [pair for names in groups for pair in combinations(names, 2)]
    for peer in ("phash", "cnn"):
        results[peer] = run_python(PEERS_DIRECTORY / "duplicates.py", directory, peer).json
    for name, result in results.items():
        pairs = set(map(tuple, result["pairs"]))
        missed = Counter(edit for pair, edit in planted.items() if pair not in pairs)
        print_results(
            name,
            found=1 - missed.total() / len(planted),
            other_pairs=sum(a[:4] != b[:4] for a, b in pairs),
            rate=(len(photos) + len(planted)) / result["seconds"],
            missed=dict(missed),
        )


def benchmark_unplanted(data_directory: Path, scratch_directory: Path) -> None:
    """Whether a group joins different photos takes a look at the report."""
    for name in ("grocery", "dogs"):
        groups = find_duplicates(data_directory / name)
        write_duplicates(groups, f"duplicates-{name}.html")
        print_results(name, report=f"duplicates-{name}.html", **Counter(g.kind for g in groups))


def benchmark_growth(data_directory: Path, scratch_directory: Path) -> None:
    """Each file is a mosaic of nine parts of real photos."""
    paths = [
        p for name in ("dogs", "cars", "grocery") for p in data_directory.glob(f"{name}/*/*/*")
    ]
    photos = [np.asarray(Image.open(path).convert("RGB").resize((224, 224))) for path in paths]
    rng, file_count, seconds = np.random.default_rng(0), 0, []
    (directory := scratch_directory / "growth").mkdir()
    for size in GROWTH_SIZES:
        for number in range(file_count, size):
            parts = [
                photos[n][y : y + 80, x : x + 80]
                for n, y, x in rng.integers([len(photos), 144, 144], size=(9, 3))
            ]
            mosaic = np.reshape(parts, (3, 3, 80, 80, 3)).swapaxes(1, 2).reshape(240, 240, 3)
            Image.fromarray(mosaic).save(directory / f"{number}.jpg")
        file_count, result = size, run_lookalike("duplicates", directory)
        seconds.append(result.seconds)
        print_results(
            f"{size} files",
            seconds=result.seconds,
            peak_gb=result.peak_gb,
            groups=len(result.stdout.splitlines()),
        )
    print_results("growth", ratio=seconds[1] / seconds[0])


PARTS = {"planted": benchmark_planted, "unplanted": benchmark_unplanted, "growth": benchmark_growth}
with open_workspace(__doc__, *PARTS) as (data_directory, scratch_directory, parts):
    for part in parts:
        PARTS[part](data_directory, scratch_directory)
