"""Starting the server."""

import ctypes
import ipaddress
import os
import platform
import signal
import socket
import threading
import webbrowser
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager

import uvicorn

from lookalike.core.exceptions import SettingError
from lookalike.core.files import StrPath
from lookalike.models import Model
from lookalike.server.app import create_app
from lookalike.server.galleries import DEFAULT_DIRECTORY

MIN_TOKEN_LENGTH = 16
M_ARENA_MAX = -8  # from glibc's malloc.h


def serve(
    model: StrPath | Model | None = None,
    galleries: Sequence[StrPath] = (),
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    open_browser: bool = False,
    directory: StrPath = DEFAULT_DIRECTORY,
    allow_private: bool = False,
    device: str = "auto",
) -> None:
    """Serve until interrupted, then finish the requests in flight.

    Args:
        model: A model, or what `load` takes; by default the first gallery's, or "general".
        galleries: The galleries to serve. A missing one is created.
        host: The address to listen on. Any but a loopback address needs `token`.
        port: The port; 0 takes a free one.
        token: What clients must send as a bearer token.
        open_browser: Open the page once the server listens.
        directory: Where the page and the API create galleries. Those in it are served too.
        allow_private: Let an uploaded export's URLs reach loopback and private addresses.
        device: As for `load`. Requests are small, so "auto" takes a GPU only for a large import.
    """
    if token is not None and not (
        len(token) >= MIN_TOKEN_LENGTH and token.isascii() and token.isprintable()
    ):
        raise SettingError(f"The token must be at least {MIN_TOKEN_LENGTH} plain characters.")
    if token is None and not _is_loopback(host):
        raise SettingError(
            f"`host` {host} lets other machines in, so it needs a token. Set LOOKALIKE_TOKEN or "
            "`token` to a long random text."
        )
    _limit_malloc_arenas()
    app = create_app(model, galleries, token, directory, allow_private, device)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another `port` or `host`."
        ) from None
    # Without this, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url_host = f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{listener.getsockname()[1]}/"
    print(f"Serving on {url} with API docs at /docs. Ctrl-C stops it.", flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, proxy_headers=False, ws="none"
    )
    with listener:
        _Server(config).run([listener])


class _Server(uvicorn.Server):
    """It also shuts down cleanly when its terminal is closed, unless it runs under nohup."""

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        hangup = getattr(signal, "SIGHUP", None)
        is_main_thread = threading.current_thread() is threading.main_thread()
        with super().capture_signals(), ExitStack() as stack:
            if hangup and is_main_thread and signal.getsignal(hangup) != signal.SIG_IGN:
                stack.callback(signal.signal, hangup, signal.signal(hangup, self.handle_exit))
            yield


def _limit_malloc_arenas() -> None:
    """glibc keeps freed memory in an arena for each thread, so a busy server would grow."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
