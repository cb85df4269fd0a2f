"""Each classic recipe on data that suits it. The other benchmarks give the defaults' figures."""

from common import evaluate_metrics, open_workspace, print_results, run_lookalike

DOGS, FACES = ("dogs/train", "dogs/test"), ("lfw/train", "lfw/pairs.txt")
SIGNATURES = "signatures/train", "signatures/test"
RUNS = {
    "contrastive": (DOGS, "--recipe contrastive"),
    "contrastive-pretrained": (
        DOGS,
        "--recipe contrastive --backbone dinov2 --set size=112 --set learning_rate=1e-5 --time 90s",
    ),
    "triplet": (DOGS, "--recipe triplet"),
    "inception": (DOGS, "--backbone inception-v3"),
    "frozen": (SIGNATURES, "--recipe frozen --subject ink"),
    "squeezenet": (FACES, "--recipe squeezenet --subject face"),
}

with open_workspace(__doc__, *RUNS) as (data_directory, scratch_directory, parts):
    for part in parts:
        (train, test), options = RUNS[part]
        result = run_lookalike(
            "train", data_directory / train, "--out", scratch_directory / part, *options.split()
        )
        metrics = evaluate_metrics(data_directory / test, "--model", scratch_directory / part)
        selected_metrics = {
            key: metrics[key]
            for key in ("accuracy", "roc_auc", "map_at_r", "check_eer")
            if key in metrics
        }
        selected_weights = result.json["training"]["kept"]
        print_results(
            f"{options} on {test}",
            seconds=result.seconds,
            kept=selected_weights,
            served=result.json["precision"],
            **selected_metrics,
        )
