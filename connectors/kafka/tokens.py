"""Tokens for SASL OAUTHBEARER, from a file or from an identity provider."""

import base64
import json
import logging
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

log = logging.getLogger(__name__)

# The client waits for a token on its one network thread.
TIMEOUT_S = 5
# The client reconnects many times a second, and the identity provider must not get as many calls.
RETRY_AFTER_S = 1
# This is assumed if the identity provider does not say how long its token lasts.
DEFAULT_LIFETIME_S = 60
MAX_REPLY_BYTES = 1 << 20


class TokenError(KafkaConnectionError):
    """No token is to be had now. The client takes this for a lost connection, and tries again."""


class Token(NamedTuple):
    """A bearer token, and the seconds for which it may be used."""

    text: str
    lifetime: float


class TokenProvider(AbstractTokenProvider):
    """Gives kafka-python a token for each login, and renews it after half of its lifetime.

    While a renewal fails, the old token serves until it expires.

    Parameters
    ----------
    fetch
        Returns a new token, or raises `TokenError`.
    extensions
        The SASL extensions to send with the token.
    """

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch = fetch
        self._extensions = dict(extensions)
        self._lock = threading.Lock()
        self._text = ""
        self._problem: str | None = None
        self._fetch_at = self._expires_at = time.monotonic()

    def token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._fetch_at:
                self._renew()
            if self._problem and time.monotonic() >= self._expires_at:
                raise TokenError(self._problem)
            return self._text

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _renew(self) -> None:
        started_at = time.monotonic()
        try:
            self._text, lifetime = self._fetch()
        except TokenError as error:
            self._problem = error.args[0]
            self._fetch_at = time.monotonic() + RETRY_AFTER_S
            if time.monotonic() < self._expires_at:
                log.warning("cannot renew the token for Kafka, which is still valid: %s", error)
        else:
            self._problem = None
            self._fetch_at = started_at + lifetime / 2
            self._expires_at = started_at + lifetime


def read_token(path: Path) -> Token:
    """The token in a file. It has no lifetime, so that each login reads the file again."""
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise TokenError(f"cannot read --sasl-token-file {path} as UTF-8 text: {error}") from None
    if not _is_token(text):
        raise TokenError(f"--sasl-token-file {path} must hold only the token, as one word")
    return Token(text, lifetime=0)


@dataclass(frozen=True)
class OAuthClient:
    """A client of an OAuth 2 or OIDC identity provider, which logs in with its id and secret.

    Parameters
    ----------
    url
        The provider's token endpoint.
    client_id, secret
        The client's credentials.
    scope
        The scopes to ask for, separated by spaces.
    tls
        The authorities that are trusted to sign the provider's certificate.
    """

    url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str | None
    tls: ssl.SSLContext

    def fetch_token(self) -> Token:
        """Ask for a new token, or raise `TokenError`."""
        try:
            with urlopen(self._request(), timeout=TIMEOUT_S, context=self.tls) as response:
                reply = response.read(MAX_REPLY_BYTES)
        except HTTPError as error:
            raise TokenError(
                f"{self.url} answered {error.code}{_error_code(error)}; check --sasl-token-url, "
                "--sasl-scope, and the client's id and secret in --sasl-username and the password"
            ) from None
        except (OSError, HTTPException) as error:
            raise TokenError(f"cannot reach --sasl-token-url {self.url}: {error}") from None
        return self._parse(reply)

    def _request(self) -> Request:
        form = {"grant_type": "client_credentials"}
        if self.scope:
            form["scope"] = self.scope
        request = Request(self.url, data=urlencode(form).encode())
        request.add_header("Accept", "application/json")
        # RFC 6749 has both parts escaped as in a form. A redirect must not pass them on.
        credentials = f"{quote_plus(self.client_id)}:{quote_plus(self.secret)}"
        encoded = base64.b64encode(credentials.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {encoded}")
        return request

    def _parse(self, reply: bytes) -> Token:
        try:
            fields = json.loads(reply)
            text = fields["access_token"]
            if _is_token(text):
                return Token(text, float(fields.get("expires_in") or DEFAULT_LIFETIME_S))
        except (ValueError, LookupError, TypeError):
            pass
        raise TokenError(
            f"{self.url} answered with no access token; --sasl-token-url must be the identity "
            "provider's token_endpoint"
        )


def _is_token(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]+", text))


def _error_code(error: HTTPError) -> str:
    """OAuth's word for a refusal, in brackets. The rest of the reply might repeat the secret."""
    try:
        return f" ({json.loads(error.read(MAX_REPLY_BYTES))['error']!r:.60})"
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return ""
