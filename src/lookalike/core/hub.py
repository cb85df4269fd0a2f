"""Downloads from Hugging Face."""

import hashlib
import logging
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from lookalike.core.cache import get_cache_directory
from lookalike.core.exceptions import ModelError

log = logging.getLogger(__name__)

MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # The HTTP client overflows on a longer one.

_download_lock = threading.Lock()


def find_cached_file(repository: str, filename: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, filename, revision=revision)
    return Path(path) if isinstance(path, str) else None


def list_cached_revisions(repository: str) -> list[str]:
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    return sorted(path.name for path in snapshots.glob("*"))


def download_file(
    repository: str, filename: str, remedy: str, revision: str | None = None, refresh: bool = False
) -> Path:
    """Return the file's path in the hub's cache.

    Args:
        repository: `owner/name`.
        filename: The file in the repository.
        remedy: A sentence for the error message.
        revision: A commit, branch or tag; the main branch by default.
        refresh: Ask the hub for the revision's latest commit even if the file is cached. The
            cached file is still used when the hub is unreachable.
    """
    from huggingface_hub import constants, hf_hub_download

    if not refresh and (path := find_cached_file(repository, filename, revision)):
        return path
    # The client's settings are global, so the host program's values are restored.
    with _download_lock:
        host_settings = constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT
        constants.HF_HUB_DISABLE_TELEMETRY = True
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
        try:
            headers = {"user-agent": "lookalike"}  # The default one lists installed versions.
            return Path(hf_hub_download(repository, filename, revision=revision, headers=headers))
        except Exception as error:  # Its HTTP client's errors share no base class with its own.
            raise ModelError(
                f"Cannot download {filename} of {repository} from huggingface.co "
                f"({type(error).__name__}). {remedy}"
            ) from error
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT = host_settings


@dataclass(frozen=True)
class HubFile:
    """A publisher's file, pinned by its SHA-256."""

    repository: str
    revision: str
    filename: str
    sha256: str
    size_bytes: int
    is_face_model: bool = False  # These are looked up in LOOKALIKE_FACE_MODELS first.

    def find_local_copy(self) -> Path | None:
        path = _get_face_model_directory() / self.filename
        if self.is_face_model and path.is_file():
            return path
        return find_cached_file(self.repository, self.filename, self.revision)

    def fetch(self) -> Path:
        """Return the path of the verified file, downloading it if necessary."""
        remedy = self._format_remedy()
        if (path := self.find_local_copy()) is None:
            megabytes = max(self.size_bytes / 1e6, 1)
            name = f"{self.filename} of {self.repository}"
            log.info("Downloading %s (%.0f MB). This happens once.", name, megabytes)
            path = download_file(self.repository, self.filename, remedy, self.revision)
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise ModelError(f"{path.resolve()} fails its SHA-256 check. Delete it. {remedy}")
        return path

    def _format_remedy(self) -> str:
        if self.is_face_model:
            return (
                f"Fetch https://huggingface.co/{self.repository}/resolve/{self.revision}/"
                f"{self.filename} and put it in {_get_face_model_directory()}, or in a directory "
                "that LOOKALIKE_FACE_MODELS names."
            )
        return (
            f"Connect once, or run 'hf download {self.repository} {self.filename}' elsewhere and "
            "copy its HF_HOME here."
        )


def _get_face_model_directory() -> Path:
    return Path(os.environ.get("LOOKALIKE_FACE_MODELS") or get_cache_directory() / "face-models")
