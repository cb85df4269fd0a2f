"""Every operation via Python, the CLI and HTTP, on a usual input and on one ten times the size.

Python's time leaves out the imports, which the CLI's includes. The server is already running.
The gallery's operations need `add`, `upgrade` needs `import`, and `publish` the
PostgreSQL that `make test` installs.
"""

import json
import shutil
import sys
import time
from contextlib import nullcontext
from itertools import batched
from pathlib import Path

import numpy as np
import psutil
from common import Client, open_workspace, print_results, run_lookalike, run_python, run_server

from lookalike import Gallery, check

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.image_server import ImageServer, serve_images
from support.postgres import run_postgres

PYTHON_TEMPLATE = """
import sys, time, pathlib, lookalike as la
{imports}
globals().update({names})
la.{first}
started = time.perf_counter()
la.{call}
print(time.perf_counter() - started)
"""
# Only the operations that need a module import it, so that it adds to no other's peak memory.
EXTRA_IMPORTS = {"compare": "from lookalike.datasets import read_unlabelled_pairs"}
# For each operation: the Python call, the command, and the route.
OPERATIONS = {
    "embed": ("load().embed(data)", "embed {data} --out {out}.npz", "/embed"),
    "compare": (
        "load().compare_pairs(read_unlabelled_pairs(pathlib.Path(pairs)))",
        "compare --pairs {pairs}",
        "/compare",
    ),
    "check": ("check(data, references)", "check {data} --references {references}", "/check"),
    "evaluate": ("evaluate(data)", "evaluate {data}", None),
    "calibrate": ("calibrate(data, out=out)", "calibrate {data} --out {out}", None),
    "audit": ("audit(data)", "audit {data}", None),
    "pairs": ("write_pairs(data, out)", "pairs {data} --out {out}", None),
    "info": ("load().describe()", "info general", "/model"),
    "export": ("export_onnx('general', out + '.onnx')", "export general --out {out}.onnx", None),
    "import": ("import_onnx(onnx, imported)", "import {onnx} --out {imported}", None),
    "train": (
        "train(data, out, backbone='general')",
        "train {data} --out {out} --backbone general",
        None,
    ),
    "duplicates": ("find_duplicates(data)", "duplicates {data}", None),
    "add": (
        "Gallery(gallery, 'general').add(data)",
        "gallery add {gallery} {data} --model general",
        "/items",
    ),
    "search": ("Gallery(gallery).search_many(data)", "search {gallery} {data}", "/search"),
    "sync": ("Gallery(gallery).sync(data)", "gallery sync {gallery} {data}", None),
    "list": ("Gallery(gallery).list()", "gallery list {gallery}", "/items?limit=1000"),
    "products": ("Gallery(labelled).list_products()", None, "/products?gallery=labelled"),
    "where": (
        "Gallery(labelled).list(where='price<5')",
        "gallery list {labelled} --where price<5",
        "/items?gallery=labelled&where=price%3C5",
    ),
    "text": (
        "Gallery(labelled).search_text('hat')",
        "search {labelled} --text hat",
        "/search?gallery=labelled&text=hat",
    ),
    "like": (
        "Gallery(labelled).search_like('1')",
        "search {labelled} --like 1",
        "/search?gallery=labelled&like=1",
    ),
    "neighbors": (
        "Gallery(labelled).neighbors(out=out + '.csv')",
        "gallery neighbors {labelled} --out {out}.csv",
        "/neighbors?gallery=labelled",
    ),
    "publish": (
        "Gallery(labelled).publish(database, table=table)",
        "gallery publish {labelled} {database} --table {table}",
        None,
    ),
    "feed": (
        "Gallery(out, 'general').sync(export, allow_private=True)",
        "gallery sync {out} {export} --model general --allow-private",
        "/feed?gallery=feed",
    ),
    "edit": (
        "Gallery(gallery).edit(1, new_label='a')",
        "gallery edit {gallery} 1 --new-label a",
        "/items/1",
    ),
    "backup": ("Gallery(gallery).backup(out)", "gallery backup {gallery} --out {out}", None),
    "gallery-duplicates": (
        "Gallery(gallery).duplicates()",
        "gallery duplicates {gallery}",
        "/duplicates",
    ),
    "gallery-calibrate": ("Gallery(gallery).calibrate()", "gallery calibrate {gallery}", None),
    "remove": ("Gallery(gallery).remove(1)", "gallery remove {gallery} 1", "/items/1"),
    "upgrade": (
        "Gallery(gallery).upgrade(imported)",
        "gallery upgrade {gallery} --model {imported}",
        None,
    ),
}
BODYLESS_METHODS = {"text": "POST", "like": "POST", "remove": "DELETE"} | dict.fromkeys(
    ("info", "list", "products", "where", "neighbors", "gallery-duplicates"), "GET"
)
LABELLED_SCALE = 100  # vectors in the gallery "labelled", for each photo


