"""Measure a built-in model's search bounds on several data sets, and test them on others.

Each query is searched in random galleries of several sizes, with and without its own label. The
bounds are those of the hardest set and size. Each set is also judged at bounds that were
fitted without it.
"""

import argparse
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import lookalike
from lookalike.gallery.search import Searcher, stream_queries
from lookalike.gallery.storage import Repository
from lookalike.gallery.verdicts import decide_from_evidence
from lookalike.models.registry import BUILT_IN_MODELS
from lookalike.scoring.bounds import RATES, ConfidenceModel, SearchBounds, encode_evidence
from lookalike.scoring.open_set import MAX_FALSE_UNKNOWN
from lookalike.scoring.ranking import SearchEvidence

# The gallery's directory and its images of each label, and the same for the queries.
DATA_SETS = {
    "shop": ("shop/catalogue", slice(1), "shop/photos", slice(4)),
    "covers": ("covers/catalogue", slice(1), "covers/photos", slice(3)),
    "grocery": ("grocery/gallery", slice(3), "grocery/queries", slice(4)),
    "cars": ("cars/gallery", slice(3), "cars/queries", slice(2)),
    "dogs": ("dogs/test", slice(3), "dogs/test", slice(3, 5)),
}
TEST_ONLY = "dogs"
LABEL_COUNTS = (8, 8, 8, 8, 25, 25, 1000)  # of the galleries for each query
MAX_SMALL_LABEL_COUNT = 25
MIN_TRIAL_COUNT = 100
FALSE_UNKNOWN = 0.75 * MAX_FALSE_UNKNOWN  # with a margin for harder data
DEFAULT_RATE = 0.01


@dataclass(frozen=True)
class Trial:
    label_count: int
    is_stocked: bool
    is_right: bool
    distance: float  # of the nearest item
    evidence: SearchEvidence | None


def list_images(directory: Path, selection: slice) -> list[Path]:
    return [
        path for sub in sorted(directory.iterdir()) for path in sorted(sub.iterdir())[selection]
    ]


def run_trials(model: lookalike.Model, data_directory: Path, name: str) -> list[Trial]:
    item_directory, item_selection, query_directory, query_selection = DATA_SETS[name]
    rng, trials = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "items.csv")
        items = list_images(data_directory / item_directory, item_selection)
        table.write_text("\n".join(["path,label", *(f'"{p}","{p.parent.name}"' for p in items)]))
        with lookalike.Gallery(Path(directory, "trial.gallery"), model) as gallery:
            gallery.add(table)
        searcher = Searcher(repository := Repository(gallery.path))
        ids = {path.parent.name: repository.find_ids_by_label(path.parent.name) for path in items}
        paths = list_images(data_directory / query_directory, query_selection)
        for index, query in stream_queries(model, paths):
            label = paths[index].parent.name
            for episode, count in enumerate(LABEL_COUNTS):
                others = rng.permutation([other for other in ids if other != label])[
                    :count
                ].tolist()
                for labels in (others, [label, *others[: count - 1]]):
                    # Every other gallery has one image of each label.
                    allowed = [ids[member][: 1 if episode % 2 else None] for member in labels]
                    search, evidence = searcher.search(model, query, 1, np.sort(np.concat(allowed)))
                    (hit,) = search.hits
                    distance = evidence.nearest_distance if evidence else hit.distance
                    trials.append(
                        Trial(count, label in labels, hit.label == label, distance, evidence)
                    )
        repository.close()
    return trials


