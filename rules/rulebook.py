"""Rules over a concept table.

An outcome array has one value per row: 1 where something holds, 0 where it does not, and NaN
where it cannot be told because a concept is unknown.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, order=True)
class Antecedent:
    """A column of the concept table, or its negation."""

    concept: int
    negated: bool = False

    def holds(self, table: np.ndarray) -> np.ndarray:
        column = table[:, self.concept]
        return 1 - column if self.negated else column

    def text(self, names: Sequence[str]) -> str:
        name = names[self.concept]
        if not self.negated:
            return name
        return f"¬({name})" if " " in name or "=" in name else f"¬{name}"


@dataclass(frozen=True)
class Rule:
    """A conjunction that implies a class.

    `support` counts the training rows that satisfy it; `confidence` is the share of them that
    have its class, with every class weighted equally.

    >>> rule = Rule((Antecedent(0), Antecedent(1, negated=True)), "Drift", 0.97, 104)
    >>> rule.text(["Earrings", "Lipstick"])
    'Earrings ∧ ¬Lipstick → Drift'
    >>> rule.holds(np.array([[1, 0], [1, 1], [1, np.nan]]))
    array([ 1.,  0., nan])
    """

    antecedents: tuple[Antecedent, ...]
    consequent: Any
    confidence: float
    support: int

    def holds(self, table: np.ndarray) -> np.ndarray:
        return conjunction(self.antecedents, table)

    def text(self, names: Sequence[str]) -> str:
        condition = " ∧ ".join(antecedent.text(names) for antecedent in self.antecedents)
        return f"{condition or 'always'} → {self.consequent}"


@dataclass(frozen=True)
class Rulebook:
    """Rules in order of precedence, and the class of a row that satisfies none."""

    rules: tuple[Rule, ...]
    default: Any

    def predict(self, table: np.ndarray) -> np.ndarray:
        classes = np.array([*(rule.consequent for rule in self.rules), self.default])
        satisfied = [*(rule.holds(table) == 1 for rule in self.rules), np.ones(len(table), bool)]
        return classes[np.argmax(satisfied, axis=0)]


def conjunction(antecedents: Iterable[Antecedent], table: np.ndarray) -> np.ndarray:
    """Return the outcomes of all antecedents together.

    One unknown makes the outcome unknown even when another antecedent is false. Otherwise gaps in
    the data would hide hits but not misses, and look like a change of rate.
    """
    outcomes = np.ones(len(table))
    for antecedent in antecedents:
        outcomes = outcomes * antecedent.holds(table)
    return outcomes


def coverage(rules: Iterable[Rule], table: np.ndarray) -> np.ndarray:
    """Return the outcomes of "at least one of the rules", unknown where none can be told."""
    outcomes = np.full(len(table), np.nan)
    for rule in rules:
        outcomes = np.fmax(outcomes, rule.holds(table))
    return outcomes
