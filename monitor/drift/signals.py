"""Signals: each turns a block of one view into its distance from the reference.

A signal also proposes a test: a yes/no question about one image, which says yes more often in a
window than in the reference. Tests are arrays, so that they can be frozen and stored.
"""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.utils.extmath import row_norms

from monitor.drift.views import Rates, View, Views, mix_of
from rules.rates import enrichment, surprise

# The watcher's step, in images.
BLOCK = 20
# Events beyond this many pair only with the first ones, since pairs cost the square.
MAX_PAIRED = 200
# The most rates that a signal keeps, over all contexts.
MAX_RATES = 4_000_000
# To be a hit, an image must pass one of these quantiles of the reference along a drift's direction.
HIT_QUANTILES = np.array([0.9, 0.95, 0.98, 0.995])


class Signal(ABC):
    """`memory` and `mix` are all of its state, and are zeros at the start."""

    def __init__(self, reference: View, horizon: int) -> None:
        self._keep = 1 - 1 / horizon
        self._sizes = np.bincount(reference.contexts)
        self.memory = np.zeros(0)
        self.mix = np.zeros(len(self._sizes) + 1)  # the contexts of the images in its memory

    @abstractmethod
    def update(self, block: View) -> float: ...

    @abstractmethod
    def propose(self, window: View, reference: View) -> np.ndarray: ...

    @abstractmethod
    def outcomes(self, test: np.ndarray, view: View) -> np.ndarray: ...

    def _age(self, block: View) -> float:
        """Note the block's contexts, and return how much of the memory outlasts it."""
        keep = self._keep ** len(block)
        self.mix = keep * self.mix + mix_of(block.contexts, len(self._sizes))
        return keep


def signals(reference: Views) -> dict[str, Signal]:
    """Return a fresh signal for each view, under the view's name."""
    kinds = {
        "embedding": lambda view: MovingMean(view, horizon=100),
        "embedding_slow": lambda view: MovingMean(view, horizon=300),
        "predictions": lambda view: EventRates(view, paired=0),
        "properties": lambda view: EventRates(view, paired=0),
        "concepts": lambda view: EventRates(view, paired=MAX_PAIRED),
        "context": lambda view: ContextMeans(view, horizon=20),
        "lens": lambda view: EventRates(view, paired=0),
        "lens_embedding": lambda view: MovingMean(view, horizon=100),
    }
    return {name: kinds[name](view) for name, view in reference.items()}


class MovingMean(Signal):
    """The length of the moving mean of vectors, each less the mean of its context."""

    def __init__(self, reference: View, horizon: int) -> None:
        super().__init__(reference, horizon)
        parts = [reference.values[reference.contexts == c] for c in range(len(self._sizes))]
        parts = [part if len(part) else reference.values for part in (*parts, reference.values)]
        self._means = np.array([part.mean(axis=0) for part in parts])
        # The variance of each context's mean, over that of a moving mean.
        self._errors = 2 * horizon / np.array([len(part) for part in parts])
        self.memory = np.zeros(reference.values.shape[1])

    def update(self, block: View) -> float:
        keep = self._age(block)
        self.memory = keep * self.memory + (1 - keep) * _bounded(self._residuals(block)).mean(0)
        error = np.square(self.mix / self.mix.sum()) @ self._errors
        return float(np.linalg.norm(self.memory) * np.sqrt((1 + self._errors[-1]) / (1 + error)))

    def propose(self, window: View, reference: View) -> np.ndarray:
        """Return the direction in which the mean moved, followed by the cut along it."""
        usual = self._residuals(reference.like(window))
        now = _bounded(self._residuals(window))
        direction = now.mean(axis=0) - usual.mean(axis=0)
        # Each image has pulled the direction its own way, which later ones will not have done.
        ours = now @ direction - row_norms(now, squared=True) / len(now)
        theirs = usual @ direction + row_norms(usual, squared=True) / len(usual)
        cuts = np.quantile(theirs, HIT_QUANTILES)
        hits, known = (ours[:, None] > cuts).sum(axis=0), len(usual)
        evidence = enrichment(hits, len(now), known * (1 - HIT_QUANTILES) + 1, known)
        return np.append(direction, cuts[evidence.argmax()])

    def outcomes(self, test: np.ndarray, view: View) -> np.ndarray:
        return (self._residuals(view) @ test[:-1] > test[-1]).astype(float)

    def _residuals(self, view: View) -> np.ndarray:
        return view.values - self._means[view.contexts]


class ContextMeans(MovingMean):
    """The longest of the moving means of each context's own images, which no other dilutes."""

    def __init__(self, reference: View, horizon: int) -> None:
        super().__init__(reference, horizon)
        self.memory = np.zeros_like(self._means)

    def update(self, block: View) -> float:
        present, sizes, means = self._by_context(block)
        keep = self._keep ** sizes[:, None]
        self.memory[present] = keep * self.memory[present] + (1 - keep) * means
        return float((row_norms(self.memory[present]) / np.sqrt(1 + self._errors[present])).max())

    def propose(self, window: View, reference: View) -> np.ndarray:
        present, sizes, means = self._by_context(window)
        # Beyond its memory, more images add nothing but the error of the reference's own mean.
        variances = 1 / sizes + self._errors[present] * (1 - self._keep) / 2
        worst = present[(row_norms(means, squared=True) / variances).argmax()]
        return super().propose(window[window.contexts == worst], reference)

    def _by_context(self, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        present, sizes = np.unique(view.contexts, return_counts=True)
        sums = (present[:, None] == view.contexts) @ _bounded(self._residuals(view))
        return present, sizes, sums / sizes[:, None]


def _bounded(vectors: np.ndarray) -> np.ndarray:
    """Shorten vectors to three times the usual length, so that no single image owns the mean."""
    limit = 3 * np.sqrt(vectors.shape[1])
    return vectors * (limit / np.maximum(row_norms(vectors), limit))[:, None]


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
