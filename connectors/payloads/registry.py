"""The list of payload formats. The settings, the reader and `peek` all follow from it."""

import importlib
from functools import cache
from typing import NamedTuple

from connectors.payloads.base import PayloadFormat


class Entry(NamedTuple):
    """The module in this package that defines a `FORMAT`, and what --help calls that format."""

    module: str
    summary: str


# The modules are named and not imported, because --help must not wait for NumPy. `peek` tries the
# formats in this order, so json, which finds an image in almost any document, stays last.
FORMATS = {
    "raw": Entry("raw", "an image file"),
    "kserve": Entry("kserve", "a request that KServe logs"),
    "seldon": Entry("seldon", "a request of Seldon Core 2"),
    "avro": Entry("avro", "Avro with an image"),
    "embeddings": Entry("embeddings", "JSON with an embedding and class scores"),
    "json": Entry("document", "any JSON with an image"),
}


@cache
def load_format(name: str) -> PayloadFormat:
    """Import the format that has this name in `FORMATS`.

    Examples
    --------
    >>> load_format("embeddings").holds_embeddings
    True
    """
    module = importlib.import_module(f"connectors.payloads.{FORMATS[name].module}")
    return module.FORMAT
