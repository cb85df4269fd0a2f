"""`lookalike recipe`."""

from typing import Annotated

from typer import Argument


def print_recipe(
    recipe: Annotated[str | None, Argument(metavar="[NAME]", help="The recipe to print.")] = None,
) -> None:
    """List the recipes, or print one to copy and edit.

    Example: lookalike recipe triplet > mine.toml
    """
    from lookalike.training.recipe import list_built_in_recipes, read_recipe_text

    if recipe:
        print(read_recipe_text(recipe), end="")
    else:
        for name, text in list_built_in_recipes().items():
            print(f"{name:<13}{text.splitlines()[0].removeprefix('# ')}")
