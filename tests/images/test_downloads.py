import pytest
from support.image_server import serve_images

from lookalike.images import Url, downloads
from lookalike.images.downloads import Downloader, Validators, is_public_address


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_DELAYS", (0.01, 0.01))
    with serve_images() as server:
        server.files["a"] = b"content"
        yield server


def download(*urls, validators=Validators(), allow_private=True):  # noqa: B008
    with Downloader(allow_private) as downloader:
        return list(downloader.stream((Url(url), validators) for url in urls))


def test_only_global_addresses_are_public():
    private = (
        "127.0.0.1 10.1.2.3 169.254.0.9 192.168.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1%lo"
    )
    private += " fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::7f00:1"
    assert [address for address in private.split() if is_public_address(address)] == []
    assert all(map(is_public_address, ("93.184.216.34", "2606:2800:220:1::1")))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_loopback_is_refused_by_default(server, host):
    (error,) = download(f"http://{host}:{server.server_port}/a", allow_private=False)
    assert "`allow_private`" in str(error)
    assert server.log == []


def test_a_redirect_is_checked_like_the_first_address(server, monkeypatch):
    monkeypatch.setattr(downloads, "is_public_address", "127.0.0.1".__eq__)
    with serve_images("127.0.0.2") as inner:
        server.scripted = {
            "out": [(302, {"Location": f"{inner.url}a"})],
            "in": [(301, {"Location": "/a"})],
        }
        refused, followed = download(f"{server.url}out", f"{server.url}in", allow_private=False)
        assert ("private network" in str(refused), inner.log) == (True, [])
        assert followed.content == b"content"


def test_other_schemes_and_passwords_are_refused(server):
    errors = download("ftp://127.0.0.1/a", f"{server.url.replace('//', '//me:secret@')}a")
    assert ["cannot be downloaded" in str(error) for error in errors] == [True, True]
    assert "secret" not in str(errors[1])
    assert server.log == []


def test_retries_honour_retry_after(server):
    server.scripted["a"] = [(503, {}), (429, {"Retry-After": "1"})]
    assert download(f"{server.url}a")[0].content == b"content"
    assert server.log[2][2] - server.log[1][2] >= 0.95
    server.scripted["a"] = [(429, {"Retry-After": "86400"})]
    assert "pause of 86400" in str(download(f"{server.url}a")[0])


def test_limits(server, monkeypatch):
    server.latency = 0.03
    assert {outcome.content for outcome in download(*[f"{server.url}a"] * 64)} == {b"content"}
    assert 1 < server.peak_count <= downloads.MAX_CONNECTIONS_PER_HOST
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 3)
    assert "is over" in str(download(f"{server.url}a")[0])
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.005)
    assert "timed out" in str(download(f"{server.url}a")[0])


def test_a_host_that_is_down_is_not_asked_for_every_url(server):
    server.scripted["a"] = [(500, {})] * 3000
    assert "stopped answering" in str(download(*[f"{server.url}a"] * 1000)[-1])
    assert len(server.log) < 100


def test_a_request_is_conditional_or_needless(server):
    (first,) = download(url := f"{server.url}a")
    server.headers["Cache-Control"] = "max-age=600"
    (second,) = download(url, validators=first.validators)
    (third,) = download(url, validators=second.validators)
    assert (second.content, third.content) == (None, None)
    assert [status for _, status, _ in server.log] == [200, 304]
