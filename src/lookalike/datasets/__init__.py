"""Directories, tables, arrays and pair lists to one `Dataset`, and splits of it."""

from lookalike.datasets.catalogues import Catalogue, Listing
from lookalike.datasets.dataset import Dataset
from lookalike.datasets.pair_lists import sample_pairs, write_pairs
from lookalike.datasets.sources import DataSource, load_dataset
from lookalike.datasets.splits import Split, split_holdout
from lookalike.datasets.tables import read_unlabelled_pairs

__all__ = [
    "Catalogue",
    "DataSource",
    "Dataset",
    "Listing",
    "Split",
    "load_dataset",
    "read_unlabelled_pairs",
    "sample_pairs",
    "split_holdout",
    "write_pairs",
]
