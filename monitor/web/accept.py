"""The one route that changes anything. Only programs on the same machine may use it."""

from http import HTTPStatus
from ipaddress import IPv6Address, ip_address
from typing import Any

from pydantic import BaseModel, ValidationError

from connectors.errors import InputError
from monitor.acceptance import Acceptance

MAX_BYTES = 10_000
# A browser names its page's origin, and a proxy its client.
RELAYED = {"HTTP_ORIGIN", "HTTP_FORWARDED", "HTTP_X_FORWARDED_FOR", "HTTP_X_FORWARDED_PROTO"}


class Wish(BaseModel, extra="forbid"):
    incident: str = ""
    key: str | None = None
    undo: bool = False


def answer(environ: dict[str, Any], acceptance: Acceptance) -> tuple[HTTPStatus, str]:
    if environ["REQUEST_METHOD"] != "POST":
        return HTTPStatus.METHOD_NOT_ALLOWED, "use `driftwhy accept`"
    if not _is_local(environ["REMOTE_ADDR"]) or environ.keys() & RELAYED:
        return HTTPStatus.FORBIDDEN, "run `driftwhy accept` on the machine or in the pod of `run`"
    length = environ.get("CONTENT_LENGTH", "")
    body = environ["wsgi.input"].read(min(int(length), MAX_BYTES) if length.isdecimal() else 0)
    try:
        wish = Wish.model_validate_json(body)
        done = acceptance.undo() if wish.undo else acceptance.accept(wish.incident, wish.key)
    except ValidationError:
        return HTTPStatus.BAD_REQUEST, 'send {"incident": ID, "key": KEY} or {"undo": true}'
    except InputError as error:
        return HTTPStatus.CONFLICT, str(error)
    return HTTPStatus.OK, done


def _is_local(client: str) -> bool:
    address = ip_address(client)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_loopback
