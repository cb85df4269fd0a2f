"""Galleries: known images in SQLite, and search among them."""

from lookalike.gallery.gallery import Gallery
from lookalike.gallery.removal import Removal
from lookalike.gallery.results import Changes, Hit, Item, PlannedChange, Product, QueryRates, Search
from lookalike.gallery.similar import Neighbor

__all__ = [
    "Changes",
    "Gallery",
    "Hit",
    "Item",
    "Neighbor",
    "PlannedChange",
    "Product",
    "QueryRates",
    "Removal",
    "Search",
]
