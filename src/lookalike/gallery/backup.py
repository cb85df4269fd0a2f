"""Copying a gallery without replacing anything that it needs."""

from collections.abc import Iterable
from pathlib import Path

from lookalike.core.exceptions import GalleryError, SettingError
from lookalike.core.files import StrPath, validate_output_file
from lookalike.gallery.storage import Repository
from lookalike.gallery.storage.connection import get_log_paths


def back_up_gallery(
    repository: Repository, out: StrPath, overwrite: bool, input_paths: Iterable[StrPath]
) -> None:
    path = Path(out).resolve()
    validate_output_file(path, input_paths=input_paths)
    if path in get_log_paths(repository.path):
        raise SettingError(f"{out} is a working file of the gallery. Choose another `out`.")
    if path.exists():
        if not overwrite:
            raise SettingError(f"{out} exists. Choose another `out`, or set `overwrite`.")
        Repository(path).close()  # It raises an error for any other kind of file.
        if get_log_paths(path)[0].exists():
            raise GalleryError(f"{out} is open in another process. Choose another `out`.")
    repository.back_up(path)
