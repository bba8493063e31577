"""A server on loopback that answers as the Hub does for one data set."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO, COMMIT = "owner/corpus", "c0ffee" + "0" * 34


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        path, files = unquote(url.path), self.server.files
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(path)
        fault = self.server.fault(self.command, path)
        api, download = f"/api/datasets/{REPO}", f"/datasets/{REPO}/resolve/{COMMIT}/"
        if isinstance(fault, int):
            self.send(fault, b"{}", {"Retry-After": "0"})
        elif path in (api, f"{api}/revision/{COMMIT}"):
            self.send(200, json.dumps({"id": REPO, "sha": COMMIT}).encode())
        elif path.startswith(f"{api}/tree/{COMMIT}"):
            folder = path.removeprefix(f"{api}/tree/{COMMIT}").strip("/")
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            below = [name for name in self.names() if name.startswith(f"{folder}/".lstrip("/"))]
            self.list([name for name in below if deep or name.rpartition("/")[0] == folder])
        elif path == f"{api}/paths-info/{COMMIT}":
            self.list([name for name in self.names() if name in unquote(body.decode())])
        elif path.removeprefix(download) in files:
            self.download(files[path.removeprefix(download)], cut=fault == "cut")
        else:
            self.send(404, b"{}", {"X-Error-Code": "RevisionNotFound"})

    do_GET = do_HEAD = do_POST = answer

    def names(self):
        paths = [name.split("/") for name in self.server.files]
        return sorted({"/".join(parts[:n]) for parts in paths for n in range(1, len(parts) + 1)})

    def list(self, names):
        files = self.server.files
        entries = [
            {"path": name, "oid": COMMIT, "size": len(files.get(name, b""))}
            | {"type": "file" if name in files else "directory"}
            for name in names
        ]
        self.send(200, json.dumps(entries).encode())

    def download(self, content, cut):
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = content[int(first) : int(last) + 1 if last else None]
        self.send(206 if "Range" in self.headers else 200, part, cut=cut)

    def send(self, status, body, headers=None, cut=False):
        self.send_response(status)
        for header in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)


@contextmanager
def serve(files, fault=lambda method, path: None):
    """`fault` may answer a request with an HTTP status, or with "cut" to drop it halfway."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.fault, server.requests = files, fault, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