def fit_confidence(sets: list[list[Trial]]) -> ConfidenceModel:
    trials = [trial for members in sets for trial in members]
    regression = LogisticRegression(alpha=1e-6, fit_intercept=False, max_iter=5000).fit(
        [encode_evidence(trial.evidence) for trial in trials],
        [trial.is_right for trial in trials],
        [len(trials) / len(sets) / len(members) for members in sets for _ in members],
    )
    weights, curves = regression.coef_[0].round(3), {}
    for is_cross_style in (True, False):
        groups = [
            [
                weights @ encode_evidence(trial.evidence)
                for trial in members
                if (trial.is_stocked, trial.label_count) == (False, count)
                and trial.evidence.is_cross_style == is_cross_style
            ]
            for members in sets
            for count in set(LABEL_COUNTS)
        ]
        quantiles = [
            np.quantile(g, 1 - np.array(RATES)) for g in groups if len(g) > MIN_TRIAL_COUNT
        ]
        curves[is_cross_style] = np.max(quantiles, axis=0).round(3).tolist()
    return ConfidenceModel(
        weights=weights.tolist(),
        cross_style_thresholds=curves[True],
        same_style_thresholds=curves[False],
    )


def fit_bounds(sets: list[list[Trial]]) -> SearchBounds:
    small = [[t for t in members if t.label_count <= MAX_SMALL_LABEL_COUNT] for members in sets]
    absent = [[t.distance for t in members if not t.is_stocked] for members in small]
    # A verified hit is never unknown, however far it is.
    stocked = [
        [
            0 if t.evidence and t.evidence.is_verified else t.distance
            for t in members
            if t.is_stocked
        ]
        for members in small
    ]
    return SearchBounds(
        match_distances=np.min([np.quantile(d, RATES) for d in absent], axis=0).round(4).tolist(),
        unknown_above=round(max(np.quantile(d, 1 - FALSE_UNKNOWN) for d in stocked), 4),
        confidence=fit_confidence(sets) if sets[0][0].evidence else None,
    )


def decide_verdict(trial: Trial, bounds: SearchBounds) -> str:
    if trial.evidence:
        return decide_from_evidence(trial.evidence, 0, bounds, None, DEFAULT_RATE)[0]
    if trial.distance < bounds.match_distances[RATES.index(DEFAULT_RATE)]:
        return "match"
    return "unknown" if trial.distance > bounds.unknown_above else "unsure"


def print_rates(heading: str, trials: list[Trial], bounds: SearchBounds) -> None:
    for count in sorted(set(LABEL_COUNTS)):
        judged = [(t, decide_verdict(t, bounds)) for t in trials if t.label_count == count]
        stocked = [(t.is_right, verdict) for t, verdict in judged if t.is_stocked]
        rates = {
            "top-1": np.mean([is_right for is_right, _ in stocked]),
            "right match": stocked.count((True, "match")) / len(stocked),
            "wrong match": stocked.count((False, "match")) / len(stocked),
            "stocked unknown": np.mean([verdict == "unknown" for _, verdict in stocked]),
            "absent match": np.mean(
                [verdict == "match" for t, verdict in judged if not t.is_stocked]
            ),
        }
        print(f"{heading}, up to {count} labels:", *(f"{k} {v:.1%};" for k, v in rates.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("general", "siglip2"))
    parser.add_argument("data", type=Path, help="the directory described in docs/benchmarks.md")
    parser.add_argument("cache", type=Path, help="a directory that keeps the trials between runs")
    arguments = parser.parse_args()
    arguments.cache.mkdir(exist_ok=True)
    model, sets = lookalike.load(arguments.model), {}
    for name in DATA_SETS:
        if not (path := arguments.cache / f"{arguments.model}-{name}.pickle").exists():
            path.write_bytes(pickle.dumps(run_trials(model, arguments.data.resolve(), name)))
        sets[name] = pickle.loads(path.read_bytes())
    fitted = {name: trials for name, trials in sets.items() if name != TEST_ONLY}
    bounds = fit_bounds(list(fitted.values()))
    BUILT_IN_MODELS[arguments.model].bounds_path.write_text(bounds.model_dump_json(indent=1) + "\n")
    for name, trials in sets.items():
        if name in fitted:
            print_rates(f"{name}, fitted", trials, bounds)
        other_sets = [members for other, members in fitted.items() if other != name]
        print_rates(f"{name}, held out", trials, fit_bounds(other_sets))


if __name__ == "__main__":
    main()
