"""Shop exports and plain tables to products: a label, images and typed metadata."""

from lookalike.datasets.catalogues.products import Catalogue, Listing

__all__ = ["Catalogue", "Listing"]
