"""Antecedent frequencies (Basci et al., 2025), and the ranking of suspects built on them."""

import math

import numpy as np

from rules.rates import count, rate
from rules.rulebook import Antecedent, Rulebook


def antecedent_frequencies(rulebook: Rulebook, table: np.ndarray) -> dict[Antecedent, float]:
    """Return, for each antecedent, the share of rows that satisfy a rule containing it."""
    outcomes: dict[Antecedent, np.ndarray] = {}
    for rule in rulebook.rules:
        holds = rule.holds(table)
        for antecedent in rule.antecedents:
            outcomes[antecedent] = np.fmax(outcomes.get(antecedent, holds), holds)
    return {antecedent: rate(holds) for antecedent, holds in outcomes.items()}


def rank_antecedents(
    rulebook: Rulebook, window: np.ndarray, reference: np.ndarray
) -> list[Antecedent]:
    """Order antecedents by how far their frequency in the window exceeds the reference's.

    The excess counts rather than the frequency, because an antecedent that is always on explains
    nothing. The antecedents of one rule tie, and the one whose own rate rose by the most
    Poisson deviations goes first: the plain ratio of rates is swayed by chance in rare concepts.
    """
    now = antecedent_frequencies(rulebook, window)
    before = antecedent_frequencies(rulebook, reference)
    return sorted(now, key=lambda a: (before[a] - now[a], -rise(a, window, reference)))


def rise(antecedent: Antecedent, window: np.ndarray, reference: np.ndarray) -> float:
    """Return how far an antecedent's own rate has risen, in Poisson deviations per image."""
    hits, known = count(antecedent.holds(reference))
    usual = (hits + 1) / (known + 1)
    return (rate(antecedent.holds(window)) - usual) / math.sqrt(usual)
