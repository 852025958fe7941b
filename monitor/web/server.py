"""Metrics, probes and the status over HTTP."""

import json
import socket
import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app

from connectors.errors import InputError
from connectors.export import Suspect, to_csv
from connectors.status import Status
from monitor.acceptance import Acceptance
from monitor.web import accept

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
        suspects: Callable[[str], Iterable[Suspect]],
        acceptance: Acceptance,
    ) -> None:
        self._suspects, self._acceptance = suspects, acceptance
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
        if environ["PATH_INFO"] == "/metrics":
            return self._metrics(environ, start_response)
        code, kind, body = self._answer(environ)
        headers = [("Content-Type", kind), ("X-Content-Type-Options", "nosniff")]
        start_response(f"{code.value} {code.phrase}", headers)
        return [body]

    def _answer(self, environ: dict[str, Any]) -> tuple[HTTPStatus, str, bytes]:
        match environ["PATH_INFO"].split("/")[1:]:
            case ["api", "accept"]:
                code, words = accept.answer(environ, self._acceptance)
                return code, TEXT, f"{words}\n".encode()
            case ["api", "status"]:
                body = json.dumps(self._status().to_json(), ensure_ascii=False)
                return HTTPStatus.OK, "application/json", f"{body}\n".encode()
            case ["api", "incidents", id, "export.csv"]:
                if all(incident.id != id for incident in self._status().incidents):
                    return HTTPStatus.NOT_FOUND, TEXT, b"no such incident; see /api/status\n"
                return HTTPStatus.OK, "text/csv; charset=utf-8", to_csv(self._suspects(id))
            case ["healthz"]:
                return HTTPStatus.OK, TEXT, b"alive\n"
            case ["readyz"] if self._ready():
                return HTTPStatus.OK, TEXT, b"consuming\n"
            case ["readyz"]:
                return HTTPStatus.SERVICE_UNAVAILABLE, TEXT, b"not consuming\n"
        return HTTPStatus.NOT_FOUND, TEXT, b"see /metrics, /api/status, /healthz and /readyz\n"


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the log."""
