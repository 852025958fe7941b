"""Naming classes that were never trained on, from a table of their attributes (SEMTRA, 4.3)."""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from rules.discretise import WEDD


def nearest_prototype(attributes: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Return, for each row of reconstructed attributes, the nearest prototype by Euclid.

    >>> nearest_prototype(np.array([[0.9, 0.2], [0.1, 0.6]]), np.array([[0, 1], [1, 0]]))
    array([1, 0])
    """
    return pairwise_distances_argmin(attributes, prototypes)


def nearest_template(attributes: np.ndarray, prototypes: np.ndarray, wedd: WEDD) -> np.ndarray:
    """Return the prototype with the fewest differing states once both are discretised."""
    return (wedd.transform(attributes) @ wedd.transform(prototypes).T).argmax(axis=1)
