import csv
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from support.browser import (
    choose_directory,
    choose_files,
    download_file,
    get_button,
    make_file,
    open_view,
    record_requests,
)
from support.packaging import draw_photo, draw_print

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def case_files(tmp_path_factory):
    """The artwork of two products, with a genuine photo of one and an altered one of the other."""
    root = tmp_path_factory.mktemp("case")
    for seed, product in enumerate(("tea", "soap")):
        (root / "artwork" / product).mkdir(parents=True)
        Image.fromarray(draw_print(seed)).save(root / "artwork" / product / "front.png")
    altered = Image.fromarray(draw_print(1))
    ImageDraw.Draw(altered).circle((120, 160), 30, "blue", "black", 5)
    (root / "suspects").mkdir()
    draw_photo(draw_print(0)).save(root / "suspects/a-genuine.png")
    draw_photo(np.asarray(altered)).save(root / "suspects/b-altered.png")
    (root / "suspects/broken.jpg").write_bytes(b"no")
    return root


@pytest.fixture
def checked_page(page, case_files):
    open_view(page, "Check")
    urls = record_requests(page, "POST", "/case")
    page.get_by_label("Case name").fill("Market stall 7")
    page.get_by_label("Seller", exact=True).fill("=<b>cheap</b>")
    choose_directory(page, "references", case_files / "artwork")
    choose_directory(page, "suspects", case_files / "suspects")
    get_button(page, "Check the suspects").dblclick()
    expect(page.locator(".ranking")).to_be_in_viewport()
    assert len(urls) == 1
    return page


def test_a_case_is_ranked_and_survives_a_reload(checked_page):
    page = checked_page
    page.get_by_label("Notes of this photo").fill("The seal is wrong.")
    page.reload()
    expect(page.locator(".ranking li")).to_contain_text(["soap", "tea"])
    expect(page.locator(".notice.suspect")).to_contain_text("Next: Look at the marked regions")
    expect(page.get_by_label("Notes of this photo")).to_have_value("The seal is wrong.")
    get_button(page, "Region 1").click()
    assert page.locator(".viewport").evaluate("(view) => view.scrollWidth > view.clientWidth")
    get_button(page, "Blink").click()
    expect(page.locator(".upper")).to_have_css("opacity", "0")


def test_the_reports_hold_the_details_that_were_typed_after_the_check(checked_page):
    checked_page.get_by_label("Listing of this photo").fill("item 4711")
    name, path = download_file(checked_page, "Download the report")
    assert re.fullmatch(r"Market-stall-7-\d{4}-\d\d-\d\d\.html", name)
    assert all(text in path.read_text() for text in ("item 4711", "=&lt;b&gt;cheap"))
    text = download_file(checked_page, "Download as CSV")[1].read_text(encoding="utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["Listing"] for row in rows] == ["item 4711", ""]
    assert {row["Seller"] for row in rows} == {"'=<b>cheap</b>"}
    assert "broken.jpg" in rows[0]["skipped"]
    assert "artwork/tea/front.png" in rows[0]["references"]
    assert rows[0]["checked_at"].endswith("UTC")


def test_changed_references_discard_the_verdicts(checked_page):
    get_button(checked_page, "Remove artwork/soap/front.png").click()
    expect(checked_page.get_by_text("The photos have changed")).to_be_visible()
    checked_page.reload()
    expect(checked_page.locator("#references .files li")).to_have_count(1)
    expect(get_button(checked_page, "Download the report")).to_have_count(0)


def test_a_case_is_saved_deleted_and_opened_again(checked_page):
    page = checked_page
    path = download_file(page, "Save to a file")[1]
    get_button(page, "Delete").click()
    get_button(page, "Delete the case").click()
    expect(page.locator("[data-view=check] .files li")).to_have_count(0)
    page.set_input_files("#case-file", make_file("other.json", b"{}"))
    expect(page.locator("#toast")).to_contain_text("other.json is not a whole Lookalike case")
    page.set_input_files("#case-file", path)
    expect(page.get_by_label("Case name")).to_have_value("Market stall 7")
    expect(page.get_by_label("Product of artwork/tea/front.png")).to_have_value("tea")
    get_button(page, "Check the suspects").click()
    expect(page.locator(".ranking li")).to_have_count(2)


def test_more_suspects_than_one_request_holds(page, case_files):
    open_view(page, "Check")
    Image.new("RGB", (40, 40)).save(blank := io.BytesIO(), "PNG")
    choose_files(page, "references", case_files / "artwork/tea/front.png")
    choose_files(page, "suspects", [make_file(f"{n}.png", blank.getvalue()) for n in range(66)])
    get_button(page, "Check the suspects").click()
    expect(page.get_by_text("66 no product")).to_be_visible()
