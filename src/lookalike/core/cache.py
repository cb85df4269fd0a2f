"""The directory for files that can be derived again."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    return Path(os.environ.get("LOOKALIKE_CACHE") or platformdirs.user_cache_dir("lookalike"))
