"""Rough sets: rows that no attribute tells apart (SEMTRA's Eq. 13, 14 and 16)."""

from dataclasses import dataclass

import numpy as np

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Granules:
    """The classes of the indiscernibility relation. All further work is on these, not on rows.

    >>> granules = Granules.of(np.array([[0, 1], [0, 1], [1, 1], [1, 1]]), np.array([0, 0, 0, 1]))
    >>> granules.lower_approximation(0), granules.boundary()
    (array([ True,  True, False, False]), array([False, False,  True,  True]))
    """

    signatures: np.ndarray  # a row of integer states per granule
    counts: np.ndarray  # a row per granule, a column per class
    of_row: np.ndarray  # each row's granule

    @classmethod
    def of(cls, states: np.ndarray, labels: np.ndarray) -> "Granules":
        """Group rows by their states (Eq. 13). Labels are integers from 0."""
        signatures, of_row = np.unique(states, axis=0, return_inverse=True)
        counts = np.zeros((len(signatures), labels.max() + 1), dtype=np.int32)
        np.add.at(counts, (of_row, labels), 1)
        return cls(signatures, counts, of_row)

    def lower_approximation(self, label: int) -> np.ndarray:
        """Return which rows lie in a granule that is wholly of this class (Eq. 14)."""
        return (self.counts[:, label] == self.counts.sum(axis=1))[self.of_row]

    def boundary(self) -> np.ndarray:
        """Return which rows lie in the lower approximation of no class."""
        return ~np.any([self.lower_approximation(y) for y in range(self.counts.shape[1])], axis=0)

    def discernibility(self, granule: int) -> np.ndarray:
        """Return which attributes tell this granule from each other one.

        That is one row of the discernibility matrix (Eq. 16), which is never built whole.
        """
        return self.signatures != self.signatures[granule]
