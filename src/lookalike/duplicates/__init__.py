"""Finding copies and edited versions of one picture, in files, galleries and data sets."""

from lookalike.duplicates.files import Duplicate, DuplicateGroup, find_duplicates
from lookalike.duplicates.grouping import IndexGroup, find_index_groups
from lookalike.duplicates.verification import DuplicateKind

__all__ = [
    "Duplicate",
    "DuplicateGroup",
    "DuplicateKind",
    "IndexGroup",
    "find_duplicates",
    "find_index_groups",
]
