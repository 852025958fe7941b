"""What KServe logs: a V1 or V2 request, in a binary or structured CloudEvent."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from connectors.errors import BadRecordError
from connectors.payloads import inference
from connectors.payloads.body import Body, Item, NoRequestError
from connectors.payloads.fields import find_images, parse, steps
from connectors.payloads.images import from_base64

# Where V1 model servers look for the image in an instance.
IMAGE_FIELDS = ("data", "image", "image_bytes", "b64")
# The JSON in front of binary tensors holds only their names and shapes.
MAX_JSON_IN_FRONT = 1 << 16


def decode(value: bytes, path: str | None) -> Body:
    document, binary = _split(value)
    if not (isinstance(document, dict) and "specversion" in document):
        return _request(document, binary, path)
    # The attributes get the names that binary mode gives them, so settings serve both modes.
    attributes = {
        f"ce_{name.lower()}": str(attribute)
        for name, attribute in document.items()
        if not name.startswith("data") and isinstance(attribute, str | int)
    }
    data = document.get("data")
    if isinstance(encoded := document.get("data_base64"), str):
        data, binary = _split(from_base64(encoded.encode()))
    elif isinstance(data, str):
        data = parse(data, "the event's data")
    return replace(_request(data, binary, path), headers=attributes)


def _split(value: bytes) -> tuple[Any, bytes]:
    """Return the JSON, and the tensors that V2's binary extension puts after it."""
    front = value[:MAX_JSON_IN_FRONT]
    if b'"binary_data_size"' not in front:
        return parse(value), b""
    try:
        # In Latin-1 a character is a byte, so the end is an offset into the value.
        _, end = json.JSONDecoder().raw_decode(front.decode("latin-1"))
    except (ValueError, RecursionError):
        end = len(value)
    return parse(value[:end]), value[end:]


def _request(document: Any, binary: bytes, path: str | None) -> Body:
    inputs = document.get("inputs") if isinstance(document, dict) else None
    if isinstance(inputs, list) and any(isinstance(i, dict) and "datatype" in i for i in inputs):
        return inference.from_json(document, binary, path)
    return Body(_instances(document, path), document)


def _instances(document: Any, path: str | None) -> Iterator[Item]:
    names = document.keys() if isinstance(document, dict) else set()
    batch = next((name for name in ("instances", "inputs") if name in names), None)
    if not batch and names & {"predictions", "outputs"}:
        raise NoRequestError("it is a response")
    if not batch:
        raise BadRecordError("the JSON has neither instances nor inputs; check --payload")
    instances = document[batch] if isinstance(document[batch], list) else [document[batch]]
    within = [step for step in steps(path or "") if step != batch]
    for instance in instances:
        if not isinstance(instance, dict):
            yield Item(instance, [document])
            continue
        usual = [name for name in IMAGE_FIELDS if name in instance][:1]
        scopes = [instance, {batch: instance}, document]
        image = None
        for image, inner in find_images(instance, within or usual):
            yield Item(image, [*inner, *scopes])
        if image is None:
            yield Item(None, scopes)  # counted as unusable, and the others keep their numbers
