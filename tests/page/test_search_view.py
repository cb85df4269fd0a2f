import base64
import io

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import choose_files, get_button, make_file, open_view
from support.helpers import run_server

pytestmark = pytest.mark.slow

DISPATCH_FILE_SCRIPT = """(target, [eventType, content]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.fromBase64(content)], "a.jpg"));
    const field = eventType === "drop" ? "dataTransfer" : "clipboardData";
    const event = new Event(eventType, { bubbles: true });
    target.dispatchEvent(Object.assign(event, { [field]: files }));
}"""


@pytest.mark.parametrize("input_method", ["choose", "drop", "paste"])
def test_a_photo_is_searched_and_survives_a_reload(page, photo, input_method):
    if input_method == "choose":
        with page.expect_file_chooser() as chooser:
            get_button(page, "Choose").press("Enter")
        chooser.value.set_files(photo)
    else:
        content = base64.b64encode(photo.read_bytes()).decode()
        page.locator("#query").evaluate(DISPATCH_FILE_SCRIPT, [input_method, content])
    expect(page.get_by_text("Match: product-23")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".notice.match")).to_contain_text("Next:")
    expect(page.locator(".tile").first).to_contain_text("100%")
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 192)


def test_the_camera(page):
    get_button(page, "Camera").click()
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    get_button(page, "Take the photo").click()
    expect(page.locator(".tile")).to_have_count(8)


def test_a_bad_file_name_is_escaped(page):
    choose_files(page, "query", make_file("<b>x.jpg", b"no"))
    expect(page.locator(".result [role=alert]")).to_contain_text("<b>x.jpg is empty or not an")


def test_filters_apply_to_similar_products(page, photo):
    choose_files(page, "query", photo)
    get_button(page, "Similar to product-23").click()
    expect(page.locator(".tile")).to_have_count(7)
    filters = page.locator("#search-filters")
    filters.get_by_text("Add a filter").click()
    filters.get_by_label("Detail").fill("price")
    filters.get_by_label("Condition").select_option("at most")
    filters.get_by_label("Value").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(".tile")).to_have_count(2)
    get_button(page, "Remove the filter price<=1").click()
    expect(page.locator(".tile")).to_have_count(7)


def test_a_crop_finds_the_product_in_that_part(page, photo, products):
    scene = Image.new("RGB", (512, 256))
    scene.paste(Image.open(products / "unseen/product-20/00.jpg"))
    scene.paste(Image.open(photo), (256, 0))
    scene.save(file := io.BytesIO(), "PNG")
    choose_files(page, "query", make_file("shelf.png", file.getvalue()))
    get_button(page, "Crop").click()
    expect(page.locator(".cropping img")).to_have_js_property("naturalWidth", 512)
    box = page.locator(".cropping img").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 9, box["y"] + box["height"] + 9)
    page.mouse.up()
    get_button(page, "Use this part").click()
    expect(page.locator("#query img")).to_have_js_property("naturalWidth", 256)
    expect(page.locator(".tile").first).to_contain_text("product-23")
    get_button(page, "Whole photo").click()
    expect(page.locator("#query img")).to_have_js_property("naturalWidth", 512)


def test_a_confirmed_hit_gains_the_photo(page, base_url, products):
    def list_prices():
        items = page.request.get(f"{base_url}items?label=product-22").json()
        return [item["metadata"]["price"] for item in items]

    choose_files(page, "query", products / "known/product-00/00.jpg")
    get_button(page, "This is it: add the photo to product-22").click()
    expect(page.locator("#toast")).to_contain_text("Added the photo")
    assert list_prices() == [2] * 7
    get_button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Removed the photo")
    assert list_prices() == [2] * 6


def test_compare_survives_a_visit_to_the_api_docs(page, photo):
    open_view(page, "Compare")
    for side in ("first", "second"):
        choose_files(page, side, photo)
    expect(page.get_by_alt_text("Both images")).to_be_visible()
    open_view(page, "Model")
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/compare/plot")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("known: 96 images")).to_be_visible()
    open_view(page, "Compare")
    expect(page.locator(".notice.same")).to_contain_text("Why: They are the same image")


def test_the_model_view_names_the_source_of_the_gallerys_thresholds(page):
    open_view(page, "Model")
    card = page.locator(".card", has_text="Search in shop")
    expect(card).to_contain_text("the gallery's own labelled items")
    expect(card).to_contain_text("below a distance of 0.")


def test_a_wrong_token_is_called_wrong(browser, model):
    token = "a-token-for-the-tests"
    with run_server("--model", model.directory, "--token", token) as (base_url, _):
        page = browser.new_page()
        page.goto(f"{base_url}#model")
        token_input = page.get_by_label("This server needs its token")
        token_input.fill("guess")
        expect(page.get_by_text("Wrong token")).to_be_hidden()
        token_input.press("Enter")
        expect(page.get_by_text("Wrong token")).to_be_visible()
        token_input.fill(token)
        token_input.press("Enter")
        expect(page.get_by_text("cnn-plain")).to_be_visible()
        page.close()


def test_the_api_docs_send_a_request_and_need_no_other_host(page, base_url):
    page.goto(f"{base_url}docs#/default/get_health_health_get")
    get_button(page, "Try it out").click()
    get_button(page, "Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    page.goto(base_url)  # The fixture checks the width of our own page.
