"""What all signals have in common."""

from abc import ABC, abstractmethod

import numpy as np

from monitor.drift.views import View, mix_of


class Signal(ABC):
    """`memory` and `mix` are all of its state, and are zeros at the start."""

    def __init__(self, reference: View, horizon: int) -> None:
        self._keep = 1 - 1 / horizon
        self._sizes = np.bincount(reference.contexts)
        self.memory: np.ndarray = np.zeros(0)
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
