"""Steps that the tests of the page share."""

import base64

import pytest
from playwright.sync_api import expect

CHOOSE_FILES_SCRIPT = """(input, files) => {
    const createFile = ([path, content]) => Object.defineProperty(
        new File([Uint8Array.fromBase64(content)], path), "webkitRelativePath", { value: path },
    );
    Object.defineProperty(input, "files", { value: files.map(createFile), configurable: true });
    input.dispatchEvent(new Event("change"));
    delete input.files;
}"""


def choose_files(page, picker_id, files):
    page.set_input_files(f"#{picker_id} input[accept]", files)


def choose_directory(page, picker_id, directory):
    picker_input = page.locator(f"#{picker_id} input[webkitdirectory]")
    if page.context.browser.browser_type.name == "chromium":
        picker_input.set_input_files(directory)
        return
    files = [  # WebDriver cannot choose a directory.
        [
            path.relative_to(directory.parent).as_posix(),
            base64.b64encode(path.read_bytes()).decode(),
        ]
        for path in directory.rglob("*")
        if path.is_file()
    ]
    picker_input.evaluate(CHOOSE_FILES_SCRIPT, files)


def make_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def download_file(page, button_name):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Playwright reports no downloads in a stock Firefox.")
    with page.expect_download() as download:
        get_button(page, button_name).click()
    return download.value.suggested_filename, download.value.path()


def record_requests(page, method, path):
    urls = []
    page.on(
        "request",
        lambda call: call.method == method and f"{path}?" in call.url and urls.append(call.url),
    )
    return urls
