"""A web server of images on loopback."""

import hashlib
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ImageHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, name = self.server, self.path[1:].partition("?")[0]
        with server.lock:
            server.active_count += 1
            server.peak_count = max(server.peak_count, server.active_count)
        time.sleep(server.latency)
        content = server.files.get(name, b"")
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        status, headers = 200 if content else 404, {"ETag": etag, **server.headers}
        if server.scripted.get(name):
            status, headers = server.scripted[name].pop(0)
        elif self.headers["If-None-Match"] == etag:
            status = 304
        with server.lock:
            server.active_count -= 1
            server.log.append((name, status, time.monotonic()))
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content) * (status == 200)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(content * (status == 200))

    def log_message(self, *arguments):
        pass


class ImageServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host):
        super().__init__((host, 0), ImageHandler)
        self.files, self.scripted, self.headers, self.log = {}, {}, {}, []
        self.latency = self.active_count = self.peak_count = 0
        self.lock, self.url = threading.Lock(), f"http://{host}:{self.server_port}/"

    def handle_error(self, request, client_address):
        pass


@contextmanager
def serve_images(host="127.0.0.1"):
    with ImageServer(host) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
