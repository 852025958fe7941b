"""The concept table of a window beside that of the reference."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from monitor.concepts import (
    ConceptGroup,
    concept_table,
    key_concepts,
    property_concept,
    supplied_concepts,
)
from monitor.observation import PROPERTIES, Observations
from rules.rates import enrichment

# The shares of the reference that "low" and "high" may stand for.
TAILS = np.array([0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3])
DEFAULT_TAIL = 0.02
# Evidence, in nats, that another tail needs before it replaces the default.
MIN_EVIDENCE = 5


@dataclass(frozen=True, eq=False)
class ConceptTable:
    names: list[str]
    sources: list[str]
    window: np.ndarray
    reference: np.ndarray
    digests: tuple[np.ndarray, np.ndarray]  # of the window's rows and the reference's


def build_table(window: Observations, reference: Observations) -> ConceptTable:
    groups = [
        *supplied_concepts(reference, window),
        *key_concepts(reference, window),
        *_property_concepts(window.properties, reference.properties),
    ]
    names = [name for group in groups for name in group.names]
    sources = [group.source for group in groups for _ in group.names]
    # Two concepts of one name would be one series in the metrics.
    uses = Counter(names)
    names = [n if uses[n] == 1 else f"{n} ({s})" for n, s in zip(names, sources, strict=True)]
    now, before = concept_table(groups, window), concept_table(groups, reference)
    return ConceptTable(names, sources, now, before, (window.digests, reference.digests))


def _property_concepts(window: np.ndarray, reference: np.ndarray) -> list[ConceptGroup]:
    """Cut each end of each property where that best parts the window from the reference."""
    groups = []
    for index in range(len(PROPERTIES)):
        for high, sign in ((False, 1), (True, -1)):
            now, before = sign * window[:, index], sign * reference[:, index]
            cuts = np.quantile(before, TAILS, method="nearest")
            # Where the window lies well clear of the reference, the gap holds the purest cut.
            if (now < cuts[0]).any():
                cuts = np.insert(cuts, 0, (cuts[0] + np.median(now[now < cuts[0]])) / 2)
            hits, usual = ((values[:, None] < cuts).sum(axis=0) for values in (now, before))
            evidence = enrichment(hits, len(now), usual, len(before))
            cut = cuts[evidence.argmax()]
            if evidence.max() < MIN_EVIDENCE:
                cut = np.quantile(before, DEFAULT_TAIL, method="nearest")
            groups.append(property_concept(index, high, sign * cut))
    return groups
