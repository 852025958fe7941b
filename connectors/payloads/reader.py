"""A Kafka message to its records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from connectors.errors import BadRecordError
from connectors.limits import MAX_CONCEPTS, MAX_IMAGES, MAX_NAME, MAX_RECORD_BYTES
from connectors.payloads import document, embeddings, kserve, raw, seldon
from connectors.payloads.body import Item, NoRequestError, OtherModelError
from connectors.payloads.fields import lookup, parse
from connectors.payloads.images import to_image
from connectors.record import Position, Record, Scale, Value

Payload = Literal["raw", "json", "kserve", "seldon", "embeddings"]
Headers = Mapping[str, bytes | str | None]

DECODERS = {
    "raw": raw.decode,
    "json": document.decode,
    "kserve": kserve.decode,
    "seldon": seldon.decode,
    "embeddings": embeddings.decode,
}
# The header that marks the messages of `driftwhy encode`.
ENCODED = "driftwhy-observations"


@dataclass(frozen=True)
class Reader:
    """Each `_from` is the name of a header, or else a path to a field."""

    payload: Payload = "raw"
    image_from: str | None = None
    id_from: str | None = None
    key_from: str | None = None
    concept_from: Sequence[tuple[str, str]] = ()  # a concept's name, and where it is
    match: Sequence[tuple[str, str]] = ()  # values given for one name are alternatives
    ignore: frozenset[str] = frozenset()  # in lower case
    tensors: Scale = "auto"
    model_version: str | None = None

    def read(self, message: Any) -> list[Record]:
        """Return a record for each image of a kafka-python `ConsumerRecord`.

        A message without any still gives one record, which says why, so that it is counted.
        """
        blank = Record(
            Position(message.topic, message.partition, message.offset),
            id=f"{message.topic}:{message.partition}:{message.offset}",
            image=b"",
            key=_text(message.key),
            time=message.timestamp / 1000 if message.timestamp > 0 else None,
        )
        headers: dict[str, Any] = {name.lower(): value for name, value in message.headers}
        try:
            items = self._items(message.value, headers)
            # A fault here refuses the whole message, or each image would parse it anew.
            records = [
                self._described(replace(blank, id=id), _Metadata(headers, items, index))
                for index, id in enumerate(self._ids(items, headers, blank.id))
            ]
        except OtherModelError as reason:
            return [replace(blank, image=None, problem=str(reason), passed="other_model")]
        except NoRequestError as reason:
            return [replace(blank, image=None, problem=str(reason))]
        except BadRecordError as problem:
            return [replace(blank, problem=str(problem))]
        return list(map(self._with_image, records, items))

    def _items(self, value: bytes | None, headers: dict[str, Any]) -> list[Item]:
        """Return the message's images, and add its envelope's attributes to `headers`."""
        if value is None:
            raise NoRequestError("it is a tombstone")
        if ENCODED in headers:
            raise BadRecordError("it holds observations from `encode`; use `run --encoded`")
        self._require_wanted(headers, None, final=False)
        try:
            if len(value) > MAX_RECORD_BYTES:
                raise BadRecordError(f"it has more than {MAX_RECORD_BYTES >> 20} MiB")
            body = DECODERS[self.payload](value, self.image_from)
        except BadRecordError:
            self._require_wanted(headers, None)  # another model's format is no fault
            raise
        headers.update(body.headers)
        self._require_wanted(headers, body.fields)
        self._require_version(headers, body.fields)
        items = list(islice(body.items, MAX_IMAGES + 1))
        if len(items) > MAX_IMAGES:
            raise BadRecordError(f"it has more than {MAX_IMAGES} images")
        if not items:
            raise BadRecordError("found no image in it; check --image-from")
        return items

    def _require_wanted(self, headers: Headers, fields: Any, final: bool = True) -> None:
        """Pass over responses and other models' requests. Until `final`, fields may yet match."""
        if (_text(headers.get("ce_type")) or "").endswith(".response"):
            raise NoRequestError("it is a response")
        for name, _ in self.match:
            found = _header(headers, name)
            text = _text(lookup([fields], name) if found is None else found)
            if (final or found is not None) and (name, text) not in self.match:
                has = f"its {name} is {text!r:.80}" if text else f"it has no {name}"
                raise NoRequestError(f"--match leaves it out: {has}")

    def _require_version(self, headers: Headers, fields: Any) -> None:
        found = _text(_header(headers, "model_version") or lookup([fields], "model_version"))
        if found and self.model_version and found != self.model_version:
            raise OtherModelError(
                f"its model_version is {found!r:.80}, and the baseline's {self.model_version!r}"
            )

    def _ids(self, items: list[Item], headers: Headers, position: str) -> list[str]:
        """Use the images' own ids if they tell them apart, and else number the message's."""
        name = self.id_from or "id"
        own = [_text(_Metadata({}, items, index).get(name)) for index in range(len(items))]
        if len(ids := list(dict.fromkeys(filter(None, own)))) == len(items):
            return ids
        shared = _text(_header(headers, name) or headers.get("x-request-id")) or own[0] or position
        if len(items) == 1 or len(shared) > MAX_NAME:
            return [shared] * len(items)
        return [f"{shared}#{index}" for index in range(len(items))]

    def _described(self, record: Record, metadata: "_Metadata") -> Record:
        key = _text(metadata.get(self.key_from)) if self.key_from else record.key
        if "key" in self.ignore or not (self.key_from or self._names_a_source(key, metadata)):
            key = None
        concepts = self._concepts(metadata)
        if max(map(len, (record.id, key or "", *concepts))) > MAX_NAME:
            raise BadRecordError(f"its id, key or a concept's name is over {MAX_NAME} characters")
        position = replace(record.position, index=metadata.index)
        return replace(record, position=position, key=key, concepts=concepts)

    def _with_image(self, record: Record, item: Item) -> Record:
        try:
            return replace(record, image=to_image(item.image, self.tensors))
        except BadRecordError as problem:
            return replace(record, problem=str(problem))

    def _names_a_source(self, key: str | None, metadata: "_Metadata") -> bool:
        """Serving systems key a message by its request, which says nothing of the image."""
        if self.payload not in ("kserve", "seldon"):
            return True
        requests = {_text(metadata.get(name)) for name in ("id", "x-request-id")}
        return bool(key) and not requests & {key, str(key).partition(".")[2]}

    def _concepts(self, metadata: "_Metadata") -> dict[str, Value]:
        usual = metadata.get("concepts")
        if usual and isinstance(usual, bytes):
            usual = parse(usual, "the concepts header")
            if not isinstance(usual, dict):
                raise BadRecordError("the concepts header is not a JSON object")
        groups = [_as_object(usual) or {}]
        for name, where in self.concept_from:
            found = metadata.get(where)
            group = _as_object(found)
            groups.append({name: found} if group is None else group)
        if sum(map(len, groups)) > MAX_CONCEPTS:
            raise BadRecordError(f"it has more than {MAX_CONCEPTS} concepts")
        return {
            name: value
            for group in groups
            for name, written in group.items()
            if name.lower() not in self.ignore and (value := _value(written)) is not None
        }


