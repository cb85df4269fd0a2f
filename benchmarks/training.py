"""`train` beside the peer: accuracy, error rates, time and memory."""

from pathlib import Path

from common import (
    PEERS_DIRECTORY,
    evaluate_metrics,
    list_peer_precisions,
    open_workspace,
    print_results,
    run_lookalike,
    run_python,
)

REPORTED_METRICS = "map_at_r", "recall_at_1", "eer", "false_accepts", "true_accepts"
PLAIN_INSTALL_SCRIPT = """
import sys, lookalike.cli
sys.modules["torch"] = None
lookalike.cli.main()
"""
# For each part: the data set, the options, and the seed of each run.
RUNS = {
    "grocery": ("grocery", (), [0]),
    "seeds": ("grocery", (), [1, 2]),
    "cars": ("cars", (), [0]),
    "dogs": ("dogs", (), [0]),
    "plain": ("grocery", (), [0]),
    "time": ("grocery", ("--time",), [0]),
    "photos": ("grocery", ("--recipe", "photos"), [0]),
}
DEFAULT_PEER_SECONDS = 350  # for the part "time", if the part "peer" is left out


def benchmark_training(part: str, root: Path, model: Path, *options: object) -> float:
    command = "train", root / "train", "--out", model, *options
    if part == "plain":
        result = run_python("-c", PLAIN_INSTALL_SCRIPT, *command, "--json")
    else:
        result = run_lookalike(*command)
    has_queries = (root / "queries").exists()
    test = (root / "queries", "--against", root / "gallery") if has_queries else (root / "test",)
    metrics = evaluate_metrics(*test, "--model", model)
    print_results(
        f"{part}: {' '.join(map(str, options))}",
        seconds=result.seconds,
        peak_gb=result.peak_gb,
        backbone=result.json["backbone"],
        kept=result.json["training"]["kept"],
        **{key: metrics[key] for key in REPORTED_METRICS},
    )
    return result.seconds


def benchmark_catalogue(root: Path, model: Path) -> None:
    """Top-1 by vectors alone, and in a gallery, where every third photo is searched."""
    seconds = run_lookalike("train", root / "catalogue", "--out", model).seconds
    photos = sorted(root.glob("photos/*/*"))[::3]
    for name in (model, "siglip2"):
        gallery = model.with_name(f"{root.name}-{Path(name).name}.gallery")
        run_lookalike("gallery", "add", gallery, root / "catalogue", "--model", name)
        searches = run_lookalike("search", gallery, *photos).rows
        right_count = sum(s["hits"][0]["label"] == Path(s["query"]).parent.name for s in searches)
        test = root / "photos", "--against", root / "catalogue", "--model", name
        print_results(
            f"{root.name}, {'trained' if name is model else 'untrained'}",
            seconds=seconds * (name is model),
            by_vectors=evaluate_metrics(*test)["recall_at_1"],
            in_a_gallery=right_count / len(photos),
        )


with open_workspace(__doc__, "peer", *RUNS, "shop", "covers") as (data_directory, scratch, parts):
    peer_seconds = None
    for part in parts:
        if part == "peer":
            precision = list_peer_precisions()[-1]
            result = run_python(PEERS_DIRECTORY / "train.py", data_directory / "grocery", precision)
            print_results(f"grocery, peer in {precision}", **result.json, peak_gb=result.peak_gb)
            peer_seconds = result.json["seconds"]
        elif part not in RUNS:
            benchmark_catalogue(data_directory / part, scratch / part)
        for seed in RUNS[part][2] if part in RUNS else ():
            name, options, _ = RUNS[part]
            options += (round(peer_seconds or DEFAULT_PEER_SECONDS),) * (part == "time")
            arguments = data_directory / name, scratch / f"{part}-{seed}", *options, "--seed", seed
            seconds = benchmark_training(part, *arguments)
            if peer_seconds and name == "grocery":
                print_results("  of the peer's time", fraction=seconds / peer_seconds)
