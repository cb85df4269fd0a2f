"""Training and embedding on a GPU, beside the same peers on it. Without one it does nothing."""

import time

from common import (
    PEERS_DIRECTORY,
    evaluate_metrics,
    open_workspace,
    print_results,
    run_lookalike,
    run_python,
)

from lookalike import load
from lookalike.runtimes.pytorch import select_device

with open_workspace(__doc__, "train", "embed") as (data_directory, scratch_directory, parts):
    device, grocery = select_device().type, data_directory / "grocery"
    if device == "cpu":
        print("Skipped: there is no GPU.")
        parts = []
    if "train" in parts:
        result = run_lookalike(
            "train",
            grocery / "train",
            "--out",
            scratch_directory / "m",
            "--device",
            device,
            "--recipe",
            "photos",
        )
        for query_device in (device, "cpu"):
            test_arguments = grocery / "queries", "--against", grocery / "gallery"
            print_results(
                f"trained on {device}, used on {query_device}",
                seconds=result.seconds,
                **evaluate_metrics(
                    *test_arguments, "--model", scratch_directory / "m", "--device", query_device
                ),
            )
        print_results(
            "peer",
            **run_python(PEERS_DIRECTORY / "train.py", grocery, "bfloat16", device=device).json,
        )
    if "embed" in parts:
        photos, model = sorted(grocery.glob("*/*/*")), load(device=device)
        model.embed(photos[:64])
        started = time.perf_counter()
        model.embed(photos)
        seconds = time.perf_counter() - started
        peer = run_python(PEERS_DIRECTORY / "embed.py", "bfloat16", 8, *photos, device=device).json[
            "seconds"
        ]
        print_results("embed", rate=len(photos) / seconds, ratio=peer / seconds)
