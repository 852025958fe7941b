"""Posting JSON to the user's endpoint."""

from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.request import HTTPRedirectHandler, Request, build_opener

TIMEOUT_S = 10


class _NoRedirects(HTTPRedirectHandler):
    """A redirected POST becomes a GET, which would succeed without the event."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # its path may be a secret
    token: str | None = field(default=None, repr=False)

    def post(self, id: str, body: str) -> str | None:
        """Return what went wrong, or None if the endpoint answered 2xx."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": id}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        request = Request(self.url, body.encode(), headers)
        try:
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_S):
                return None
        except (OSError, HTTPException) as error:
            return str(error)
