"""`lookalike train`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import lookalike
from lookalike.cli.info import print_saved_model
from lookalike.cli.options import (
    Data,
    Device,
    Json,
    Overwrite,
    SameLabel,
    Seed,
    SubjectName,
)
from lookalike.cli.output import print_note
from lookalike.core.exceptions import SettingError


def train_model(
    data: Data,
    out: Annotated[Path, Option(help="The model directory to make.")],
    subject: SubjectName = None,
    recipe: Annotated[
        str | None, Option(help="A name from 'lookalike recipe', or a TOML file.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(help="general, imagenet or siglip2; a timm name; or cnn-plain or cnn-deep."),
    ] = None,
    loss: Annotated[
        str | None, Option(help="Such as contrastive, triplet, bce or arcface.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting.")
    ] = None,
    time: Annotated[str | None, Option(help="A budget, such as 90s or 10m.")] = None,
    false_accept: Annotated[
        float, Option(help="The share of different pairs that may be called same.")
    ] = 0.01,
    seed: Seed = 0,
    resume: Annotated[bool, Option("--resume", help="Continue a stopped run.")] = False,
    overwrite: Overwrite = False,
    same_label: SameLabel = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Train and calibrate a model.

    Example: lookalike train photos/ --out model/
    """
    from lookalike.training.options import is_leader_process

    overrides = dict(map(_parse_setting, settings or []))
    named_settings = {"subject": subject, "loss": loss, "backbone": backbone}
    overrides |= {key: value for key, value in named_settings.items() if value}
    try:
        lookalike.train(
            data,
            out,
            recipe=recipe,
            time=time,
            false_accept=false_accept,
            seed=seed,
            resume=resume,
            overwrite=overwrite,
            same_label=same_label,
            device=device,
            **overrides,
        )
    except KeyboardInterrupt:
        print_note("Stopped. Repeat the command with --resume to continue.")
        raise
    if is_leader_process():
        print_saved_model(out, as_json)


def _parse_setting(text: str) -> tuple[str, Any]:
    from lookalike.training.recipe import Recipe, describe_unknown_setting

    key, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise SettingError(f"--set {text} has no value. Write it like --set epochs=20.")
    if key not in Recipe.model_fields:
        raise SettingError(describe_unknown_setting(key))
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
