"""`lookalike demo`: every step once, on generated product photos."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lookalike
from lookalike.cli.check import check_suspects
from lookalike.cli.compare import compare_images
from lookalike.cli.evaluate import evaluate_model
from lookalike.cli.options import (
    Json,
)
from lookalike.cli.output import print_note
from lookalike.cli.search import search_gallery
from lookalike.core.exceptions import SettingError

MARKER_FILE = "GENERATED.txt"


def run_demo(
    out: Annotated[Path, Option(help="The directory to work in.")] = Path("lookalike-demo"),
    serve: Annotated[bool, Option("--serve", help="Then open the page on the results.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="For --serve.")] = 8000,
    as_json: Json = False,
) -> None:
    """Search, check, train and compare, on generated product photos.

    Example: lookalike demo --serve
    """
    from lookalike.datasets.synthetic import draw_products, draw_shop

    if out.exists() and any(out.iterdir()) and not (out / MARKER_FILE).exists():
        raise SettingError(f"{out} is in use. Give --out a new directory.")
    out.mkdir(parents=True, exist_ok=True)
    note = "These product photos are generated: drawn by 'lookalike demo', not photographed."
    (out / MARKER_FILE).write_text(f"{note}\n")
    print_note(f"{note} They are in {out}.")
    draw_shop(out, range(30, 42))

    print_note("\nSearching a catalogue that has one studio picture of each product:")
    gallery_path, photos = out / "shop.gallery", sorted(out.glob("photos/*"))
    with lookalike.Gallery(gallery_path, None if gallery_path.exists() else "siglip2") as gallery:
        gallery.upgrade("siglip2")  # An earlier demo may have left it.
        gallery.sync(out / "catalogue", force=True)
    search_gallery(gallery_path, photos[:2], k=3, as_json=as_json)
    print_note("\nChecking a genuine packet and a drawn fake against the artwork:")
    artwork = out / "catalogue/product-30"
    check_suspects([out / "suspects"], [artwork], report=[out / "case.html"], as_json=as_json)

    print_note("\nTraining on photos of 30 products:")
    draw_products(out / "train", range(30), photos=6)
    draw_products(out / "test", range(30, 46), photos=4)
    model = lookalike.train(out / "train", out / "model", backbone="general", overwrite=True)
    print_note("\nComparing photos of products that the model has never seen:")
    query = out / "test/product-30/00.jpg"
    for other in ("product-30/01.jpg", "product-31/00.jpg"):
        compare_images(query, out / "test" / other, model=model.name, as_json=as_json)
    print_note("\nMeasuring it on them:")
    evaluate_model(out / "test", [model.name], report=out / "report.html", as_json=as_json)
    if serve:
        print_note(f"\nTry the page with the photos in {out}.")
        lookalike.serve(galleries=[gallery_path], port=port, open_browser=True)