@dataclass(frozen=True)
class _Metadata:
    """The headers and fields that describe one image of a message."""

    headers: Headers
    items: Sequence[Item]
    index: int

    def get(self, name: str) -> Any:
        if (found := _header(self.headers, name)) is not None:
            return found
        found = lookup(self.items[self.index].scopes, name)
        if isinstance(found, list) and len(found) in (1, len(self.items)):
            return found[self.index % len(found)]  # a value for all images, or one for each
        return found


def _header(headers: Headers, name: str) -> bytes | str | None:
    return headers.get(name.lower(), headers.get(f"ce_{name.lower()}"))


def _as_object(found: Any) -> dict[str, Any] | None:
    if isinstance(found, bytes | str) and found[:1] in (b"{", "{"):
        found = parse(found, "an object of concepts")
    return found if isinstance(found, dict) else None


def _text(found: Any) -> str | None:
    if isinstance(found, bytes):
        return found.decode(errors="backslashreplace") or None
    if isinstance(found, bool):
        return str(found).lower()
    return str(found) or None if isinstance(found, Value) else None


def _value(written: Any) -> Value | None:
    """Return a concept's value, or None if it is unknown. A long text is prose, and no value."""
    if isinstance(written, bytes | str):
        return _text(written) if len(written) <= MAX_NAME else None
    if isinstance(written, float):
        return written if math.isfinite(written) else None
    return written if isinstance(written, int) else None
