import io
import shutil

import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import (
    choose_directory,
    choose_files,
    get_button,
    make_file,
    open_view,
    record_requests,
)
from support.helpers import run_server
from support.image_server import serve_images

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(products):
    return sorted((products / "known").glob("*/*"))


@pytest.fixture
def name(page, base_url, request):
    """Create and select an empty gallery, which is not the server's first."""
    name = request.node.name[5:40].replace("_", "-").strip("-")
    page.goto(f"{base_url}#new")
    page.get_by_label("Name", exact=True).fill(name)
    get_button(page, "Create the gallery").click()
    expect(page.get_by_text(f"{name} holds 0 images")).to_be_visible()
    return name


def add_photos(page, name, photos, label):
    choose_files(page, "additions", photos)
    page.get_by_label("Label", exact=True).fill(label)
    get_button(page, f"Add to {name}").click()


def test_a_server_without_a_gallery_offers_to_create_one(page, model, catalogue, tmp_path):
    (catalogue / ".DS_Store").write_bytes(b"clutter")
    options = "--model", model.directory, "--directory", tmp_path / "stored"
    with run_server(*options) as (base_url, _):
        page.goto(base_url)
        choose_directory(page, "first-images", catalogue)
        get_button(page, "Create the gallery").click()
        expect(page.get_by_text("Added 48 images to shop")).to_be_visible()
        expect(page.get_by_text(f"stored in {tmp_path}/stored/shop.gallery")).to_be_visible()
        expect(page.locator(".tile")).to_have_count(8)
        expect(page.locator(".messages li")).to_have_count(0)
    with run_server(*options) as (base_url, _):
        page.goto(f"{base_url}#gallery")
        expect(page.get_by_text("shop holds 48 images")).to_be_visible()


def test_a_reload_keeps_the_gallery_and_the_form(page, name, photos):
    choose_files(page, "additions", photos[:2])
    page.get_by_label("Label", exact=True).fill("kettle")
    expect(page.locator("#additions img").last).to_have_js_property("naturalWidth", 192)
    page.reload()
    get_button(page, f"Add to {name}").click()
    expect(page.locator(".tile", has_text="kettle")).to_contain_text("2 photos")


def test_a_double_click_adds_once_and_the_label_is_not_reused(page, name, photos):
    urls = record_requests(page, "POST", "/items")
    choose_files(page, "additions", photos[:3])
    page.get_by_label("Label", exact=True).fill("<img src=x onerror=fail()>")
    get_button(page, f"Add to {name}").dblclick()
    expect(page.get_by_text("Added 3 images")).to_be_visible()
    expect(page.get_by_label("Label", exact=True)).to_be_empty()
    assert len(urls) == 1
    choose_files(page, "additions", photos[3])
    get_button(page, f"Add to {name}").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 photo would have no label")
    get_button(page, "Label each by its file name").click()
    expect(page.locator(".tile b")).to_have_text(["03", "<img src=x onerror=fail()>"])


def test_many_photos_go_in_batches_and_later_ones_wait(page, name, photos):
    held_routes = []
    page.route(
        "**/items?gallery=*",
        lambda route: route.continue_() if held_routes else held_routes.append(route),
    )
    add_photos(page, name, photos[:66], "first")
    add_photos(page, name, photos[66:68], "second")
    expect(page.get_by_text("Waiting for the previous job")).to_be_visible()
    choose_files(page, "additions", photos[68])
    held_routes[0].continue_()
    expect(page.get_by_text(f"{name} holds 68 images")).to_be_visible()
    expect(page.locator("#additions .files li")).to_have_count(1)


def test_heic_has_a_preview_and_every_bad_file_is_named(page, name, photos):
    pillow_heif.from_pillow(Image.open(photos[0])).save(heic := io.BytesIO())
    bad_files = [make_file("empty.jpg", b""), make_file("cut.jpg", photos[0].read_bytes()[:900])]
    choose_files(page, "additions", [make_file("phone.heic", heic.getvalue()), *bad_files])
    expect(page.locator("#additions .messages li")).to_have_count(2)
    expect(page.locator("#additions img")).to_have_js_property("naturalWidth", 192)
    get_button(page, "Remove phone.heic").click()
    page.get_by_label("Label", exact=True).fill("kettle")
    get_button(page, f"Add to {name}").click()
    expect(page.locator("#jobs li")).to_contain_text(["cut.jpg", "empty.jpg"])


