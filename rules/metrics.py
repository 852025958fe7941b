"""How well a rulebook mimics a classifier, and how steadily (SEMTRA's Eq. 19 to 23)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rules.rulebook import Rulebook


@dataclass(frozen=True)
class Quality:
    fidelity_covered: float  # Eq. 19; 0 if nothing is covered
    fidelity_all: float  # Eq. 20: an abstention counts as a miss
    coverage: float  # Eq. 21
    abstention_rate: float  # Eq. 22
    conflict_rate: float  # Eq. 23
    rule_count: int
    mean_antecedents: float


def evaluate(
    rulebook: Rulebook, table: np.ndarray, targets: ArrayLike, weights: ArrayLike | None = None
) -> Quality:
    """Compare the rulebook's decisions with `targets`, such as the classifier's predictions."""
    decisions = rulebook.decide(table)
    agrees = decisions.covered & (decisions.classes == np.asarray(targets))
    fidelity, coverage, conflicts = (
        float(np.average(flags, weights=weights))  # type: ignore[arg-type]
        for flags in (agrees, decisions.covered, decisions.conflicts)
    )
    lengths = [len(rule.antecedents) for rule in rulebook.rules]
    return Quality(
        fidelity_covered=fidelity / coverage if coverage else 0.0,
        fidelity_all=fidelity,
        coverage=coverage,
        abstention_rate=1 - coverage,
        conflict_rate=conflicts,
        rule_count=len(lengths),
        mean_antecedents=sum(lengths) / max(len(lengths), 1),
    )


@dataclass(frozen=True)
class Stability:
    sigma: float
    rule_consistency: float  # rows that keep their deciding rule, or keep having none
    decision_consistency: float  # rows that keep their class, or keep being abstained on
    coverage: float
    conflict_rate: float


def perturbation_stability(
    rulebook: Rulebook,
    scores: np.ndarray,
    to_table: Callable[[np.ndarray], np.ndarray],
    sigma: float,
    seed: int = 0,
) -> Stability:
    """Add Gaussian noise of `sigma` deviations to each continuous attribute, and decide again."""
    noise = np.random.default_rng(seed).normal(size=scores.shape) * sigma * scores.std(axis=0)
    before, after = (rulebook.decide(to_table(values)) for values in (scores, scores + noise))
    same_decision = (before.covered == after.covered) & (before.classes == after.classes)
    shares = (before.rules == after.rules, same_decision, after.covered, after.conflicts)
    return Stability(sigma, *(float(flags.mean()) for flags in shares))
