"""An image as messages write it: encoded bytes, base64 text or numbers."""

import binascii
import re
from typing import Any

import numpy as np

from connectors.errors import BadRecordError
from connectors.record import Features, Scale, Tensor

# Fewer bytes than these are a name or a code, and not an image file.
MIN_FILE = 64
DATA_URI = re.compile(rb"data:[^,]{0,200};base64,")
# Every image format has a byte near its start that base64 lacks.
BASE64 = re.compile(DATA_URI.pattern + rb"|[\w+/=\r\n-]{%d}" % MIN_FILE)
# Two axes that are this unequal hold a batch of flattened images, and not one greyscale image.
FLAT = 16
URL_SAFE = bytes.maketrans(b"-_", b"+/")


def to_image(written: Any, scale: Scale) -> bytes | Tensor | Features:
    if isinstance(written, Features):
        return written
    if isinstance(written, dict) and "b64" in written:
        written = written["b64"]
    if isinstance(written, str):
        return from_base64(written.encode())
    if isinstance(written, bytes):
        return from_base64(written) if BASE64.match(written) else written
    if isinstance(written, list):
        written = to_array(written)
    if not isinstance(written, np.ndarray):
        raise BadRecordError("the image is neither base64 text nor an array; check --image-from")
    return Tensor(_channels_last(written), scale)


def may_be_a_file(written: Any) -> bool:
    """Tell an image file from a name, a sentence or JSON."""
    if isinstance(written, str):
        return bool(BASE64.match(written.encode()))
    if isinstance(written, bytes):
        return len(written) >= MIN_FILE and (not written.isascii() or bool(BASE64.match(written)))
    return isinstance(written, dict) and "b64" in written


def from_base64(text: bytes) -> bytes:
    """Decode either alphabet, with or without padding, line breaks or a data URI's start."""
    if start := DATA_URI.match(text):
        text = text[start.end() :]
    text = text.translate(URL_SAFE, b" \r\n=")
    try:
        return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
    except binascii.Error as error:
        raise BadRecordError(f"the image is not base64: {error}") from None


def to_array(numbers: Any) -> np.ndarray:
    """Return integers from 0 to 255 as bytes, which leaves no doubt about their scale."""
    first = numbers
    while isinstance(first, list) and first:
        first = first[0]
    try:
        if isinstance(first, int | float):
            with np.errstate(all="ignore"):
                # Without a type, one long text among the numbers would set the width of them all.
                values = np.asarray(numbers, dtype=np.float32)
                levels = values.astype(np.uint8)
            return levels if isinstance(first, int) and np.array_equal(levels, values) else values
    except (ValueError, TypeError, OverflowError):
        pass
    raise BadRecordError("the tensor is not a regular array of numbers")


def is_one_image(shape: tuple[int, ...]) -> bool:
    """Tell three axes with channels from a batch of greyscale images."""
    return len(shape) == 3 and (shape[0] in (1, 3) or shape[2] in (1, 3, 4))


def _channels_last(values: np.ndarray) -> np.ndarray:
    shape = values.shape
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if _is_flat(values.shape):
        raise BadRecordError(
            f"a tensor of shape {list(shape)} is flat; it needs axes for height, width and channels"
        )
    if values.ndim == 2:
        values = values[:, :, None]
    if not is_one_image(values.shape) or not values.size:
        raise BadRecordError(f"a tensor of shape {list(shape)} is not an image")
    return values if values.shape[2] in (1, 3, 4) else values.transpose(1, 2, 0)


def _is_flat(shape: tuple[int, ...]) -> bool:
    if len(shape) == 2 and max(shape) > FLAT * min(shape):
        return True
    return sum(side > 1 for side in shape) == 1 and max(shape) > 4  # more than a pixel's channels