def test_a_table_is_matched_with_the_photos_beside_it(page, name, catalogue):
    rows = [f"A{n},Tea {n},{n}.50,product-2{n}/00.jpg" for n in (0, 1, 9)]
    (catalogue / "products.csv").write_text("\n".join(["SKU,Title,Price,Image", *rows, ""]))
    choose_directory(page, "additions", catalogue)
    get_button(page, f"Add to {name}").click()
    expect(page.locator(".tile b")).to_have_text(["Tea 0", "Tea 1"])
    expect(page.locator("#jobs li")).to_contain_text(["product-29/00.jpg", "46 photos"])


def test_an_export_is_followed_and_a_truncated_one_needs_consent(page, name, photos):
    with serve_images() as server:
        server.files = {f"{n}.jpg": photo.read_bytes() for n, photo in enumerate(photos[:8])}
        lines = ["SKU,Title,Image\n", *(f"A{n},Tea {n},{server.url}{n}.jpg\n" for n in range(8))]
        add_photos(page, name, make_file("export.csv", "".join(lines).encode()), "")
        expect(page.locator(".tile")).to_have_count(8)
        add_photos(page, name, make_file("short.csv", "".join(lines[:3]).encode()), "")
        expect(page.locator("#jobs")).to_contain_text("short.csv lacks 6 of its 8 products")
        get_button(page, "Import it anyway").click()
        expect(page.locator(".tile")).to_have_count(2)


def test_products_are_paged_and_found_and_the_focus_stays_near(page, name, base_url, photos):
    for index, photo in enumerate(photos[:50]):
        form = {"images": make_file("a.jpg", photo.read_bytes()), "label": f"tea {index:02}"}
        page.request.post(f"{base_url}items?gallery={name}", multipart=form)
    page.reload()
    get_button(page, "Show more").press("Enter")
    expect(page.get_by_role("link", name="tea 48")).to_be_focused()
    page.keyboard.press("Enter")
    get_button(page, "Remove the product").click()
    expect(page.locator("[data-view=gallery] .tile")).to_have_count(49)
    expect(page.get_by_text("Removed tea 48")).to_be_in_viewport()
    get_button(page, "Undo").click()
    expect(page.get_by_text(f"{name} holds 50 images")).to_be_visible()
    page.get_by_label("Find").fill("TEA 4")
    expect(page.locator("[data-view=gallery] .tile")).to_have_count(14)
    choose_files(page, "additions", photos[0])
    get_button(page, "Clear").press("Enter")
    expect(get_button(page, "Choose")).to_be_focused()


def test_a_product_is_renamed_and_edited_and_its_photos_change(page, name, base_url, photos):
    add_photos(page, name, photos[:2], "tea/green")
    page.get_by_role("link", name="tea/green").click()
    editor = page.locator("[data-view=product]")
    editor.get_by_label("Label", exact=True).fill("sencha")
    get_button(page, "Add a detail").click()
    page.keyboard.type("price")
    editor.get_by_label("Value").fill("4.5")
    get_button(page, "Save").click()
    expect(editor.get_by_role("heading")).to_have_text("sencha")
    editor.locator("input[accept]").set_input_files(photos[2])
    expect(editor.locator(".tile")).to_have_count(3)
    get_button(page, "Remove photo 1 of sencha").press("Enter")
    expect(get_button(page, "Remove photo 2 of sencha")).to_be_focused()
    items = page.request.get(f"{base_url}items?gallery={name}").json()
    assert [(i["label"], i["metadata"]) for i in items] == [("sencha", {"price": 4.5})] * 2


def test_duplicates_are_reviewed(page, name, photos, tmp_path):
    add_photos(page, name, [photos[0], photos[9]], "tea")
    add_photos(page, name, shutil.copy(photos[0], tmp_path / "again.jpg"), "coffee")
    expect(page.get_by_text(f"{name} holds 3 images")).to_be_visible()
    page.get_by_role("link", name="Review duplicates").click()
    expect(page.get_by_text("These have different labels")).to_be_visible()
    get_button(page, "Remove photo 3 of coffee").click()
    expect(page.locator("#toast")).to_contain_text("Removed")
    open_view(page, "Gallery")
    expect(page.get_by_text(f"{name} holds 2 images")).to_be_visible()
