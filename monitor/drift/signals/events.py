"""A signal that watches the rates of yes/no events."""

import numpy as np

from monitor.drift.signals.base import Signal
from monitor.drift.views import Rates, View
from rules.rates import enrichment, surprise

# The most rates that a signal keeps, over all contexts.
MAX_RATES = 4_000_000


class EventRates(Signal):
    """The largest surprise at the recent rate of any event, or pair of events."""

    def __init__(self, reference: View, paired: int, horizon: int = 100) -> None:
        super().__init__(reference, horizon)
        events, contexts = reference.values.shape[1], len(self._sizes)
        self._paired = min(paired, events, MAX_RATES // (events * contexts))
        counts = [self._counts(reference[reference.contexts == c]) for c in range(contexts)]
        self._rates = Rates(*np.stack(counts, axis=1))
        self._expected = self._expect(np.append(self._sizes, 0))
        self.memory = np.zeros_like(counts[0])

    def update(self, block: View) -> float:
        self.memory = self._age(block) * self.memory + self._counts(block)
        expected = self._expect(self.mix) if len(self._sizes) > 1 else self._expected
        hits, known = self.memory
        # Events less than one deviation up cannot be the largest surprise of any that matters.
        mean = known * expected
        up = (hits > mean) & ((hits - mean) ** 2 > mean * (1 - expected))
        # Exponential weights halve the evidence, but only once the memory has filled.
        unfilled = max(1 - known.max(initial=0) * (1 - self._keep), 0)
        largest = surprise(hits[up], known[up], expected[up]).max(initial=0)
        return float(largest / (1 + unfilled))

    def propose(self, window: View, reference: View) -> np.ndarray:
        """Return the two columns that are most enriched together; the same twice for one event."""
        evidence = enrichment(*self._counts(window), *self._counts(reference.like(window)))
        first, second = np.unravel_index(evidence.argmax(), evidence.shape)
        return np.array([first, second - 1 if second else first])

    def outcomes(self, test: np.ndarray, view: View) -> np.ndarray:
        return view.values[:, test[0]] * view.values[:, test[1]]

    def _expect(self, mix: np.ndarray) -> np.ndarray:
        """Among thousands of pairs some are low in the reference by chance, so each is expected at
        the top of its range. One that the reference cannot answer is expected always.
        """
        rate, known = self._rates.like(mix.astype(np.float32))
        known = np.maximum(known, 1)
        return np.minimum(rate + 2 * np.sqrt(np.abs(rate * (1 - rate)) / known) + 2 / known, 1)

    def _counts(self, view: View) -> np.ndarray:
        """Count hits and known outcomes. Column 0 has single events and the rest pairs."""
        marks = np.array([view.values == 1, ~np.isnan(view.values)], dtype=np.float32)
        partners = np.ones((2, len(view), 1 + self._paired), dtype=np.float32)
        partners[:, :, 1:] = marks[:, :, : self._paired]
        return marks.transpose(0, 2, 1) @ partners
