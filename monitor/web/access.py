"""Who may see pictures, use the API and accept a drift."""

import hmac
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from werkzeug import Request, Response

RELAYED = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip")
SESSION_S = 30 * 86400


def is_loopback(address: str) -> bool:
    """
    >>> [is_loopback(a) for a in ("localhost:1", "[::1]:1", "127.0.0.1", ":1", "127.0.0.1.example")]
    [True, True, True, False, False]
    """
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    """With a token, those who show it. Without one, this machine's users, if only they can connect.

    A client's address is never enough: behind a proxy or a service mesh, all come from loopback.
    """

    def __init__(self, listen: str, token: str | None) -> None:
        self._is_private, self._token = is_loopback(listen), token
        self.has_token = bool(token)
        # The cookie hides the token. Its name differs by token, as cookies know no ports.
        signed = hmac.new((token or "").encode(), b"session", "sha256").hexdigest()
        self._cookie, self._session = f"driftwhy-{signed[:8]}", signed[8:]
        self.form_secret = secrets.token_urlsafe()  # which another site cannot read

    def allows(self, request: Request) -> bool:
        if self._token:
            scheme, _, shown = request.headers.get("Authorization", "").partition(" ")
            is_bearer = scheme.lower() == "bearer" and _same(shown, self._token)
            return is_bearer or _same(request.cookies.get(self._cookie, ""), self._session)
        # A site can point its own name at 127.0.0.1, and is then named in the Host header.
        is_direct = is_loopback(request.host) and not any(h in request.headers for h in RELAYED)
        return self._is_private and is_direct

    def is_own_form(self, request: Request) -> bool:
        return _same(request.form.get("secret", ""), self.form_secret)

    def sign_in(self, request: Request, response: Response) -> bool:
        if not (self._token and _same(request.form.get("token", "").strip(), self._token)):
            return False
        is_secure = request.headers.get("X-Forwarded-Proto") == "https"
        # Lax, so that the link in an alert arrives signed in.
        how = {"path": None, "httponly": True, "samesite": "Lax", "secure": is_secure}
        response.set_cookie(self._cookie, self._session, SESSION_S, **how)  # type: ignore[arg-type]
        return True


def _same(shown: str, secret: str) -> bool:
    return hmac.compare_digest(shown.encode(errors="replace"), secret.encode())
