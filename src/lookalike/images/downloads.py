"""Downloading the images that a table names. Its URLs are someone else's text."""

import ipaddress
import re
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Self

import httpx2
from pydantic import BaseModel

from lookalike.core.exceptions import ImageError
from lookalike.images.sources import Upload, Url

MAX_DOWNLOAD_BYTES = 50 * 10**6
WORKER_COUNT, MAX_CONNECTIONS_PER_HOST, PREFETCH_COUNT = 32, 16, 96
TIMEOUT_SECONDS, MAX_DOWNLOAD_SECONDS = 15, 120  # for each read, and for a whole file
RETRY_DELAYS, MAX_RETRY_AFTER_SECONDS = (0.5, 2), 60
RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
MAX_REDIRECT_COUNT = 5
MAX_CONSECUTIVE_FAILURES = 48  # A host is then taken to be down, and is not asked again.
MAX_FRESH_SECONDS = 7 * 24 * 3600
NAT64_NETWORK = ipaddress.ip_network("64:ff9b::/96")


class Validators(BaseModel, frozen=True):
    """What makes the next request conditional, or needless. The names are stored keys."""

    etag: str | None = None
    modified: str | None = None
    fresh_until: int = 0


@dataclass(frozen=True)
class Download:
    content: Upload | None  # None if it has not changed
    validators: Validators


class DownloadError(ImageError):
    """An image cannot be downloaded."""


class _TransientError(Exception):
    def __init__(self, problem: str, retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


@dataclass
class _Host:
    # Connections are pooled by address, so each name has its own client for its own certificate.
    client: httpx2.Client
    slots: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(MAX_CONNECTIONS_PER_HOST)
    )
    addresses: list[str] = field(default_factory=list)
    failure_count: int = 0
    paused_until: float = 0


