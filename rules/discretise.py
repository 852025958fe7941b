"""Weighted entropy-density discretisation (SEMTRA's Eq. 9 to 12)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import minmax_scale
from sklearn.utils.validation import check_is_fitted, validate_data

CANDIDATES = 64


class WEDD(TransformerMixin, BaseEstimator):
    """Cuts each attribute where the classes part and few values lie, into a concept per interval.

    After `fit` there is one entry per concept in `attributes_` (its attribute), `lows_` and
    `highs_` (its interval) and `densities_` (the mean density at its thresholds).

    Args:
        entropy_weight: λ_H of Eq. 12; the density has the rest.
        max_depth: How often an interval may be halved.
        min_bin: The fewest training rows in an interval.

    >>> values = np.r_[np.linspace(0, 0.3, 50), np.linspace(0.7, 1, 50)][:, None]
    >>> WEDD().fit(values, [0] * 50 + [1] * 50).names(["stripes"])
    ['stripes < 0.5', 'stripes ≥ 0.5']
    """

    def __init__(self, entropy_weight: float = 0.65, max_depth: int = 2, min_bin: int = 30) -> None:
        self.entropy_weight = entropy_weight
        self.max_depth = max_depth
        self.min_bin = min_bin

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, y = validate_data(self, X, y, dtype=float)
        classes, labels = np.unique(y, return_inverse=True)
        concepts = []
        for attribute, column in enumerate(values.T):
            cuts = self._cuts(column, labels, len(classes), self.max_depth)
            for low, high in pairwise([-np.inf, *cuts, np.inf]):
                ends = np.array([end for end in (low, high) if np.isfinite(end)])
                concepts.append((attribute, low, high, density(column, ends).mean() if cuts else 1))
        self.attributes_, self.lows_, self.highs_, self.densities_ = map(
            np.array, zip(*concepts, strict=True)
        )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the concept table, in which an unknown value leaves all its concepts unknown."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        values = values[:, self.attributes_]
        return np.where(np.isnan(values), np.nan, (self.lows_ <= values) & (values < self.highs_))

    def names(self, attributes: Sequence[str]) -> list[str]:
        names = []
        for attribute, low, high in zip(self.attributes_, self.lows_, self.highs_, strict=True):
            name = attributes[attribute]
            if np.isinf(low):
                names.append(f"{name} is any" if np.isinf(high) else f"{name} < {high:.3g}")
            else:
                names.append(
                    f"{name} ≥ {low:.3g}" if np.isinf(high) else f"{low:.3g} ≤ {name} < {high:.3g}"
                )
        return names

    def _cuts(
        self, values: np.ndarray, labels: np.ndarray, classes: int, depth: int
    ) -> list[float]:
        if not depth or len(values) < 2 * self.min_bin or labels.min() == labels.max():
            return []
        # Even steps of rank resolve the dense stretches, and even steps of value the valleys.
        ordered = np.sort(values)
        ranks = np.linspace(self.min_bin, len(values) - self.min_bin, CANDIDATES).astype(int)
        by_rank = (ordered[ranks - 1] + ordered[ranks]) / 2
        candidates = np.union1d(by_rank, np.linspace(by_rank[0], by_rank[-1], CANDIDATES))
        below = np.searchsorted(ordered, candidates)
        candidates = candidates[np.minimum(below, len(values) - below) >= self.min_bin]
        if not len(candidates):
            return []
        entropies = split_entropy(values, labels, classes, candidates)
        cost = objective(entropies, density(values, candidates), self.entropy_weight)
        cut = float(candidates[cost.argmin()])
        left, right = (
            self._cuts(values[s], labels[s], classes, depth - 1)
            for s in (values < cut, values >= cut)
        )
        return [*left, cut, *right]


def split_entropy(
    values: np.ndarray, labels: np.ndarray, classes: int, cuts: np.ndarray
) -> np.ndarray:
    """Return the class entropy left after each of the sorted cuts, from 0 to 1 (Eq. 9 and 10)."""
    counts = np.zeros((len(cuts) + 1, classes))
    np.add.at(counts, (np.searchsorted(cuts, values, side="right"), labels), 1)
    left = counts.cumsum(axis=0)[:-1]
    total = np.zeros(len(cuts))
    for side in (left, counts.sum(axis=0) - left):
        size = side.sum(axis=1)
        total += size * entr(side / np.maximum(size, 1)[:, None]).sum(axis=1)
    return total / len(values) / np.log(classes)


def density(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the Gaussian kernel density at the points (Eq. 11), with Silverman's bandwidth."""
    bandwidth = 1.06 * values.std() * len(values) ** -0.2
    kernels = [np.exp(-0.5 * ((point - values) / bandwidth) ** 2).mean() for point in points]
    return np.array(kernels) / (bandwidth * np.sqrt(2 * np.pi))


def objective(entropies: np.ndarray, densities: np.ndarray, entropy_weight: float) -> np.ndarray:
    """Return J of Eq. 12."""
    return entropy_weight * minmax_scale(entropies) + (1 - entropy_weight) * minmax_scale(densities)
