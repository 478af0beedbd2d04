"""The explorer's web server: three files and one question, for a browser on this computer only."""

import json
import os
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from threading import Lock
from typing import Any

from widemargin.cli.explorer.fits import answer, read_question

MOST_BYTES = 2**16
_FILES = {
    "/": ("explorer.html", "text/html"),
    "/explorer.css": ("explorer.css", "text/css"),
    "/explorer.js": ("explorer.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class ExplorerServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # On Windows the same option lets another program share the port.

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise ValueError(f"Cannot serve on port {port}: {error.strerror}. Choose another --port.") from error
        port = self.server_address[1]
        self.address = f"http://127.0.0.1:{port}/"
        # A browser leaves out the default port.
        self.hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]
        self.fitting = Lock()


class _Handler(BaseHTTPRequestHandler):
    server: ExplorerServer
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True  # Or a reply's body waits 40 ms behind its headers.

    def handle(self) -> None:
        with suppress(ConnectionError):  # The page was closed before its answer came.
            super().handle()

    def do_GET(self) -> None:
        if self._admits(self.path in _FILES):
            name, kind = _FILES[self.path]
            self._send(HTTPStatus.OK, (files("widemargin.cli.explorer") / "pages" / name).read_bytes(), kind)

    def do_POST(self) -> None:
        if not self._admits(self.path == "/fit"):
            return
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MOST_BYTES):
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Give a length of at most {MOST_BYTES} bytes.")
        try:
            question = read_question(json.loads(self.rfile.read(int(length))))
        except (ValueError, RecursionError) as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        with self.server.fitting:
            reply = answer(*question)
        self._send(HTTPStatus.OK, json.dumps(reply).encode())

    def _admits(self, path_exists: bool) -> bool:
        """Another site's page can reach this port, by a request of its own or by pointing its name at 127.0.0.1."""
        host = self.headers.get("Host")
        if host not in self.server.hosts or self.headers.get("Origin") not in (None, f"http://{host}"):
            self._refuse(HTTPStatus.FORBIDDEN, f"The explorer answers only its own page, at {self.server.address}")
            return False
        if not path_exists:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        return path_exists

    def _refuse(self, status: HTTPStatus, problem: str) -> None:
        self._send(status, json.dumps({"problem": problem}).encode())

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        if status != HTTPStatus.OK:  # The request's body may be unread, and must not be taken for the next request.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A drag is hundreds of requests, none of them news."""
