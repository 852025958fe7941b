"""Embeddings in units of the reference's own variation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

MAX_DIMENSIONS = 128
IMAGES_PER_DIMENSION = 4
# Directions with less than this share of the largest variance hold rounding error, and whitening
# would magnify it.
VARIANCE_FLOOR = 1e-5


@dataclass(frozen=True, eq=False)
class Whitening:
    """The leading principal components, each scaled to unit variance."""

    mean: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, mean: np.ndarray) -> "Whitening":
        centred = (embeddings - mean).astype(np.float64)
        rank = min(MAX_DIMENSIONS, len(centred) // IMAGES_PER_DIMENSION, centred.shape[1])
        _, singular, axes = randomized_svd(centred, rank, random_state=0)
        variance = singular**2 / len(centred)
        deviation = np.sqrt(variance + VARIANCE_FLOOR * variance[0] + 1e-12)
        return cls(mean, (axes.T / deviation).astype(np.float32))

    @cached_property
    def prominence(self) -> np.ndarray:
        """Weights that undo half of the whitening, for drifts along what already varies most."""
        deviations = 1 / np.linalg.norm(self.components, axis=0)
        return np.sqrt(deviations / deviations.mean())

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.mean) @ self.components
