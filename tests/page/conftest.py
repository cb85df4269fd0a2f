import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.helpers import run_server

import lookalike

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
CHROMIUM_FLAGS = [
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--disable-quic",
]
FIREFOX_PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}
PHONE_WIDTH = 390

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """LOOKALIKE_BROWSER=firefox selects Firefox."""
    name = os.environ.get("LOOKALIKE_BROWSER", "chromium")
    if not (path := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
        is_required = os.environ.get("LOOKALIKE_REQUIRE_BROWSER")
        (pytest.fail if is_required else pytest.skip)(f"{name} is not on PATH")
    with sync_playwright() as playwright:
        if name == "chromium":
            yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        else:
            yield playwright.firefox.launch(
                executable_path=path, channel="moz-firefox", firefox_user_prefs=FIREFOX_PREFERENCES
            )


@pytest.fixture(scope="module")
def base_url(model, products, tmp_path_factory):
    directory = tmp_path_factory.mktemp("galleries")
    with lookalike.Gallery(directory / "shop.gallery", model) as gallery:
        for price, product in enumerate(sorted((products / "unseen").iterdir())):
            gallery.add(product, label=product.name, metadata={"price": price})
    options = "--gallery", gallery.path, "--model", model.directory, "--directory", directory
    with run_server(*options, "--allow-private") as (base_url, _):
        yield base_url


@pytest.fixture
def page(browser, base_url):
    """At a phone's width. Teardown asserts no overflow, page error or cross-origin request."""
    page, errors = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 740}), []
    own_prefixes = "http://127.0.0.1:", "blob:", "data:"
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda call: call.url.startswith(own_prefixes) or errors.append(call))
    page.goto(base_url)
    expect(page.get_by_text("The best matches appear here.")).to_be_visible()
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
    assert errors == []
    page.close()


@pytest.fixture
def photo(products):
    return products / "unseen/product-23/00.jpg"
