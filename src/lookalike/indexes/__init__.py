"""Nearest-neighbour search over vectors with integer ids."""

from lookalike.indexes.exact import ExactIndex
from lookalike.indexes.ivf import IvfIndex
from lookalike.indexes.protocol import VectorIndex

__all__ = ["ExactIndex", "IvfIndex", "VectorIndex"]
