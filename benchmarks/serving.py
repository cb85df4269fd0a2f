"""Searches a second beside a plain server, and a soak with bad files and adds."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
from common import (
    PEERS_DIRECTORY,
    Client,
    list_peer_precisions,
    open_workspace,
    print_results,
    run_server,
)

from lookalike import Gallery, load

CLIENT_COUNT = 8


def measure_search_rate(client: Client, photos: list[bytes]) -> float:
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        list(
            pool.map(
                lambda photo: client.send("POST", "/search", images=[photo]), photos[:CLIENT_COUNT]
            )
        )
        started = time.perf_counter()
        statuses = {
            status
            for status, _ in pool.map(
                lambda photo: client.send("POST", "/search", images=[photo]), photos
            )
        }
    assert statuses == {200}
    return len(photos) / (time.perf_counter() - started)


def run_editing_requests(client: Client, photo: bytes, index: int) -> tuple[list[int], list[int]]:
    """Add an item, rename it, remove it and restore it."""
    status, body = client.send("POST", "/items", images=[photo + b"%d" % index])
    statuses, ids = [status], json.loads(body).get("ids", [])
    for id in ids:
        statuses += [
            client.send_json("PATCH", f"/items/{id}", {"label": f"new {index}"})[0],
            client.send("DELETE", f"/items/{id}?undo={index}")[0],
            client.send("POST", f"/items/restore?undo={index}")[0],
        ]
    return statuses, ids


def send_mixed_requests(
    client: Client, photos: list[bytes], index: int
) -> tuple[list[int], list[int]]:
    """Return the statuses, and the ids of the items that the server has acknowledged."""
    photo, kind = photos[index % len(photos)], index % 11
    if index % 10 == 0:
        photo = (b"", b"not an image", photo[: len(photo) // 2])[index // 10 % 3]
    if kind == 0:
        return run_editing_requests(client, photo, index)
    if index % 97 == 0:
        suspect, reference = json.loads(
            client.send("POST", "/uploads", images=[photo, photos[0]])[1]
        )
        case = {"images": [suspect], "references": [reference]}
        return [client.send_json("POST", f"/case?progress={index}", case)[0]], []
    method, path, files = {
        1: ("POST", "/compare", {"a": [photo], "b": [photos[0]]}),
        2: ("POST", "/embed", {"images": [photo]}),
        3: ("POST", "/preview", {"image": [photo]}),
        4: ("GET", "/products?text=new", {}),
        5: (
            "POST",
            "/feed/contents",
            {"table": [b"SKU,Image\nA,a.jpg\n" if index % 10 else photo]},
        ),
        6: ("GET", "/thresholds", {}),
    }.get(kind, ("POST", "/search", {"images": [photo]}))
    return [client.send(method, path, **files)[0]], []


with open_workspace(__doc__, "rate", "soak") as (data_directory, scratch_directory, parts):
    photos = [
        path.read_bytes() for path in sorted((data_directory / "grocery/queries").glob("*/*"))
    ]
    with Gallery(scratch_directory / "shop", "general") as gallery:
        gallery.add(data_directory / "grocery/gallery")
    serve_arguments = "-m", "lookalike", "serve", "--port", 0, "--gallery", gallery.path
    if "rate" in parts:
        started = time.perf_counter()
        load().embed(photos)
        embed_rate = len(photos) / (time.perf_counter() - started)
        with run_server(*serve_arguments) as (client, _):
            rate = measure_search_rate(client, photos)
        print_results("search", rate=rate, embed_rate=embed_rate, share=rate / embed_rate)
        for precision in list_peer_precisions():
            with run_server(
                PEERS_DIRECTORY / "server.py", data_directory / "grocery/gallery", precision
            ) as (client, _):
                peer_rate = measure_search_rate(client, photos[::4])
            print_results(f"search, peer in {precision}", rate=peer_rate, ratio=rate / peer_rate)
    if "soak" in parts:
        responses, megabytes = [], []
        with (
            run_server(*serve_arguments) as (client, process),
            ThreadPoolExecutor(CLIENT_COUNT) as pool,
        ):
            for start in range(0, 2500, 500):
                responses += pool.map(
                    lambda n: send_mixed_requests(client, photos, n), range(start, start + 500)
                )
                megabytes.append(psutil.Process(process.pid).memory_info().rss // 10**6)
            process.kill()
        added = {id for _, ids in responses for id in ids}
        lost = added - {item.id for item in Gallery(gallery.path).list()}
        statuses = dict(Counter(status for group, _ in responses for status in group))
        print_results(
            "soak", statuses=statuses, added=len(added), lost=len(lost), megabytes=megabytes
        )
