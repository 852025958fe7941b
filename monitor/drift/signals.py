"""Signals: each turns a block of one view into its distance from the reference.

A signal also proposes a test: a yes/no question about one image, which says yes more often in a
window than in the reference. Tests are arrays, so that they can be frozen and stored.
"""

from typing import Protocol

import numpy as np
from sklearn.utils.extmath import row_norms

from monitor.drift.reference import Reference
from rules.rates import enrichment, surprise

# The watcher's step, in images.
BLOCK = 20
# Events beyond this many pair only with the first ones, since pairs cost the square.
MAX_PAIRED = 200
# The quantile of the reference that an image must pass, along a drift's direction, to be a hit.
HIT_QUANTILE = 0.95


class Signal(Protocol):
    memory: np.ndarray  # all of its state; zeros at the start

    def update(self, block: np.ndarray) -> float: ...

    def propose(self, window: np.ndarray, reference: np.ndarray) -> np.ndarray: ...

    def outcomes(self, test: np.ndarray, view: np.ndarray) -> np.ndarray: ...


def signals(reference: Reference) -> dict[str, Signal]:
    """Return a fresh signal for each view, under the view's name."""
    whole = reference.whole
    made: dict[str, Signal] = {
        "embedding": MovingMean(whole["embedding"].shape[1], horizon=100),
        "embedding_slow": MovingMean(whole["embedding_slow"].shape[1], horizon=300),
        "predictions": EventRates(whole["predictions"], paired=0),
        "properties": EventRates(whole["properties"], paired=0),
    }
    if "concepts" in whole:
        made["concepts"] = EventRates(whole["concepts"], paired=MAX_PAIRED)
    if reference.lens:
        made["lens"] = EventRates(whole["lens"], paired=0)
        made["lens_embedding"] = MovingMean(whole["lens_embedding"].shape[1], horizon=100)
    return made


class MovingMean:
    """The length of the moving mean of vectors that average zero in the reference."""

    def __init__(self, dimensions: int, horizon: int) -> None:
        self._keep = 1 - 1 / horizon
        self.memory = np.zeros(dimensions)

    def update(self, block: np.ndarray) -> float:
        keep = self._keep ** len(block)
        self.memory = keep * self.memory + (1 - keep) * _bounded(block).mean(axis=0)
        return float(np.linalg.norm(self.memory))

    def propose(self, window: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the direction in which the mean moved, followed by the cut along it."""
        direction = _bounded(window).mean(axis=0) - reference.mean(axis=0)
        return np.append(direction, np.quantile(reference @ direction, HIT_QUANTILE))

    def outcomes(self, test: np.ndarray, view: np.ndarray) -> np.ndarray:
        return (view @ test[:-1] > test[-1]).astype(float)


def _bounded(vectors: np.ndarray) -> np.ndarray:
    """Shorten vectors to three times the usual length, so that no single image owns the mean."""
    limit = 3 * np.sqrt(vectors.shape[1])
    return vectors * (limit / np.maximum(row_norms(vectors), limit))[:, None]


class EventRates:
    """The largest surprise at the recent rate of any event, or pair of events."""

    def __init__(self, reference: np.ndarray, paired: int, horizon: int = 100) -> None:
        self._paired = min(paired, reference.shape[1])
        self._keep = 1 - 1 / horizon
        hits, known = self._counts(reference)
        # Among thousands of pairs some are low in the reference by chance, so each is expected at
        # the top of its range. One that the reference cannot answer is expected always.
        spread = np.sqrt(hits * (1 - hits / np.maximum(known, 1)))
        self._expected = np.minimum((hits + 2 * spread + 2) / np.maximum(known, 1), 1)
        self.memory = np.zeros((2, *hits.shape), dtype=np.float32)

    def update(self, block: np.ndarray) -> float:
        self.memory = self._keep ** len(block) * self.memory + self._counts(block)
        hits, known = self.memory
        # Events less than one deviation up cannot be the largest surprise of any that matters.
        mean = known * self._expected
        up = (hits > mean) & ((hits - mean) ** 2 > mean * (1 - self._expected))
        # Exponential weights halve the evidence, but only once the memory has filled.
        unfilled = max(1 - known.max(initial=0) * (1 - self._keep), 0)
        largest = surprise(hits[up], known[up], self._expected[up]).max(initial=0)
        return float(largest / (1 + unfilled))

    def propose(self, window: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the two columns that are most enriched together; the same twice for one event."""
        evidence = enrichment(*self._counts(window), *self._counts(reference))
        first, second = np.unravel_index(evidence.argmax(), evidence.shape)
        return np.array([first, second - 1 if second else first])

    def outcomes(self, test: np.ndarray, view: np.ndarray) -> np.ndarray:
        return view[:, test[0]] * view[:, test[1]]

    def _counts(self, view: np.ndarray) -> np.ndarray:
        """Count hits and known outcomes. Column 0 has single events and the rest pairs."""
        marks = np.array([view == 1, ~np.isnan(view)], dtype=np.float32)
        partners = np.ones((2, len(view), 1 + self._paired), dtype=np.float32)
        partners[:, :, 1:] = marks[:, :, : self._paired]
        return marks.transpose(0, 2, 1) @ partners
