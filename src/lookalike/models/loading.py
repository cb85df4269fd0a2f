"""Opening a model by directory, by built-in name or from Hugging Face."""

import re
from pathlib import Path

from lookalike.core.files import StrPath
from lookalike.core.hub import download_file, find_cached_file, list_cached_revisions
from lookalike.models.builtin import prepare_builtin
from lookalike.models.manifest import MANIFEST_FILE, Manifest
from lookalike.models.model import Model
from lookalike.models.registry import is_built_in_embedder

HUB_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\S+))?")


def load(model: StrPath | Model = "general", device: str = "auto") -> Model:
    """Open a model.

    Args:
        model: A model directory, a built-in name, or a Hugging Face repository as `owner/name`
            (its latest commit) or `owner/name@revision`. A `Model` is returned unchanged.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
    """
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        if is_built_in_embedder(model):
            return Model(prepare_builtin(model), device, alias=model)
        # A mistyped local path is not sent to the hub, if at least its directory exists.
        if (name := HUB_NAME.fullmatch(model)) and not Path(name["owner"]).exists():
            return _load_from_hub(name["repository"], name["revision"], device)
    return Model(Path(model), device)


def load_by_alias(alias: str, fingerprint: str, device: str) -> Model:
    """Reopen a built-in or hub model. Of a repository's commits, prefer that with `fingerprint`."""
    if not (name := HUB_NAME.fullmatch(alias)):
        return load(alias, device)
    repository, revision = name["repository"], name["revision"]
    for commit in [] if revision else list_cached_revisions(repository):
        path = find_cached_file(repository, MANIFEST_FILE, commit)
        if path and Manifest.parse(path).fingerprint == fingerprint:
            revision = commit
    return _load_from_hub(repository, revision, device)


def _load_from_hub(repository: str, revision: str | None, device: str) -> Model:
    remedy = "No directory has that name either. Check `model`, and the connection."
    manifest_path = download_file(repository, MANIFEST_FILE, remedy, revision, refresh=True)
    commit = manifest_path.parent.name
    for filename in Manifest.parse(manifest_path).files:
        download_file(repository, filename, remedy, commit)
    return Model(manifest_path.parent, device, alias=f"{repository}@{commit}")
