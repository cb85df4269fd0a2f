"""Lookalike learns what "the same" means from your own images, with a Siamese network."""

import importlib as _importlib
import typing as _typing

from lookalike.core.exceptions import LookalikeError

# Editors and type checkers read these imports. At run time each happens on first use.
if _typing.TYPE_CHECKING:
    from lookalike.auditing import Problem, audit
    from lookalike.authenticity import Case, Check, check
    from lookalike.datasets import write_pairs
    from lookalike.distributed import EmbeddingOutput, write_embeddings
    from lookalike.duplicates import Duplicate, DuplicateGroup, find_duplicates
    from lookalike.evaluation import (
        Evaluation,
        ModelEvaluation,
        calibrate,
        evaluate,
        evaluate_models,
    )
    from lookalike.gallery import (
        Changes,
        Gallery,
        Hit,
        Item,
        Neighbor,
        Product,
        QueryRates,
        Removal,
        Search,
    )
    from lookalike.models import Comparison, Embeddings, Model, load
    from lookalike.models.builtin import ModelListing, fetch_models, list_models
    from lookalike.models.exporting import export_onnx
    from lookalike.models.importing import import_onnx
    from lookalike.reports.case import write_case
    from lookalike.reports.duplicates import write_duplicates
    from lookalike.reports.evaluation import write_report
    from lookalike.reports.heatmaps import plot_comparison
    from lookalike.reports.search import plot_searches
    from lookalike.server import serve
    from lookalike.training import train

_NAMES_BY_MODULE = {
    "auditing": ("Problem", "audit"),
    "authenticity": ("Case", "Check", "check"),
    "datasets": ("write_pairs",),
    "distributed": ("EmbeddingOutput", "write_embeddings"),
    "duplicates": ("Duplicate", "DuplicateGroup", "find_duplicates"),
    "reports.duplicates": ("write_duplicates",),
    "evaluation": ("Evaluation", "ModelEvaluation", "calibrate", "evaluate", "evaluate_models"),
    "gallery": (
        "Changes",
        "Gallery",
        "Hit",
        "Item",
        "Neighbor",
        "Product",
        "QueryRates",
        "Removal",
        "Search",
    ),
    "models": ("Comparison", "Embeddings", "Model", "load"),
    "models.builtin": ("ModelListing", "fetch_models", "list_models"),
    "models.exporting": ("export_onnx",),
    "models.importing": ("import_onnx",),
    "reports.case": ("write_case",),
    "reports.evaluation": ("write_report",),
    "reports.heatmaps": ("plot_comparison",),
    "reports.search": ("plot_searches",),
    "server": ("serve",),
    "training": ("train",),
}

__all__ = [
    "Case",
    "Changes",
    "Check",
    "Comparison",
    "Duplicate",
    "DuplicateGroup",
    "EmbeddingOutput",
    "Embeddings",
    "Evaluation",
    "Gallery",
    "Hit",
    "Item",
    "LookalikeError",
    "Model",
    "ModelEvaluation",
    "ModelListing",
    "Neighbor",
    "Problem",
    "Product",
    "QueryRates",
    "Removal",
    "Search",
    "audit",
    "calibrate",
    "check",
    "evaluate",
    "evaluate_models",
    "export_onnx",
    "fetch_models",
    "find_duplicates",
    "import_onnx",
    "list_models",
    "load",
    "plot_comparison",
    "plot_searches",
    "serve",
    "train",
    "write_case",
    "write_duplicates",
    "write_embeddings",
    "write_pairs",
    "write_report",
]


def __getattr__(name: str) -> _typing.Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(_importlib.import_module(f"lookalike.{module}"), name)
    raise AttributeError(f"module 'lookalike' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