def prepare_inputs(people: list[Path], directory: Path) -> list[bytes]:
    for person in people:
        shutil.copytree(person, directory / "data" / person.name)
    photos = sorted(directory.glob("data/*/*"))
    rows = [f"{a},{b}" for a, b in batched(photos, 2, strict=False)]
    (directory / "pairs.csv").write_text("\n".join(["a,b", *rows]))
    return [path.read_bytes() for path in photos]


def prepare_shop(photos: list[bytes], directory: Path, server: ImageServer) -> None:
    """Write an export of the photos' URLs, and a `siglip2` gallery of generated vectors."""
    server.files = {f"{index}.jpg": photo for index, photo in enumerate(photos)}
    rows = [f"{index // 5},{server.url}{name}" for index, name in enumerate(server.files)]
    (directory / "export.csv").write_text("\n".join(["SKU,Image", *rows, ""]))
    indices = range(LABELLED_SCALE * len(photos))
    with Gallery(directory / "labelled", "siglip2") as gallery:
        gallery.add_vectors(
            np.random.default_rng(0).normal(size=(len(indices), 768)),
            labels=[index // 5 for index in indices],
            metadata=[{"price": index % 1000} for index in indices],
        )
    for name in ("served", "feed"):
        Gallery(directory / name, "general").close()


def get_output_paths(directory: Path, operation: str) -> dict[str, Path | str]:
    return {
        "out": directory / operation,
        "gallery": directory / "gallery",
        "imported": directory / "imported",
        "table": f"{directory.name}_{directory.parent.name}",
    }


def time_http_requests(
    client: Client, operation: str, photos: list[bytes], references: list[bytes], export: bytes
) -> float:
    client.reconnect()  # Idle connections are dropped.
    route, started = OPERATIONS[operation][2], time.perf_counter()
    if operation == "edit":
        assert client.send_json("PATCH", route, {"label": "a"})[0] == 200
        return time.perf_counter() - started
    if operation == "feed":
        client.send("POST", route, table=[export])
        while (state := json.loads(client.send("GET", route)[1])["state"]) == "running":
            time.sleep(0.1)
        assert state == "done"
        return time.perf_counter() - started
    forms: list[dict[str, list[bytes]]] = [{}]
    if operation == "compare":
        forms = [{"a": [a], "b": [b]} for a, b in batched(photos, 2, strict=False)]
    elif operation not in BODYLESS_METHODS:
        extra = {"references": references} if operation == "check" else {}
        forms = [{"images": batch, **extra} for batch in batched(photos, 40, strict=False)]
    method = BODYLESS_METHODS.get(operation, "POST")
    statuses = {client.send(method, route, **form)[0] for form in forms}
    assert statuses == {200}, statuses
    return time.perf_counter() - started


with (
    open_workspace(__doc__, *OPERATIONS) as (data_directory, scratch_directory, parts),
    serve_images() as image_server,
    run_postgres() if "publish" in parts else nullcontext() as database,
):
    *people, reference_directory = sorted((data_directory / "lfw/train").iterdir())
    check(reference_directory, reference_directory)  # The first use prepares the models.
    references = [path.read_bytes() for path in reference_directory.iterdir()]
    for count in (4, 40):
        photos = prepare_inputs(people[:count], directory := scratch_directory / str(count))
        inputs = {
            "data": directory / "data",
            "references": reference_directory,
            "pairs": directory / "pairs.csv",
        }
        inputs["onnx"] = data_directory / "models/mobilefacenet.onnx"
        inputs |= {"export": directory / "export.csv", "labelled": directory / "labelled"}
        inputs["database"] = database
        prepare_shop(photos, directory, image_server)
        serve_arguments = ["-m", "lookalike", "serve", "--port", 0, "--allow-private"]
        serve_arguments += (f"--gallery={directory / n}" for n in ("served", "feed", "labelled"))
        with run_server(*serve_arguments) as (client, process):
            for operation in parts:
                call, command, route = OPERATIONS[operation]
                names = {
                    k: str(v)
                    for k, v in (inputs | get_output_paths(directory / "python", operation)).items()
                }
                code = PYTHON_TEMPLATE.format(
                    imports=EXTRA_IMPORTS.get(operation, ""),
                    names=names,
                    first=call.split("(")[0],
                    call=call,
                )
                python_result = run_python("-c", code)
                paths = inputs | get_output_paths(directory / "cli", operation)
                measurements = {"python": python_result.json, "python_gb": python_result.peak_gb}
                if command:
                    result = run_lookalike(*(word.format_map(paths) for word in command.split()))
                    measurements |= {"cli": result.seconds, "cli_gb": result.peak_gb}
                if route:
                    measurements["http"] = time_http_requests(
                        client, operation, photos, references, inputs["export"].read_bytes()
                    )
                    measurements["server_gb"] = psutil.Process(process.pid).memory_info().rss / 1e9
                print_results(f"{operation}, {len(photos)} images", **measurements)
