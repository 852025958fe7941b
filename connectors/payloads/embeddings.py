"""JSON with a model's embedding and class scores, in place of the image."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from connectors.errors import BadRecordError
from connectors.payloads.body import Body, Item
from connectors.payloads.fields import find_images, lookup, parse, steps
from connectors.payloads.images import to_array
from connectors.record import Features

DEFAULT_PATH = "embedding"
SCORES = ("probabilities", "logits")


def decode(value: bytes, path: str | None) -> Body:
    document = parse(value)
    return Body(_items(document, path or DEFAULT_PATH), document)


def to_json(features: Features) -> bytes:
    scores = {SCORES[features.are_logits]: features.scores.tolist()}
    return json.dumps({DEFAULT_PATH: features.embedding.tolist(), **scores}).encode()


def _items(document: Any, path: str) -> Iterator[Item]:
    found = None
    for found, scopes in find_images(document, steps(path)):
        name = next((name for name in SCORES if lookup(scopes, name) is not None), None)
        if not name:
            raise BadRecordError("it has an embedding, but neither probabilities nor logits")
        embeddings = np.atleast_2d(to_array(found)).astype(np.float32)
        scores = to_array(lookup(scopes, name)).astype(np.float32)
        if len(embeddings) == 1 and scores.ndim < 2:
            scores = scores.reshape(1, -1)
        if embeddings.ndim != 2 or scores.ndim > 2 or scores.shape[:1] != embeddings.shape[:1]:
            raise BadRecordError(f"it needs one flat embedding and one row of {name} per image")
        for embedding, row in zip(embeddings, scores, strict=True):
            yield Item(Features(embedding, np.atleast_1d(row), name == "logits"), scopes)
    if found is None:
        raise BadRecordError(f"found no embedding at {path!r}; check --image-from")
