"""Signals that watch the mean of an embedding."""

import numpy as np

from monitor.drift.signals.base import Signal
from monitor.drift.views import View
from rules.rates import enrichment

# To be a hit, an image must pass one of these quantiles of the reference along a drift's direction.
HIT_QUANTILES = np.array([0.9, 0.95, 0.98, 0.995])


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
        return self._along(window, reference, np.ones(len(window)))

    def outcomes(self, test: np.ndarray, view: View) -> np.ndarray:
        direction = test[:-1].astype(np.float32)
        cuts = self._means @ direction + test[-1]
        return (view.values @ direction > cuts[view.contexts]).astype(float)

    def _along(self, window: View, reference: View, weights: np.ndarray) -> np.ndarray:
        usual = self._residuals(reference.like(window))
        now, weights = _bounded(self._residuals(window)), weights / weights.sum()
        direction = weights.astype(np.float32) @ now - usual.mean(axis=0)
        # Each image has pulled the direction its own way, which later ones will not have done.
        ours = now @ direction - weights * np.vecdot(now, now)
        theirs = usual @ direction + np.vecdot(usual, usual) / len(usual)
        cuts = np.quantile(theirs, HIT_QUANTILES)
        hits, known = (ours[:, None] > cuts).sum(axis=0), len(usual)
        evidence = enrichment(hits, len(now), known * (1 - HIT_QUANTILES) + 1, known)
        return np.append(direction, cuts[evidence.argmax()])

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
        return float((lengths(self.memory[present]) / np.sqrt(1 + self._errors[present])).max())

    def propose(self, window: View, reference: View) -> np.ndarray:
        present, sizes, means = self._by_context(window)
        # Beyond its memory, more images add nothing but the error of the reference's own mean.
        variances = 1 / sizes + self._errors[present] * (1 - self._keep) / 2
        worst = present[(np.vecdot(means, means) / variances).argmax()]
        return super().propose(window[window.contexts == worst], reference)

    def _by_context(self, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        present, sizes = np.unique(view.contexts, return_counts=True)
        sums = (present[:, None] == view.contexts) @ _bounded(self._residuals(view))
        return present, sizes, sums / sizes[:, None]


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))


def _bounded(vectors: np.ndarray) -> np.ndarray:
    """Shorten vectors to three times the usual length, so that no single image owns the mean."""
    limit = 3 * vectors.shape[1] ** 0.5
    return vectors * (limit / np.maximum(lengths(vectors), limit))[:, None]
