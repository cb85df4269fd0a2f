"""The HTTP API and its page: parse, call one library function, reply."""

from lookalike.server.app import create_app
from lookalike.server.runner import serve

__all__ = ["create_app", "serve"]
