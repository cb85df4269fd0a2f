"""Validating output paths, and writing files and directories atomically."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lookalike.core.exceptions import SettingError

type StrPath = str | os.PathLike[str]

REPORT_SUFFIXES = (".html", ".htm", ".csv")
TEMPORARY_PREFIX = ".lookalike-partial-"
ABANDONED_AFTER_SECONDS = 24 * 3600  # The writer of an older temporary file was killed.


def validate_output_file(
    target: StrPath, suffixes: tuple[str, ...] = (), input_paths: Iterable[StrPath] = ()
) -> None:
    """Refuse, before any long work, a file that cannot or must not be written.

    Args:
        target: The file to write.
        suffixes: The permitted file extensions, in lower case; any, if empty.
        input_paths: Files that Lookalike reads. They are iterated only if `target` exists.
    """
    path = Path(target)
    if suffixes and path.suffix.lower() not in suffixes:
        raise SettingError(f"Cannot write {target}. End its name in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise SettingError(f"{target} is a directory. Give the name of a file to write.")
    validate_parent_directory(target)
    if path.exists() and any(is_same_file(path, source) for source in input_paths):
        raise SettingError(f"Cannot write {target}: it is also an input. Choose another name.")


def is_same_file(first: StrPath, second: StrPath) -> bool:
    """Compare by inode, so that links and case-insensitive names are recognised."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return False


def validate_parent_directory(target: StrPath) -> None:
    parent = next(directory for directory in Path(target).absolute().parents if directory.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise SettingError(f"Cannot write {target}: {parent} is not a writable directory.")


@contextmanager
def write_atomically(target: StrPath) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` on success."""
    path = Path(target).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}{path.suffix}")
    try:
        yield temporary_path
        for file in temporary_path.iterdir() if temporary_path.is_dir() else [temporary_path]:
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        if temporary_path.is_dir() and path.is_dir():
            # A directory cannot be renamed over a non-empty one.
            previous = path.rename(temporary_path.with_name(f"{temporary_path.name}-old"))
            temporary_path.rename(path)
            shutil.rmtree(previous)
        else:
            temporary_path.replace(path)
    except (OSError, RuntimeError) as error:
        cause = error.__context__ if isinstance(error, RuntimeError) else error  # torch wraps it.
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = "There is no space for it. Free some, and run the command again"
            raise OSError(cause.errno, message, os.fspath(target)) from error
        raise
    finally:
        _delete_path(temporary_path)
    for leftover in path.parent.glob(f"{TEMPORARY_PREFIX}*"):
        with suppress(OSError):
            if leftover.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                _delete_path(leftover)


def write_file(target: StrPath, content: str | bytes) -> None:
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def escape_surrogates(text: str) -> str:
    """Make a file name that is not valid UTF-8 encodable."""
    return text.encode(errors="backslashreplace").decode()


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
