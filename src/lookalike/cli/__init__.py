"""The `lookalike` command: parse, call one library function, print."""

from lookalike.cli.app import main

__all__ = ["main"]
