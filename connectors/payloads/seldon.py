"""What Seldon Core 2 puts on its topics: a V2 `ModelInferRequest` in protobuf."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from connectors.errors import BadRecordError
from connectors.limits import MAX_CONCEPTS
from connectors.payloads import kserve
from connectors.payloads.body import Body, NoRequestError
from connectors.payloads.inference import Input, to_body

# The fields that are read, by number; a star marks a repeated one. Declared here because
# generated code is tied to one range of protobuf's releases.
SCHEMA = {
    "Request": {
        1: "string model_name",
        2: "string model_version",
        3: "string id",
        4: "*Entry parameters",
        5: "*Input inputs",
        7: "*bytes raw_input_contents",
    },
    "Entry": {1: "string key", 2: "Parameter value"},
    "Parameter": {1: "bool flag", 2: "int64 whole", 3: "string text", 4: "double real"},
    "Input": {1: "string name", 2: "string datatype", 3: "*int64 shape", 5: "Contents contents"},
    "Contents": {
        number: f"*{kind} {kind}_contents"
        for number, kind in enumerate(
            ("bool", "int32", "int64", "uint32", "uint64", "float", "double", "bytes"), 1
        )
    },
}
# A schema registry puts a zero, a schema's id and a message's index in front. No field starts so.
FRAMING = 6


def decode(value: bytes, path: str | None) -> Body:
    if value.startswith(b"{"):
        return kserve.decode(value, path)  # a request that came by REST stays JSON
    try:
        request = _request_class().FromString(value[FRAMING:] if value[:1] == b"\0" else value)
    except DecodeError:
        raise BadRecordError("the value is not a ModelInferRequest; check --payload") from None
    if not 0 < len(request.inputs) <= MAX_CONCEPTS or len(request.parameters) > MAX_CONCEPTS:
        raise BadRecordError("the value is not a ModelInferRequest, or has too many or no inputs")
    packed = request.raw_input_contents
    inputs = [
        Input(i.name, i.datatype, tuple(i.shape), packed[n] if n < len(packed) else _contents(i))
        for n, i in enumerate(request.inputs)
    ]
    # A response has the same field numbers, apart from those of its packed contents.
    if not packed and not any(i.data and (i.holds_images or i.name == path) for i in inputs):
        raise NoRequestError("it has no tensor of images, so it is taken for a response")
    about = {name: getattr(request, name) for name in ("model_name", "model_version", "id")}
    parameters = {e.key: v for e in request.parameters for _, v in e.value.ListFields()}
    return to_body(inputs, about, parameters, path)


def _contents(tensor: Any) -> list[Any]:
    return [element for _, elements in tensor.contents.ListFields() for element in elements]


@cache
def _request_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.lstrip("*").split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if declaration[0] == "*" else field.LABEL_OPTIONAL
            if kind in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Request"))
