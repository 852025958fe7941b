"""A request of the Open Inference Protocol (V2), which KServe and Seldon share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from connectors.errors import BadRecordError
from connectors.limits import MAX_CONCEPTS, MAX_IMAGES
from connectors.payloads.body import Body, Item
from connectors.payloads.images import MIN_FILE, is_one_image, may_be_a_file, to_array

DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"}
DTYPES |= {f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)}
DTYPES |= {f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)}


class SeveralInputsError(BadRecordError):
    def __init__(self, names: list[str], listing: str) -> None:
        super().__init__(f"several inputs may hold images; name one with --image-from {listing}")
        self.names = names


@dataclass(frozen=True)
class Input:
    name: str
    datatype: str
    shape: tuple[int, ...]
    data: bytes | Sequence[Any]  # packed, or a list of elements

    def elements(self) -> Any:
        """Return a list for BYTES, and otherwise an array of the input's shape."""
        if self.datatype == "BYTES":
            if isinstance(self.data, bytes):
                return _unpack(self.data)
            return [e for row in self.data for e in (row if isinstance(row, list) else [row])]
        try:
            if isinstance(self.data, bytes):
                return np.frombuffer(self.data, DTYPES[self.datatype]).reshape(self.shape)
            return to_array(self.data).reshape(self.shape)
        except (KeyError, ValueError):
            raise BadRecordError(
                f"the input {self.name!r:.80} is not {self.datatype:.20} of shape "
                f"{list(self.shape[:8])}"
            ) from None

    @property
    def holds_images(self) -> bool:
        if self.datatype == "BYTES":
            return any(map(may_be_a_file, self.elements()[:1]))
        is_files = self.datatype == "UINT8" and self.shape[-1:] >= (MIN_FILE,)
        return len(self.shape) > 2 or is_files


def to_body(
    inputs: Sequence[Input], about: dict[str, Any], parameters: dict[str, Any], name: str | None
) -> Body:
    """Parameters, and small inputs beside the images, are fields under their own names."""
    fields = parameters | about | {"parameters": parameters}
    return Body(_items(inputs, fields, name), fields)


def _items(inputs: Sequence[Input], fields: dict[str, Any], name: str | None) -> Iterator[Item]:
    if len(inputs) > MAX_CONCEPTS:
        raise BadRecordError(f"it has more than {MAX_CONCEPTS} inputs")
    found = [i for i in inputs if (i.name == name if name else i.holds_images)]
    if len(found) != 1:
        names = ", ".join(f"{i.name!r:.80} {list(i.shape[:8])}" for i in inputs[:8]) or "none"
        listing = f"(inputs: {names})"
        if found:
            raise SeveralInputsError([i.name for i in found], listing)
        if name:
            raise BadRecordError(f"no input is named {name!r} {listing}")
        raise BadRecordError(f"no input holds image files, and flat tensors are not read {listing}")
    small = (i for i in inputs if i is not found[0] and math.prod(i.shape[:8]) <= MAX_IMAGES)
    scopes = [fields | {i.name: _listed(i) for i in small}]
    for image in _images(found[0]):
        yield Item(image, scopes)


def _images(tensor: Input) -> Any:
    elements = tensor.elements()
    if isinstance(elements, list):
        return elements
    if tensor.datatype == "UINT8" and elements.ndim <= 2:
        return (row.astype(np.uint8).tobytes() for row in np.atleast_2d(elements))
    return [elements] if elements.ndim < 3 or is_one_image(elements.shape) else elements


def _listed(tensor: Input) -> list[Any]:
    if tensor.datatype != "BYTES" and not isinstance(tensor.data, bytes):
        return list(tensor.data)  # as written, since float32 would round a long id
    elements = tensor.elements()
    return elements if isinstance(elements, list) else elements.ravel().tolist()


def _unpack(packed: bytes) -> list[bytes]:
    """Split elements that each follow their length, in four bytes."""
    elements: list[bytes] = []
    end = 0
    while end < len(packed) and len(elements) <= MAX_IMAGES:
        start = end + 4
        end = start + int.from_bytes(packed[end:start], "little")
        if end > len(packed):
            raise BadRecordError("a BYTES element is longer than its input")
        elements.append(packed[start:end])
    return elements


class _Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class _JsonInput(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    data: Any = None
    parameters: _Parameters | None = None


class _JsonRequest(BaseModel):
    inputs: Annotated[list[_JsonInput], Field(fail_fast=True)]
    parameters: dict[str, Any] | None = None


def from_json(document: dict[str, Any], binary: bytes, name: str | None) -> Body:
    try:
        request = _JsonRequest.model_validate(document)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        place = ".".join(map(str, error["loc"]))
        raise BadRecordError(f"it is not a V2 request: {place}: {error['msg']}") from None
    inputs, end = [], 0
    for given in request.inputs:
        data: bytes | list[Any] = given.data if isinstance(given.data, list) else [given.data]
        if given.parameters and (size := given.parameters.binary_data_size):
            data, end = binary[end : end + size], end + size
        inputs.append(Input(given.name, given.datatype, tuple(given.shape), data))
    return to_body(inputs, document, request.parameters or {}, name)
