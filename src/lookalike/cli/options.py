"""The options and arguments that commands share. Each is named as the library's parameter."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lookalike.core.exceptions import SettingError

Data = Annotated[
    Path,
    Argument(help="A directory with one subdirectory a class, a table, a pair list, IDX or .npz."),
]
GalleryPath = Annotated[Path, Argument(metavar="GALLERY", help="The gallery's file.")]
ModelName = Annotated[
    str,
    Option(
        "--model",
        help="A model directory, a built-in name, or owner/name[@revision] on Hugging Face.",
    ),
]
GalleryModel = Annotated[
    str | None, Option("--model", help="By default the gallery's own; for a new one, 'siglip2'.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
SameLabel = Annotated[
    int | None, Option(help="In a pair list with a bare 0/1 label: the value that means same.")
]
Against = Annotated[Path | None, Option(help="Known images to compare DATA with.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Embed on this Ray cluster, or 'local'.")
]
SubjectName = Annotated[
    str | None, Option("--subject", help="What to crop to: photo, face or ink.")
]
Seed = Annotated[int, Option(min=0, help="The same seed repeats a run.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=HEADING",
        help="A table's column for label, image, title, price or status.",
    ),
]
AllowPrivate = Annotated[
    bool, Option("--allow-private", help="Let a table's URLs reach this machine and its network.")
]
Reports = Annotated[list[Path] | None, Option("--report", help="An .html or .csv file to write.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Only items that pass, such as colour=red or 'price<=5'."),
]


def parse_key_values(texts: list[str] | None, parameter: str) -> dict[str, str]:
    """Parse `KEY=VALUE` texts."""
    values = {}
    for text in texts or []:
        key, separator, value = text.partition("=")
        if not (separator and key.strip()):
            raise SettingError(
                f"`{parameter}` '{text}' is not KEY=VALUE. Write it like label=SKU or colour=red."
            )
        values[key.strip()] = value.strip()
    return values
