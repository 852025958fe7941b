"""The default Kafka record: the value is the image, the key its source, the headers the rest."""

import json
import math
from typing import Any

from pydantic import TypeAdapter, ValidationError

from connectors.record import Position, Record, Value

JSON_OBJECT = TypeAdapter(dict[str, Any])


def to_record(message: Any) -> Record:
    """Read a kafka-python `ConsumerRecord`."""
    headers = dict(message.headers)
    concepts, problem = {}, None
    try:
        concepts = JSON_OBJECT.validate_json(headers.get("concepts") or b"{}")
    except ValidationError as error:
        problem = f"the concepts header is not a JSON object: {error.errors()[0]['msg']}"
    return Record(
        Position(message.topic, message.partition, message.offset),
        id=_text(headers.get("id")) or f"{message.topic}:{message.partition}:{message.offset}",
        image=message.value,
        key=_text(message.key),
        time=message.timestamp / 1000 if message.timestamp > 0 else None,
        concepts={name: value for name, value in concepts.items() if _is_known(value)},
        problem=problem,
    )


def to_message(record: Record) -> dict[str, Any]:
    """Return the arguments of `KafkaProducer.send`."""
    headers = [("id", record.id.encode())]
    if record.concepts:
        headers.append(("concepts", json.dumps(dict(record.concepts)).encode()))
    return {
        "value": record.read(),
        "key": None if record.key is None else record.key.encode(),
        "headers": headers,
        "timestamp_ms": None if record.time is None else round(record.time * 1000),
    }


def _text(raw: bytes | None) -> str | None:
    return raw.decode(errors="backslashreplace") if raw else None


def _is_known(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, Value) and value != ""
