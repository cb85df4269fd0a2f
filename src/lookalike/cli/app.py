"""The command tree, and how the library's messages and errors reach the terminal."""

import io
import logging
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

from lookalike.cli import (
    audit,
    calibrate,
    check,
    compare,
    demo,
    duplicates,
    embed,
    evaluate,
    gallery,
    gallery_outputs,
    info,
    models,
    onnx,
    pairs,
    recipe,
    search,
    serve,
    train,
)
from lookalike.core.exceptions import LookalikeError

COMMANDS: dict[str, Any] = {
    "demo": demo.run_demo,
    "train": train.train_model,
    "compare": compare.compare_images,
    "search": search.search_gallery,
    "check": check.check_suspects,
    "duplicates": duplicates.find_duplicates,
    "serve": serve.run_server,
    "embed": embed.embed_images,
    "evaluate": evaluate.evaluate_model,
    "calibrate": calibrate.calibrate_model,
    "audit": audit.audit_dataset,
    "info": info.describe_model,
    "models": models.list_models,
    "pairs": pairs.write_pair_lists,
    "recipe": recipe.print_recipe,
    "export": onnx.export_model,
    "import": onnx.import_model,
}

app = typer.Typer(
    help="Learn what 'the same' means from your own images, then compare, search and check.",
    epilog="Example: lookalike train photos/ --out model/",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_name, command_function in COMMANDS.items():
    app.command(command_name)(command_function)
gallery.app.registered_commands += gallery_outputs.app.registered_commands
app.add_typer(gallery.app, name="gallery")


def translate_parameters(message: str, arguments: list[str]) -> str:
    """Replace each `parameter` in a library message by its flag in the invoked command."""
    if "`" not in message:
        return message
    command: Any = typer.main.get_command(app)
    for argument in arguments[:2]:
        command = getattr(command, "commands", {}).get(argument, command)
    flags = {parameter.name: parameter.opts[0] for parameter in command.params}
    if "settings" in flags:
        from lookalike.training.recipe import Recipe

        flags = {name: f"--set {name}" for name in Recipe.model_fields} | flags
    return re.sub(r"`(\w+)`", lambda match: flags.get(match[1], match[0]), message)


class _StderrHandler(logging.Handler):
    """Looks up standard error each time, as a progress bar swaps it to print above itself."""

    def __init__(self, arguments: list[str]) -> None:
        super().__init__()
        self._arguments = arguments

    def emit(self, record: logging.LogRecord) -> None:
        print(translate_parameters(record.getMessage(), self._arguments), file=sys.stderr)


@contextmanager
def _configure_process(arguments: list[str]) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # on large images and malformed tags
    log, handler = logging.getLogger("lookalike"), _StderrHandler(arguments)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    with ExitStack() as stack:
        stack.callback(log.removeHandler, handler)
        # Exiting by an exception closes galleries and deletes temporary files.
        is_main_thread = threading.current_thread() is threading.main_thread()
        for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)) if is_main_thread else ():
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, frame: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with _configure_process(arguments):
            app(arguments, prog_name="lookalike")
    except LookalikeError as error:
        print(f"Error: {translate_parameters(str(error), arguments)}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error.filename or 'A file'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(2)
