import re
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import lookalike
from lookalike.core.exceptions import DataError, SettingError


@pytest.fixture
def split_directories(products, tmp_path):
    return [
        shutil.copytree(
            products / "unseen", tmp_path / name, ignore=shutil.ignore_patterns(ignored_pattern)
        )
        for name, ignored_pattern in (("queries", "0[2-5].jpg"), ("known", "0[01].jpg"))
    ]


def test_metrics_match_the_served_verdicts(model, split_directories):
    evaluation = lookalike.evaluate(
        split_directories[0], model, against=split_directories[1], one_shot=4
    )
    pairs = [
        (a, b) for a in split_directories[0].glob("*/*") for b in split_directories[1].glob("*/*")
    ]
    same = np.array([a.parent.name == b.parent.name for a, b in pairs])
    comparisons = model.compare_pairs(pairs)
    distances = np.array([comparison.distance for comparison in comparisons])
    verdicts = np.array([comparison.verdict for comparison in comparisons])
    nearest = distances.reshape(16, 32).argmin(1)
    expected = {
        "recall_at_1": same.reshape(16, 32)[np.arange(16), nearest].mean(),
        "roc_auc": roc_auc_score(same, -distances),
        "true_accepts": (verdicts[same] == "same").mean(),
        "false_accepts": (verdicts[~same] == "same").mean(),
        "false_rejects": (verdicts[same] == "different").mean(),
    }
    assert {key: evaluation.metrics[key].value for key in expected} == pytest.approx(expected)
    assert (evaluation.same_pairs, evaluation.different_pairs, evaluation.warnings) == (64, 448, [])
    assert evaluation.metrics["one_shot"].low < evaluation.metrics["one_shot"].high
    assert evaluation.metrics["one_shot"].value > 0.5


def test_overlap_with_training_is_found_by_content(model, products, tmp_path, cli):
    renamed = shutil.copytree(products / "known", tmp_path / "renamed")
    result = cli("evaluate", renamed, "--model", model.directory, "--json")
    assert result.rows[0]["trained_on"] == model.manifest.training.images
    assert "overlaps" in result.stderr


def test_impossible_requests_are_explained(model, products):
    with pytest.raises(DataError, match="share no class"):
        lookalike.evaluate(products / "unseen", model, against=products / "known")
    with pytest.raises(SettingError, match="number of classes, 8"):
        lookalike.evaluate(products / "unseen", model, one_shot=20)


def test_the_report_is_self_contained_and_escapes_text(model, products, tmp_path):
    data = shutil.copytree(products / "unseen", tmp_path / "data")
    for directory in list(data.iterdir()):
        directory.rename(data / f'"><script>{directory.name}')
    evaluation = lookalike.evaluate(data, model)
    lookalike.write_report(evaluation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert page.count('alt="Plot: ') == 7
    trials = evaluation.evidence.trials
    min_impostor_distance = trials.distances[~trials.pairs.same].min()
    assert re.search(r"distance (\d\.\d+)", page)[1] == f"{min_impostor_distance:.3f}"
