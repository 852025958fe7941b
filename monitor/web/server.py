"""Metrics, probes and the status over HTTP."""

import json
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app

from connectors.errors import InputError
from connectors.status import Status

TEXT = "text/plain; charset=utf-8"


class Server(ThreadingMixIn, WSGIServer):
    """Serves from its own threads until it is closed."""

    daemon_threads = True

    def __init__(
        self,
        listen: str,
        registry: CollectorRegistry,
        status: Callable[[], Status],
        ready: Callable[[], bool],
    ) -> None:
        self._metrics, self._status, self._ready = make_wsgi_app(registry), status, ready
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

    def _route(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        match environ["PATH_INFO"]:
            case "/metrics":
                return self._metrics(environ, start_response)
            case "/api/status":
                code, kind = HTTPStatus.OK, "application/json"
                body = json.dumps(self._status().to_json(), ensure_ascii=False)
            case "/healthz":
                code, kind, body = HTTPStatus.OK, TEXT, "alive"
            case "/readyz" if self._ready():
                code, kind, body = HTTPStatus.OK, TEXT, "consuming"
            case "/readyz":
                code, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, TEXT, "not consuming"
            case _:
                code, kind = HTTPStatus.NOT_FOUND, TEXT
                body = "see /metrics, /api/status, /healthz and /readyz"
        headers = [("Content-Type", kind), ("X-Content-Type-Options", "nosniff")]
        start_response(f"{code.value} {code.phrase}", headers)
        return [f"{body}\n".encode()]


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the log."""
