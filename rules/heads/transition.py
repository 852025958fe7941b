"""SEMTRA's transition matrix (Eq. 3 to 8)."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import minmax_scale
from sklearn.utils.extmath import randomized_svd

from rules.heads.base import Head, prevalence_thresholds


class TransitionHead(Head):
    """A linear map from features to continuous attributes: ridge regression on a truncated SVD.

    After `fit`, `transition_` is T, `salience_` the length of each of its columns, and `errors_`
    each attribute's mean absolute error on held-out rows. `predict` keeps each prevalence.

    Args:
        rank: r of Eq. 4.
        penalty: The ridge penalty of Eq. 5.

    >>> features = np.random.default_rng(0).random((200, 3))
    >>> TransitionHead(penalty=0).fit(features, features[:, [1]] / 2).salience_.round(2)
    array([0.5])
    """

    def __init__(self, rank: int = 64, penalty: float = 0.01, min_quality: float = 0.6) -> None:
        self.rank = rank
        self.penalty = penalty
        self.min_quality = min_quality

    def selection_scores(self, salience_weight: float = 0.5) -> np.ndarray:
        """Return Eq. 8: high for an attribute that is salient and reconstructed well."""
        salience, error = minmax_scale(self.salience_), minmax_scale(self.errors_)
        return salience_weight * salience + (1 - salience_weight) * (1 - error)

    def select(self, count: int = 15, salience_weight: float = 0.5) -> np.ndarray:
        """Return the indices of the best readable attributes, best first."""
        order = np.argsort(-self.selection_scores(salience_weight), kind="stable")
        return order[self.readable_[order]][:count]

    def _learn(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.mean_ = features.mean(axis=0, dtype=float)
        centred = features - self.mean_  # Eq. 3
        basis = randomized_svd(centred, min(self.rank, *centred.shape), random_state=0)[2].T
        compressed = centred @ basis  # Eq. 4
        weights = np.zeros((basis.shape[1], targets.shape[1]))
        self.intercept_ = np.zeros(targets.shape[1])
        for attribute, column in enumerate(targets.T):
            if (known := ~np.isnan(column)).any():
                ridge = Ridge(self.penalty).fit(compressed[known], column[known])  # Eq. 5
                weights[:, attribute], self.intercept_[attribute] = ridge.coef_, ridge.intercept_
        self.transition_ = basis @ weights
        self.salience_ = np.linalg.norm(self.transition_, axis=0)
        self.thresholds_ = prevalence_thresholds(self._scores(features), targets)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean_) @ self.transition_ + self.intercept_  # Eq. 6

    def _assess(self, scores: np.ndarray, targets: np.ndarray) -> None:
        super()._assess(scores, targets)
        known = np.maximum((~np.isnan(targets)).sum(axis=0), 1)
        self.errors_ = np.nansum(np.abs(scores - targets), axis=0) / known  # Eq. 7
