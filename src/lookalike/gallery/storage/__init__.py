"""All of a gallery's SQL: connections, migrations and the repository."""

from lookalike.gallery.storage.records import Settings, StoredItem
from lookalike.gallery.storage.repository import Repository

__all__ = ["Repository", "Settings", "StoredItem"]
