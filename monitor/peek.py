"""What a reader makes of some messages, in words, and which setting would make more of them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from connectors.errors import BadRecordError
from connectors.payloads.fields import parse
from connectors.payloads.images import may_be_a_file
from connectors.payloads.reader import Reader
from connectors.record import Record, Tensor
from monitor.encoding.decode import decode

SHOWN = 8  # of a message's images, headers and concepts
MAX_PATHS = 50


def describe(reader: Reader, message: Any) -> Iterator[str]:
    records = reader.read(message)
    yield f"{records[0].place}, {len(message.value or b''):,} bytes"
    if message.headers:
        yield f"  headers: {_short([name for name, _ in message.headers])}"
    for record in records[:SHOWN]:
        if record.image is None:
            yield f"  passed over: {record.problem}"
            continue
        try:
            yield f"  {_image(record)}, id {record.id!r}, key {record.key!r}"
        except BadRecordError as problem:
            yield f"  invalid: {problem}"
            continue
        if record.concepts:
            yield f"    concepts: {_short([f'{n}={v!r}' for n, v in record.concepts.items()])}"
        for flag, name in _absent(reader, message, record):
            yield f"    {flag} {name} finds nothing here"
    if len(records) > SHOWN:
        yield f"  and {len(records) - SHOWN} more images"


def understood(reader: Reader, messages: Sequence[Any]) -> int:
    count = 0
    for record in (record for message in messages for record in reader.read(message)):
        try:
            count += bool(_image(record))
        except BadRecordError:
            continue
    return count


def advise(reader: Reader, messages: Sequence[Any]) -> str:
    """Try other settings on the messages, and name the first that finds an image."""
    unmatched = replace(reader, match=())
    if reader.match and understood(unmatched, messages):
        return "--match leaves out all that hold one: change it, or read more with --count"
    others = [replace(unmatched, payload=p, image_from=None) for p in ("raw", "kserve", "seldon")]
    paths = dict.fromkeys(path for message in messages for path in _paths(message.value))
    others += [replace(unmatched, payload="kserve", image_from=_in_instance(p)) for p in paths]
    others += [replace(unmatched, payload="json", image_from=path) for path in paths]
    for other in others:
        if understood(other, messages):
            path = f" --image-from {shlex.quote(other.image_from)}" if other.image_from else ""
            return f"use --payload {other.payload}{path}"
    if all(record.image is None for message in messages for record in reader.read(message)):
        return "none is a request for this model: check --topic and --match, or raise --count"
    return "no other --payload finds one either: check --topic, and --image-from against the above"


def _image(record: Record) -> str:
    if record.problem:
        raise BadRecordError(record.problem)
    if isinstance(record.image, Tensor):
        values = record.image.values
        height, width, channels = values.shape
        return f"tensor {width}×{height}×{channels} from {values.min():g} to {values.max():g}"
    return "image {}×{}".format(*decode(record.read()).size)


def _absent(reader: Reader, message: Any, record: Record) -> Iterator[tuple[str, str]]:
    if reader.key_from and record.key is None:
        yield "--key-from", reader.key_from
    for source in reader.concept_from:
        alone, none = (replace(reader, concept_from=s).read(message) for s in ([source], []))
        if alone[record.position.index].concepts == none[record.position.index].concepts:
            yield "--concept-from", source[1]


def _paths(value: bytes | None) -> list[str]:
    try:
        return list(islice(_walk(parse(value or b""), ""), MAX_PATHS))
    except BadRecordError:
        return []


def _walk(node: Any, path: str) -> Iterator[str]:
    """Yield the paths to base64 texts and to arrays of arrays."""
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _walk(child, f"{path}.{name}" if path else name)
    elif isinstance(node, list) and node and not isinstance(node[0], list):
        yield from _walk(node[0], path)
    elif isinstance(node, list) or may_be_a_file(node):
        yield path or "."


def _in_instance(path: str) -> str:
    return re.sub(r"^(data\.)?(instances|inputs)\.", "", path)


def _short(texts: list[str]) -> str:
    more = f" and {len(texts) - SHOWN} more" if len(texts) > SHOWN else ""
    return ", ".join(text[:80] for text in texts[:SHOWN]) + more
