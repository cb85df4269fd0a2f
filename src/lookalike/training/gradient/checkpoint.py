"""The file from which an interrupted run resumes."""

import pickle
from pathlib import Path
from typing import Any

import torch

from lookalike.core.exceptions import SettingError
from lookalike.core.files import write_atomically

CHECKPOINT_VERSION = 1


class Checkpoint:
    """It is stored beside the model's directory, which is written atomically."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def save(self, run_config: dict[str, Any], state: dict[str, Any]) -> None:
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            torch.save({"version": CHECKPOINT_VERSION, "run": run_config, "state": state}, file)

    def load(self, run_config: dict[str, Any]) -> dict[str, Any]:
        """Return the saved state, if it is of a run with the same data and settings."""
        try:
            saved = torch.load(self.path, "cpu", weights_only=True)
            if saved["version"] != CHECKPOINT_VERSION:
                raise ValueError
        except RuntimeError, OSError, EOFError, ValueError, KeyError, pickle.UnpicklingError:
            raise SettingError(f"{self.path} cannot be read. Remove it to start again.") from None
        if changed_keys := [key for key in run_config if run_config[key] != saved["run"].get(key)]:
            raise SettingError(
                f"The stopped run differs in: {', '.join(changed_keys)}. Repeat it with "
                "`resume`, or start again with `overwrite`."
            )
        return saved["state"]
