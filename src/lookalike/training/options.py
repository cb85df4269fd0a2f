"""The arguments of a training run that a strategy needs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.core.exceptions import SettingError
from lookalike.core.files import StrPath
from lookalike.models import Epoch

DURATION_PART = r"(\d+(?:\.\d+)?)\s*(h|min|m|s|$)\s*"
SECONDS_PER_UNIT = {"h": 3600, "min": 60, "m": 60, "s": 1, "": 1}


@dataclass(frozen=True)
class TrainingOptions:
    out: Path
    recipe: StrPath | None
    backbone: Any  # a name, a torch.nn.Module or None
    settings: dict[str, Any]
    deadline: float | None  # on the monotonic clock
    seed: int
    resume: bool
    overwrite: bool
    device: str
    # A user's own objects, which a recipe cannot hold
    loss: Any = None
    miner: Any = None
    optimizer: Callable[..., Any] | None = None
    on_epoch: Callable[[Epoch], None] | None = None

    @property
    def subject(self) -> str:
        return self.settings.get("subject", "photo")

    @property
    def checkpoint_path(self) -> Path:
        directory = self.out.resolve()
        return directory.with_name(f"{directory.name}.checkpoint")


def parse_duration(duration: str | float) -> float:
    """Return the seconds in a number, or in a text such as "1h 30m"."""
    text = str(duration).lower()
    parts = re.findall(DURATION_PART, text)
    seconds = sum(float(number) * SECONDS_PER_UNIT[unit] for number, unit in parts)
    if not re.fullmatch(f"(?:{DURATION_PART})+", text) or not seconds:
        raise SettingError(f"`time` '{duration}' is not a duration. Write it as 90s, 10m or 1h.")
    return seconds


def is_leader_process() -> bool:
    """Under torchrun, only the leader reports, and writes checkpoints and the model."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
