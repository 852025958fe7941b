"""Any JSON document with images at a path."""

from connectors.payloads.body import Body
from connectors.payloads.fields import find_images, parse, steps

DEFAULT_PATH = "image"


def decode(value: bytes, path: str | None) -> Body:
    document, path = parse(value), path or DEFAULT_PATH
    is_name = isinstance(document, dict) and path in document  # a name may have dots in it
    return Body(find_images(document, [path] if is_name else steps(path)), document)
