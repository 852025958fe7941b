"""Posting JSON to the user's endpoint."""

import io
import socket
import time
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.request import (
    HTTPHandler,
    HTTPRedirectHandler,
    HTTPSHandler,
    Request,
    build_opener,
)

TIMEOUT_S = 10


class _DeadlineReader(io.RawIOBase):
    """Reads a socket for `TIMEOUT_S` in all. A socket's own time-out starts anew with each byte."""

    def __init__(self, connection: socket.socket, stream: io.BufferedIOBase) -> None:
        self._connection = connection
        self._stream = stream
        self._deadline = time.monotonic() + TIMEOUT_S

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        remaining_s = self._deadline - time.monotonic()
        if remaining_s <= 0:
            raise TimeoutError("timed out")
        self._connection.settimeout(remaining_s)
        return self._stream.readinto1(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _DeadlineResponse(HTTPResponse):
    def __init__(self, connection: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(connection, *arguments, **options)
        self.fp = io.BufferedReader(_DeadlineReader(connection, self.fp))


class _DeadlineHandler(HTTPHandler, HTTPSHandler):
    """Opens connections whose whole reply has to come within `TIMEOUT_S`."""

    def do_open(self, http_class: Any, req: Request, **options: Any) -> HTTPResponse:
        def connect(host: str, **arguments: Any) -> HTTPConnection:
            connection = http_class(host, **arguments)
            connection.response_class = _DeadlineResponse
            return connection

        return super().do_open(connect, req, **options)


class _NoRedirects(HTTPRedirectHandler):
    """Refuses redirects, which turn a POST into a GET that would succeed without the event."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    """An HTTP endpoint that receives events as JSON.

    Parameters
    ----------
    url
        Its address. The path may be a secret, so it is never shown.
    token
        A bearer token to send with each event.
    """

    url: str = field(repr=False)
    token: str | None = field(default=None, repr=False)

    def post(self, event_id: str, body: str) -> str | None:
        """Send one event, and return what went wrong, or None if the endpoint answered 2xx.

        The event's id goes in the header `Idempotency-Key`, so that a retry can be recognised.
        """
        headers = {"Content-Type": "application/json", "Idempotency-Key": event_id}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        request = Request(self.url, data=body.encode(), headers=headers)
        try:
            with build_opener(_NoRedirects, _DeadlineHandler).open(request, timeout=TIMEOUT_S):
                return None
        except (OSError, HTTPException) as error:
            return str(error)
