"""The interface that every extractor shares."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from rules.rulebook import Antecedent, Rule, Rulebook, conjunction, coverage

# A rule before it is measured: its antecedents and the index of its class.
Draft = tuple[tuple[Antecedent, ...], int]


class Extractor(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of concept tables whose fitted model is `rulebook_`."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        table, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
        table = np.asfortranarray(table)  # rules read whole columns
        if not (np.isnan(table) | (table == 0) | (table == 1)).all():
            raise ValueError("a concept table holds only 1 (true), 0 (false) and NaN (unknown)")
        self.classes_, labels = np.unique(y, return_inverse=True)
        classes = self.classes_.tolist()
        weights = self._row_weights(labels)
        rules = []
        for antecedents, label in self._extract(table, labels):
            rows = conjunction(antecedents, table) == 1
            if (right := labels[rows] == label).any():
                confidence = float(np.average(right, weights=weights[rows]))
                rules.append(Rule(antecedents, classes[label], confidence, int(right.sum())))
        uncovered = labels[coverage(rules, table) != 1]
        default = np.bincount(uncovered if len(uncovered) else labels).argmax()
        self.rulebook_ = self._rulebook(tuple(rules), classes[default])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
        return self.rulebook_.predict(table)

    @abstractmethod
    def _extract(self, table: np.ndarray, labels: np.ndarray) -> list[Draft]:
        """Return the rules, best first. `labels` index `classes_`."""

    def _row_weights(self, labels: np.ndarray) -> np.ndarray:
        return compute_sample_weight("balanced", labels)

    def _rulebook(self, rules: tuple[Rule, ...], default: Any) -> Rulebook:
        return Rulebook(rules, default)


def column_owners(attributes: ArrayLike | None, table: np.ndarray) -> np.ndarray:
    """Return the attribute that each column is a state of. By default each is its own."""
    owners = np.arange(table.shape[1]) if attributes is None else np.array(attributes)
    if owners.shape != table.shape[1:]:
        raise ValueError(f"attributes needs an entry for each of {table.shape[1]} columns")
    return owners
