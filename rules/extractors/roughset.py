"""SEMTRA's rough-set rulebook (Radiuk et al., 2026)."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rules.extractors.base import Draft, Extractor, column_owners
from rules.extractors.reducts import ReductSearch
from rules.granules import UNKNOWN, Granules
from rules.rulebook import Antecedent, Rule, Rulebook


class RoughSetExtractor(Extractor):
    """Irreducible rules that reach a confidence, with soft matching and abstention.

    After `fit`, `granules_` has the training rows' granules, lower approximations and boundary.

    Args:
        min_confidence: τ of Eq. 15.
        min_support: s_min of Eq. 15.
        max_depth: The most antecedents in a rule.
        tolerance: τ_H of Eq. 18: the share of a rule's antecedents that a soft match may fail.
        balanced: Whether every class weighs the same in a rule's confidence.
        attributes: For each column, the attribute that it is a state of, as `WEDD.attributes_`.
            By default each column is an attribute with the states true and false.
        densities: For each column, the density at its thresholds, as `WEDD.densities_` (Eq. 17).

    >>> table = np.array([[1, 0], [1, 1], [0, 0], [0, 1]] * 20)
    >>> rough = RoughSetExtractor().fit(table, ["man", "woman", "woman", "woman"] * 20)
    >>> [rule.text(["Beard", "Lipstick"]) for rule in rough.rulebook_.rules]
    ['Beard ∧ ¬Lipstick → man', '¬Beard → woman', 'Lipstick → woman']
    """

    def __init__(
        self,
        min_confidence: float = 0.84,
        min_support: int = 18,
        max_depth: int = 5,
        tolerance: float = 0.25,
        balanced: bool = False,
        attributes: ArrayLike | None = None,
        densities: ArrayLike | None = None,
    ) -> None:
        self.min_confidence = min_confidence
        self.min_support = min_support
        self.max_depth = max_depth
        self.tolerance = tolerance
        self.balanced = balanced
        self.attributes = attributes
        self.densities = densities

    def _extract(self, table: np.ndarray, labels: np.ndarray) -> list[Draft]:
        owners = column_owners(self.attributes, table)
        meanings = [_states(np.flatnonzero(owners == owner)) for owner in np.unique(owners)]
        states = np.full((len(table), len(meanings)), UNKNOWN, dtype=np.int16)
        for attribute, antecedents in enumerate(meanings):
            for state, antecedent in enumerate(antecedents):
                states[antecedent.holds(table) == 1, attribute] = state
        self.granules_ = Granules.of(states, labels)
        class_weights = np.bincount(labels, self._row_weights(labels)) / np.bincount(labels)
        limits = (self.min_confidence, self.min_support, self.max_depth)
        return [
            (tuple(meanings[attribute][state] for attribute, state in conditions), label)
            for label in range(len(self.classes_))
            for conditions in ReductSearch(self.granules_, label, class_weights, *limits).rules()
        ]

    def _row_weights(self, labels: np.ndarray) -> np.ndarray:
        return super()._row_weights(labels) if self.balanced else np.ones(len(labels))

    def _rulebook(self, rules: tuple[Rule, ...], default: Any) -> Rulebook:
        if self.densities is not None:
            densities = np.maximum(self.densities, 1e-6)
            rules = tuple(
                replace(r, weight=1 / float(densities[[a.concept for a in r.antecedents]].mean()))
                for r in rules
            )
        return Rulebook(rules, default, self.tolerance)


def _states(columns: np.ndarray) -> list[Antecedent]:
    """Return the antecedent that stands for each state of an attribute."""
    if len(columns) == 1:
        return [Antecedent(int(columns[0]), negated=True), Antecedent(int(columns[0]))]
    return [Antecedent(int(column)) for column in columns]
