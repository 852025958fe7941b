"""The default Kafka record: the value is the image, the key its source, the headers the rest."""

import json
from typing import Any

from connectors.payloads.body import Body, Item
from connectors.payloads.embeddings import to_json
from connectors.record import Features, Record


def decode(value: bytes, path: str | None) -> Body:
    return Body([Item(value)])


def to_message(record: Record) -> dict[str, Any]:
    """Return the arguments of `KafkaProducer.send`."""
    headers = [("id", record.id.encode())]
    if record.concepts:
        headers.append(("concepts", json.dumps(dict(record.concepts)).encode()))
    return {
        "value": to_json(record.image) if isinstance(record.image, Features) else record.read(),
        "key": None if record.key is None else record.key.encode(),
        "headers": headers,
        "timestamp_ms": None if record.time is None else round(record.time * 1000),
    }
