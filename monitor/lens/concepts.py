"""From the lens's embeddings to concepts: how unusually well each prompt fits an image."""

import numpy as np

from monitor.lens.prompts import Prompts
from monitor.observation import Observations

SIGNAL_QUANTILES = (0.9, 0.98)


class LensConcepts:
    def __init__(self, prompts: Prompts, reference: Observations) -> None:
        self.prompts = prompts
        self._directions = prompts.embeddings - prompts.embeddings.mean(axis=0)
        unit = self._directions / np.linalg.norm(self._directions, axis=1, keepdims=True)
        self.akin = [np.flatnonzero(row >= 0.5) for row in unit @ unit.T]
        fits = self._fits(reference)
        self._mean, self._spread = fits.mean(axis=0), fits.std(axis=0) + 1e-6
        self._cuts = np.quantile(self.scores(reference), SIGNAL_QUANTILES, axis=0)

    def scores(self, read: Observations) -> np.ndarray:
        return (self._fits(read) - self._mean) / self._spread

    def events(self, read: Observations) -> np.ndarray:
        scores = self.scores(read)
        return np.hstack([scores > cuts for cuts in self._cuts], dtype=np.float32)

    def _fits(self, read: Observations) -> np.ndarray:
        embeddings = np.array(read.lens.tolist(), np.float32)
        return embeddings.reshape(len(read), self._directions.shape[1]) @ self._directions.T
