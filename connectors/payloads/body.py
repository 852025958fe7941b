"""What every decoder makes of a message's value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class NoRequestError(Exception):
    """The message is not meant to hold an image, as a model's response is not."""


class OtherModelError(NoRequestError):
    """The message is for another version of the model than the baseline's."""


class Item(NamedTuple):
    """One image of a message."""

    image: Any  # as it was written: bytes, base64 text, numbers or `Features`
    scopes: Sequence[Any] = ()  # the JSON objects around it, innermost first


@dataclass(frozen=True)
class Body:
    # Lazy, so that another model's message is passed over before it can be found wanting.
    items: Iterable[Item]
    fields: Any = None  # JSON that describes the whole message
    headers: Mapping[str, str] = field(default_factory=dict)  # those that an envelope carried
