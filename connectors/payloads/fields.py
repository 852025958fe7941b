"""JSON, and paths into it."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from connectors.errors import BadRecordError
from connectors.payloads.body import Item


def parse(text: bytes | str, what: str = "the value") -> Any:
    """Parse JSON. The parser itself refuses more than 200 levels."""
    try:
        return from_json(text)
    except ValueError as error:
        raise BadRecordError(f"{what} is not JSON: {error}") from None


@lru_cache(maxsize=256)
def steps(path: str) -> tuple[str, ...]:
    """Split a path, which may also be spelled as JSONPath or as a JSON pointer.

    >>> {steps(path) for path in ("frames.0.jpeg", "$.frames[0].jpeg", "/frames/0/jpeg")}
    {('frames', '0', 'jpeg')}
    """
    return tuple(step for step in re.split(r"[./\[\]]", path) if step not in ("", "$", "*"))


def lookup(scopes: Sequence[Any], path: str) -> Any:
    """Return what the first scope to have the path holds there, or None."""
    for node in scopes:
        if isinstance(node, Mapping) and node.get(path) is not None:
            return node[path]
        for step in steps(path):
            node = _child(node, step)
        if node is not None:
            return node
    return None


def find_images(node: Any, path: Sequence[str]) -> Iterator[Item]:
    """Follow a path, through every element of a list that it does not index."""
    if isinstance(node, list) and (not path[0].isdecimal() if path else not _is_one_image(node)):
        for element in node:
            yield from find_images(element, path)
    elif not path:
        yield Item(node)
    elif (child := _child(node, path[0])) is not None:
        for image, scopes in find_images(child, path[1:]):
            # Each image sees only its own element of a batch, so that paths to its fields work.
            own = {path[0]: scopes[-1] if scopes else image}
            yield Item(image, [*scopes, ChainMap(own, node) if isinstance(node, dict) else own])


def _child(node: Any, step: str) -> Any:
    if isinstance(node, list):
        return node[int(step)] if step.isdecimal() and int(step) < len(node) else None
    return node.get(step) if isinstance(node, Mapping) else None


def _is_one_image(node: Any) -> bool:
    """Whether lists end in numbers within three levels."""
    for _ in range(3):
        if isinstance(node, list) and node:
            node = node[0]
    return isinstance(node, int | float)
