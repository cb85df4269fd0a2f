"""What the user has removed, so that `sync` does not bring it back.

Only digests are stored, as a path or a label may be the name of a person who was erased.
"""

import hashlib

from lookalike.gallery.storage import StoredItem


def compute_file_digests(path: bytes, content_hash: bytes | None) -> list[bytes]:
    """Return the digests that exclude this content at this path, or any content there."""
    return [_compute_digest(b"file", path, part) for part in (content_hash or b"", b"")]


def compute_content_digests(content_hash: bytes, label: str | None) -> list[bytes]:
    """Return the digests that exclude a file at any path."""
    digests = [_compute_digest(b"content", content_hash)]
    return [*digests, compute_label_digest(label)] if label else digests


def compute_label_digest(label: str) -> bytes:
    return _compute_digest(b"label", label.encode())


def compute_item_digests(item: StoredItem) -> list[bytes]:
    """A box's hash is not its file's, so its whole path is excluded."""
    if item.path is None or item.hash is None:
        return []
    file_digest = compute_file_digests(item.path, None if item.box else item.hash)[0]
    return [file_digest, *compute_content_digests(item.hash, None)]


def _compute_digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:16]