def is_public_address(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        is_translated = address in NAT64_NETWORK or int(address) < 2**32
        embedded = ipaddress.IPv4Address(int(address) % 2**32) if is_translated else None
        address = address.ipv4_mapped or address.sixtofour or embedded or address
    return address.is_global and not address.is_multicast


class Downloader:
    """Use it as a context manager.

    Args:
        allow_private: Also connect to loopback, link-local and private addresses.
    """

    def __init__(self, allow_private: bool = False) -> None:
        self._allow_private, self._tls = allow_private, ssl.create_default_context()
        self._hosts, self._lock = dict[tuple[str, int | None], _Host](), threading.Lock()
        self._pool, self._closed = ThreadPoolExecutor(WORKER_COUNT), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
        for host in self._hosts.values():
            host.client.close()

    def stream(self, requests: Iterable[tuple[Url, Validators]]) -> Iterator[Download | ImageError]:
        """Yield the outcomes in order, while the next ones are downloaded."""
        pending = deque[Future[Download | ImageError]]()
        for request in requests:
            pending.append(self._pool.submit(self._download_with_retries, *request))
            if len(pending) > PREFETCH_COUNT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _download_with_retries(self, url: Url, validators: Validators) -> Download | ImageError:
        if validators.fresh_until > time.time():
            return Download(None, validators)
        try:
            for delay in RETRY_DELAYS:
                try:
                    return self._follow_redirects(url, validators)
                except _TransientError as error:
                    self._closed.wait(delay if error.retry_after is None else error.retry_after)
            return self._follow_redirects(url, validators)
        except (_TransientError, ValueError, httpx2.InvalidURL, httpx2.HTTPError) as error:
            return DownloadError(f"{url.without_credentials} cannot be downloaded: {error}.")

    def _follow_redirects(self, url: Url, validators: Validators) -> Download:
        target: httpx2.URL | Download = httpx2.URL(url.text)
        for _ in range(MAX_REDIRECT_COUNT + 1):
            assert isinstance(target, httpx2.URL)
            if isinstance(target := self._request(target, url, validators), Download):
                return target
        raise ValueError("it redirects too often")

    def _request(
        self, target: httpx2.URL, url: Url, validators: Validators
    ) -> httpx2.URL | Download:
        """Return the image, or where it has moved."""
        if target.scheme not in ("http", "https") or not target.host:
            raise ValueError("it is not an http or https address")
        if target.userinfo:
            raise ValueError("a password in a URL would be shown in search results")
        host = self._get_host(target)
        with host.slots:
            self._closed.wait(host.paused_until - time.monotonic())
            if host.failure_count >= MAX_CONSECUTIVE_FAILURES or self._closed.is_set():
                raise ValueError(f"{target.host} has stopped answering")
            try:
                outcome = self._send(host, target, url, validators)
            except (_TransientError, httpx2.TransportError, OSError) as error:
                retry_after = getattr(error, "retry_after", None)
                host.failure_count += 1
                host.paused_until = max(host.paused_until, time.monotonic() + (retry_after or 0))
                host.addresses = host.addresses[1:]  # The next attempt tries another.
                raise _TransientError(str(error) or type(error).__name__, retry_after) from None
        host.failure_count = 0
        return outcome

    def _send(
        self, host: _Host, target: httpx2.URL, url: Url, validators: Validators
    ) -> httpx2.URL | Download:
        name = target.raw_host.decode()
        addresses = host.addresses = host.addresses or self._resolve(name)
        conditions = {"If-None-Match": validators.etag, "If-Modified-Since": validators.modified}
        headers = {key: value for key, value in conditions.items() if value and value.isascii()}
        # The connection goes to the address that was checked, whatever the name means by then.
        with host.client.stream(
            "GET",
            target.copy_with(host=addresses[0]),
            headers=headers | {"Host": target.netloc.decode()},
            extensions={"sni_hostname": name},
        ) as response:
            status = response.status_code
            if response.has_redirect_location:
                return target.join(response.headers["location"])
            if status in RETRIED_STATUSES:
                raise _TransientError(f"HTTP {status}", _parse_retry_after(response.headers))
            if status == 304 and headers:
                response.read()
                return Download(None, _read_validators(response.headers, validators))
            if status != 200:
                raise ValueError(f"HTTP {status}")
            content = Upload(self._read_body(response), url.text)
            return Download(content, _read_validators(response.headers, Validators()))

    def _read_body(self, response: httpx2.Response) -> bytes:
        deadline, content = time.monotonic() + MAX_DOWNLOAD_SECONDS, bytearray()
        declared_size = int(response.headers.get("content-length", 0))
        for chunk in response.iter_bytes():
            content += chunk
            if max(len(content), declared_size) > MAX_DOWNLOAD_BYTES:
                raise ValueError(f"it is over {MAX_DOWNLOAD_BYTES // 10**6} MB")
            if time.monotonic() > deadline or self._closed.is_set():
                raise ValueError(f"it takes over {MAX_DOWNLOAD_SECONDS} seconds")
        return bytes(content)

    def _resolve(self, name: str) -> list[str]:
        records = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        addresses = [str(record[4][0]) for record in sorted(records, key=lambda r: r[0])]
        if not (self._allow_private or all(map(is_public_address, addresses))):
            raise ValueError(
                f"{name} is on a private network. If that is your own, set `allow_private`"
            )
        return addresses

    def _get_host(self, target: httpx2.URL) -> _Host:
        with self._lock:
            if (key := (target.host, target.port)) not in self._hosts:
                headers = {"User-Agent": "lookalike", "Accept-Encoding": "identity"}
                client = httpx2.Client(
                    headers=headers, timeout=TIMEOUT_SECONDS, verify=self._tls, trust_env=False
                )
                self._hosts[key] = _Host(client)
            return self._hosts[key]


def _parse_retry_after(headers: httpx2.Headers) -> float | None:
    text, seconds = headers.get("retry-after", ""), None
    with suppress(ValueError):
        seconds = (
            int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        )
    if seconds is not None and seconds > MAX_RETRY_AFTER_SECONDS:
        raise ValueError(f"the server asks for a pause of {seconds:.0f} seconds")
    return seconds


def _read_validators(headers: httpx2.Headers, previous: Validators) -> Validators:
    control = headers.get("cache-control", "").lower()
    max_age = None if "no-" in control else re.search(r"\bmax-age=(\d{1,10})", control)
    return Validators(
        etag=headers.get("etag", previous.etag),
        modified=headers.get("last-modified", previous.modified),
        fresh_until=int(time.time()) + min(int(max_age[1]), MAX_FRESH_SECONDS) if max_age else 0,
    )
