"""One HTTP request, with a limit on its whole time and on the size of its answer."""

import asyncio
import atexit
import ssl
import threading
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from connectors.remote.errors import RequestError

_starting = threading.Lock()


class Response(NamedTuple):
    """A server's answer. `body` is None if it is over the limit, and `location` may be empty."""

    status: int
    body: bytes | None
    location: str

    @property
    def summary(self) -> str:
        """The status in words, such as "it answers 404 Not Found"."""
        phrases = {status.value: status.phrase for status in HTTPStatus}
        return f"it answers {self.status} {phrases.get(self.status, '')}".strip()


def get(
    url: str,
    timeout_s: float,
    max_bytes: int,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> Response:
    """Send one GET request, and follow no redirect. Any thread may call this.

    Parameters
    ----------
    url
        The address, which is percent-encoded already and is sent as it stands.
    timeout_s
        The most time from connecting to the answer's last byte.
    max_bytes
        The most bytes of the body to read, after any decompression.
    headers
        Further headers of the request.
    tls
        The certificates to trust and to present. By default the system's are trusted.

    Raises
    ------
    RequestError
        If no whole answer has come in time.
    """
    with _starting:
        loop, session = _client()

    async def request() -> Response:
        address = URL(url, encoded=True)
        answer = session.get(
            address,
            headers=headers,
            allow_redirects=False,
            proxy=_proxy(address.scheme, address.host),
            ssl=tls or True,
        )
        async with asyncio.timeout(timeout_s), answer as response:
            body = await _read(response, max_bytes)
            return Response(response.status, body, response.headers.get("Location", ""))

    try:
        return asyncio.run_coroutine_threadsafe(request(), loop).result()
    except TimeoutError:
        raise RequestError(f"it gave no whole answer within {timeout_s:g} s") from None
    except aiohttp.ClientResponseError:
        # This error's text has the whole address, which may hold a signature.
        raise RequestError("its answer is not HTTP") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise RequestError(" ".join(str(error).partition("?")[0].split())) from None


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> bytes | None:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


@cache
def _proxy(scheme: str, host: str) -> str | None:
    """Return the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY give for a host."""
    return None if proxy_bypass(host) else getproxies().get(scheme)


@cache
def _client() -> tuple[asyncio.AbstractEventLoop, aiohttp.ClientSession]:
    """Start the process's pool of connections on a thread of its own.

    It is asynchronous because blocking clients limit only each read, and so never give up on a
    server that drips its answer.
    """

    async def new_session() -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
        )

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="http", daemon=True).start()
    session = asyncio.run_coroutine_threadsafe(new_session(), loop).result()
    atexit.register(lambda: asyncio.run_coroutine_threadsafe(session.close(), loop).result())
    return loop, session
