"""What a baseline keeps of its lens."""

import hashlib
from dataclasses import dataclass

import numpy as np

from monitor.lens.cache import MAX_DISTANCE
from monitor.lens.prompts import Prompts


@dataclass(frozen=True, eq=False)
class FittedLens:
    """The lens that read a reference. The names of the fields are keys in `lens.safetensors`.

    Attributes
    ----------
    model
        Its name on the Hugging Face hub, or its folder.
    fingerprint
        Its embeddings of some fixed patterns, by which another copy of it is recognised.
    prompts
        The prompts that it has embedded.
    int8_fingerprint
        The same patterns' embeddings by its quantised copy, if that read the reference.
    """

    model: str
    fingerprint: np.ndarray
    prompts: Prompts
    int8_fingerprint: np.ndarray | None = None

    @property
    def int8_digest(self) -> str | None:
        """What tells two quantised copies of one lens apart."""
        if self.int8_fingerprint is None:
            return None
        return hashlib.sha256(self.int8_fingerprint.tobytes()).hexdigest()[:16]

    def has_embedded(self, fingerprint: np.ndarray, int8_digest: str | None) -> bool:
        """Whether embeddings from a lens with these marks can be compared with this one's."""
        return int8_digest == self.int8_digest and is_same(fingerprint, self.fingerprint)


def is_same(fingerprint: np.ndarray, other: np.ndarray) -> bool:
    """Whether two fingerprints are of one model."""
    if fingerprint.shape != other.shape:
        return False
    return bool(np.linalg.norm(fingerprint - other, axis=1).max() <= MAX_DISTANCE)
