"""One image as a source delivers it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # the settings import this module, and `--help` must not wait for NumPy
    import numpy as np

Value = bool | int | float | str
Scale = Literal["auto", "0-255", "0-1", "preprocessed"]
Passed = Literal["filtered", "sampled_out", "other_model"]

FLAGS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}


@dataclass(frozen=True, slots=True)
class Position:
    """Where a record lies in its source. A folder has no topic, and counts its files as offsets."""

    topic: str
    partition: int
    offset: int
    index: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """An image that came as numbers: height × width × 1, 3 or 4 channels."""

    values: "np.ndarray"
    scale: Scale = "auto"


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    """What a service's own model made of an image, sent in its place."""

    embedding: "np.ndarray"
    scores: "np.ndarray"
    are_logits: bool


@dataclass(frozen=True, slots=True)
class Record:
    """An image and what came with it. A concept that is not in `concepts` is unknown."""

    position: Position
    id: str
    image: bytes | Path | Tensor | Features | None  # None for a record that is passed over
    key: str | None = None
    time: float | None = None
    label: str | None = None
    concepts: Mapping[str, Value] = field(default_factory=dict)
    problem: str | None = None  # why the source could not make sense of it, or passed it over
    passed: Passed = "filtered"  # how it is counted if it is passed over

    def read(self) -> bytes:
        if isinstance(self.image, Features):
            return self.image.embedding.tobytes()
        if isinstance(self.image, Tensor):
            return self.image.values.tobytes()
        return self.image.read_bytes() if isinstance(self.image, Path) else self.image or b""

    @property
    def place(self) -> str:
        """Words that let a person find the record."""
        at = self.position
        if not at.topic:
            return self.id
        within = f" image {at.index}" if at.index else ""
        return f"{at.topic} partition {at.partition} offset {at.offset}{within}"


@lru_cache(maxsize=4096)
def as_number(value: Value | None) -> float:
    """Read a concept's value as a number, with yes as 1 and no as 0. NaN if it is not one.

    >>> [as_number(value) for value in (True, "No", "2.5", "red", None)]
    [1.0, 0.0, 2.5, nan, nan]
    """
    if isinstance(value, str) and value.lower() in FLAGS:
        return FLAGS[value.lower()]
    try:
        # Python reads "1_2" as twelve, but in a user's data it is a name.
        number = math.nan if value is None or "_" in str(value) else float(value)
    except (ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan
