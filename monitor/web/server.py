"""The HTTP server, with the routes that need no token: metrics and probes."""

import socket
import threading
from collections.abc import Callable, Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.registry import Collector
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException

from connectors.errors import InputError

MAX_BODY = 10_000


def text(words: str, status: int = 200) -> Response:
    return Response(f"{words}\n", status, mimetype="text/plain")


class Server(ThreadingMixIn, WSGIServer):
    """Serves from its own threads until it is closed. `more` answers all other paths."""

    daemon_threads = True

    def __init__(
        self,
        listen: str,
        collectors: Iterable[Collector],
        ready: Callable[[], bool],
        more: Callable[[Request], Response] = lambda _: text("see /metrics and /readyz", 404),
    ) -> None:
        registry = CollectorRegistry()
        for collector in (*collectors, ProcessCollector(registry=None)):
            registry.register(collector)
        self._metrics, self._ready, self._more = make_wsgi_app(registry), ready, more
        host, _, port = listen.rpartition(":")
        if host.startswith("["):
            self.address_family = socket.AF_INET6
        try:
            super().__init__((host.strip("[]"), int(port)), _QuietHandler)
        except OSError as error:
            raise InputError(f"cannot listen on {listen}: {error.strerror}") from None
        self.set_app(self._route)
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def _route(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        request = Request(environ)
        if request.path == "/metrics":
            return self._metrics(environ, start)
        request.max_content_length = MAX_BODY
        try:
            response = self._answer(request)
        except HTTPException as refusal:
            response = text(str(refusal.description), refusal.code or 400)
        response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
        return response(environ, start)

    def _answer(self, request: Request) -> Response:
        if request.path == "/healthz":
            return text("alive")
        if request.path == "/readyz":
            return text("consuming") if self._ready() else text("not consuming", 503)
        return self._more(request)


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the log."""
