"""One kernel per concept (Basci et al., 2025)."""

import numpy as np

from rules.heads.base import Head, prevalence_thresholds


class CorrelationHead(Head):
    """Reads each concept from the kernel whose norm correlates most with it.

    After `fit`, `correlations_` has the point-biserial correlation of each concept (rows) with each
    kernel, and `kernels_` the kernel chosen for each concept.

    >>> norms = np.random.default_rng(0).random((200, 4))
    >>> CorrelationHead().fit(norms, norms[:, [2, 0]] > 0.7).kernels_
    array([2, 0])
    """

    def __init__(self, min_quality: float = 0.6) -> None:
        self.min_quality = min_quality

    def _learn(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.correlations_ = np.zeros((targets.shape[1], features.shape[1]), dtype=np.float32)
        for concept, column in enumerate(targets.T):
            known = ~np.isnan(column)
            norms, true = features[known], column[known] > 0.5
            if true.any() and not true.all():
                gap = norms[true].mean(axis=0) - norms[~true].mean(axis=0)
                self.correlations_[concept] = gap * true.std() / (norms.std(axis=0) + 1e-12)
        self.kernels_ = self.correlations_.argmax(axis=1)
        self.thresholds_ = prevalence_thresholds(self._scores(features), targets)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return features[:, self.kernels_]
