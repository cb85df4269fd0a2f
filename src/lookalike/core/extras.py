"""Optional dependencies, grouped as in `pyproject.toml`."""

from importlib.util import find_spec
from typing import Literal

from lookalike.core.exceptions import SettingError

type Extra = Literal["train", "export", "ray", "postgres"]

EXTRA_MODULES: dict[Extra, tuple[str, ...]] = {
    "train": ("torch", "timm", "pytorch_metric_learning", "nncf"),
    "export": ("onnxruntime",),
    "ray": ("ray",),
    "postgres": ("psycopg", "pgvector"),
}


def has_extra(extra: Extra) -> bool:
    return all(find_spec(module) for module in EXTRA_MODULES[extra])


def format_install_hint(extra: Extra) -> str:
    return f"In Lookalike's source directory, run: pip install '.[{extra}]'"


def require_extra(extra: Extra, feature: str) -> None:
    """Raise an error that names the install command, unless `extra` is installed."""
    if not has_extra(extra):
        raise SettingError(f"{feature} needs lookalike[{extra}]. {format_install_hint(extra)}")
