"""An identity provider's token endpoint on loopback, whose tokens the test broker accepts."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote_plus

from tests.services.security import SCOPE, USER

SECRET = "p+ss: wörd%20"


def jwt(lifetime=600, scope=SCOPE):
    """An unsigned JSON web token, which is the kind that Kafka's built-in validator reads."""
    claims = {"sub": USER, "scope": scope.split(), "exp": time.time() + lifetime}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    return "".join(f"{base64.urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)


@dataclass
class Provider:
    """The endpoint's state, which a test may change while it runs."""

    url: str = ""
    lifetime: float = 600
    is_down: bool = False
    issued: list[str] = field(default_factory=list)
    n_refused: int = 0

    def answer(self, path, authorization, form):
        """Return the HTTP status and the document for a request."""
        if path != "/token":
            return 200, {"issuer": "a page that is not the token endpoint"}
        credentials = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        is_known = [unquote_plus(part) for part in credentials.split(":")] == [USER, SECRET]
        if self.is_down or not is_known or form["grant_type"] != "client_credentials":
            self.n_refused += 1
            return (503, {}) if self.is_down else (401, {"error": "invalid_client"})
        self.issued.append(jwt(self.lifetime, form.get("scope", "profile")))
        return 200, {"access_token": self.issued[-1], "expires_in": self.lifetime}


@contextmanager
def identity_provider(security):
    """Serve the endpoint over TLS, with the broker's certificate, and yield its `Provider`."""
    provider = Provider()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            status, document = provider.answer(self.path, self.headers["Authorization"], form)
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(security.folder / "broker.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        provider.url = f"https://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()
