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

    `support` counts the training rows that satisfy it and have its class. `confidence` is their
    share of the rows that satisfy it, under the extractor's class weights. `weight` is w_r of
    SEMTRA's Eq. 17.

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
    weight: float = 1.0

    def holds(self, table: np.ndarray) -> np.ndarray:
        return conjunction(self.antecedents, table)

    def text(self, names: Sequence[str]) -> str:
        condition = " ∧ ".join(antecedent.text(names) for antecedent in self.antecedents)
        return f"{condition or 'always'} → {self.consequent}"


@dataclass(frozen=True, eq=False)
class Decisions:
    """What a rulebook makes of each row."""

    classes: np.ndarray  # the default class where it abstains
    rules: np.ndarray  # index of the strongest matching rule of that class, or -1 to abstain
    distances: np.ndarray  # share of that rule's antecedents that fail; above 0 in a soft match
    conflicts: np.ndarray  # whether the matching rules disagreed

    @property
    def covered(self) -> np.ndarray:
        return self.rules >= 0


@dataclass(frozen=True)
class Rulebook:
    """Rules, and the class to predict for a row on which they abstain.

    A row that satisfies no rule goes to the nearest ones, if at most `tolerance` of their
    antecedents fail (SEMTRA's Eq. 18). Between classes, the sum of confidence × support × weight
    decides (Eq. 17).
    """

    rules: tuple[Rule, ...]
    default: Any
    tolerance: float = 0.0

    def predict(self, table: np.ndarray) -> np.ndarray:
        return self.decide(table).classes

    def decide(self, table: np.ndarray) -> Decisions:
        classes = list(dict.fromkeys([self.default, *(rule.consequent for rule in self.rules)]))
        nearest = np.full(len(table), np.inf)
        scores = np.zeros((len(table), len(classes)))
        deciding = np.full(scores.shape, -1)
        met = {a: a.holds(table) == 1 for rule in self.rules for a in rule.antecedents}
        strengths = [rule.confidence * rule.support * rule.weight for rule in self.rules]
        # One rule at a time, the strongest last, so that memory does not grow with the rules.
        for index in np.argsort(strengths, kind="stable"):
            rule = self.rules[index]
            failing = sum((~met[a] for a in rule.antecedents), np.zeros(len(table)))
            distance = failing / max(len(rule.antecedents), 1)
            matches = distance <= np.minimum(nearest, self.tolerance)
            nearer = matches & (distance < nearest)
            scores[nearer], deciding[nearer], nearest[nearer] = 0, -1, distance[nearer]
            column = classes.index(rule.consequent)
            scores[matches, column] += strengths[index]
            deciding[matches, column] = index
        best = np.where(deciding >= 0, scores, -1).argmax(axis=1)
        rules = deciding[np.arange(len(table)), best]
        return Decisions(np.array(classes)[best], rules, nearest, (deciding >= 0).sum(axis=1) > 1)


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
