"""The read-only HTTP server: health checks, metrics and the page."""

import threading
import time
from collections.abc import Iterable
from typing import Any, Self
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CONTENT_TYPE_LATEST
from waitress.server import create_server

from streamid.errors import RunError
from streamid.live.daemon import Daemon
from streamid.live.metrics import exposition

STALLED_SECONDS = 60.0
TEXT = "text/plain; charset=utf-8"
Response = tuple[str, str, bytes]  # status, content type, body


class WebServer:
    def __init__(self, listen: str) -> None:
        self.daemon: Daemon | None = None  # until the state is restored
        self._sockets: dict = {}
        try:
            self._server = create_server(
                self._application, self._sockets, listen=listen, threads=4, max_request_body_size=1024
            )
        except (OSError, ValueError) as error:
            raise RunError(
                f"cannot listen on {listen} (http.listen): {getattr(error, 'strerror', None) or error}"
            ) from None
        server: Any = self._server
        port = server.effective_listen[0][1] if hasattr(server, "effective_listen") else server.effective_port
        self.address = f"http://{listen.rpartition(':')[0]}:{port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.run, name="http", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon = None

    def _application(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        headers = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
        if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
            status, kind, body = self._respond(environ)
        else:
            status, kind, body = "405 Method Not Allowed", TEXT, b"read-only\n"
            headers.append(("Allow", "GET, HEAD"))
        start_response(status, [("Content-Type", kind), ("Content-Length", str(len(body))), *headers])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _respond(self, environ: WSGIEnvironment) -> Response:
        path, daemon = environ["PATH_INFO"], self.daemon
        if path == "/-/healthy":
            return _verdict("" if daemon is None else _sickness(daemon))
        if daemon is None:
            return _verdict("starting: restoring the state and compiling")
        if path == "/-/ready":
            waiting = [link for link in (daemon.labs, daemon.readings) if link.client is None]
            return _verdict(f"not subscribed: {waiting[0].problem}" if waiting else _sickness(daemon))
        if path == "/metrics":
            return "200 OK", CONTENT_TYPE_LATEST, exposition(daemon)
        return "404 Not Found", TEXT, b"not found\n"


def _sickness(daemon: Daemon) -> str:
    if time.monotonic() - daemon.last_turn > STALLED_SECONDS:
        return "the loop has stalled"
    return "a connection's thread has died" if daemon.labs.has_died or daemon.readings.has_died else ""


def _verdict(problem: str) -> Response:
    return ("503 Service Unavailable", TEXT, f"{problem}\n".encode()) if problem else ("200 OK", TEXT, b"ok\n")
