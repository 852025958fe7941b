"""The interface that every head shares."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

# Held-out examples of each side that a concept needs before its quality means anything.
MIN_EXAMPLES = 5


class Head(BaseEstimator, ABC):
    """Reads concepts from a network's features: a score for each, and a threshold on it.

    All that `fit` learns is in arrays. Per concept, on rows that it did not learn from, it reports
    `accuracy_`, `quality_` (balanced accuracy, or NaN with too few examples) and `readable_`: a
    quality of at least `min_quality` that is two standard errors above chance.
    """

    min_quality: float
    thresholds_: np.ndarray

    def fit(self, X: ArrayLike, y: ArrayLike, held_out: ArrayLike | None = None) -> Self:
        """Learn from targets between 0 and 1, true above a half and NaN where unknown.

        `held_out` marks the rows that only measure quality; by default a random quarter.
        """
        features = validate_data(self, X, dtype=np.float32)
        targets = check_array(y, dtype=float, ensure_all_finite="allow-nan")
        if len(targets) != len(features) or (targets < 0).any() or (targets > 1).any():
            raise ValueError("y needs a row for each row of X, with values from 0 to 1 or NaN")
        if held_out is None:
            held_out = np.random.default_rng(0).permutation(len(features)) % 4 == 0
        held_out = np.asarray(held_out, dtype=bool)
        if held_out.all() or not held_out.any():
            raise ValueError("a head needs rows to learn from and rows to hold out")
        self._learn(features[~held_out], targets[~held_out])
        self._assess(self._scores(features[held_out]), targets[held_out])
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return a continuous score for every concept."""
        check_is_fitted(self)
        return self._scores(validate_data(self, X, reset=False, dtype=np.float32))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the concept table, with the concepts that it cannot read left unknown."""
        return np.where(self.readable_, self.transform(X) > self.thresholds_, np.nan)

    @abstractmethod
    def _learn(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Set `thresholds_`, and all that `_scores` needs."""

    @abstractmethod
    def _scores(self, features: np.ndarray) -> np.ndarray: ...

    def _assess(self, scores: np.ndarray, targets: np.ndarray) -> None:
        said = scores > self.thresholds_
        sizes = np.array([(targets > 0.5).sum(axis=0), (targets <= 0.5).sum(axis=0)])
        right = np.array(
            [(said & (targets > 0.5)).sum(axis=0), (~said & (targets <= 0.5)).sum(axis=0)]
        )
        self.accuracy_ = right.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
        recalls = right / np.maximum(sizes, 1)
        self.quality_ = np.where(sizes.min(axis=0) >= MIN_EXAMPLES, recalls.mean(axis=0), np.nan)
        error = np.sqrt((recalls * (1 - recalls) / np.maximum(sizes, 1)).sum(axis=0)) / 2
        self.readable_ = (self.quality_ >= self.min_quality) & (self.quality_ - 2 * error > 0.5)


def prevalence_thresholds(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the cuts above which each concept is as common as it is in the targets."""
    thresholds = np.full(targets.shape[1], np.inf)
    for concept, column in enumerate(targets.T):
        known = np.sort(scores[~np.isnan(column), concept])
        if true := int((column > 0.5).sum()):
            thresholds[concept] = known[-true - 1 :][:2].mean() if true < len(known) else -np.inf
    return thresholds
