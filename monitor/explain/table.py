"""The concept table of a window beside that of the reference."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from monitor.concepts import (
    Column,
    ConceptGroup,
    columns_of,
    concept_table,
    key_concepts,
    property_concept,
    supplied_concepts,
    told_apart,
)
from monitor.drift.reference import Reference
from monitor.observation import PROPERTIES, Observations
from monitor.rulebooks.head import ConceptHead
from rules.rates import enrichment

# The shares of the reference that "low" and "high" may stand for.
TAILS = np.array([0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3])
DEFAULT_TAIL = 0.02
# Evidence, in nats, that another tail needs before it replaces the default.
MIN_EVIDENCE = 5


@dataclass(frozen=True, eq=False)
class ConceptTable:
    columns: list[Column]
    window: np.ndarray
    reference: np.ndarray
    digests: tuple[np.ndarray, np.ndarray]  # of the window's rows and the reference's


def build_table(
    window: Observations, reference: Reference, head: ConceptHead | None
) -> ConceptTable:
    """Answer the direct concepts, and infer the annotations that most of the window lacks."""
    normal = reference.observations
    groups = [
        *supplied_concepts(normal, window),
        *key_concepts(normal, window),
        *_property_concepts(window.properties, normal.properties),
    ]
    columns = columns_of(groups)
    now, before = concept_table(groups, window), concept_table(groups, normal)
    if head and len(lacking := head.lacking(window)):
        columns += [head.columns[concept] for concept in lacking]
        # The head is surer of the images that it learned from, which would look like drift.
        usual = np.where(reference.held_out[:, None], head.table(normal), np.nan)
        now = np.hstack([now, head.table(window)[:, lacking]])
        before = np.hstack([before, usual[:, lacking]])
    known = ~np.isnan(now).all(axis=0)
    columns = told_apart(list(compress(columns, known)))
    return ConceptTable(columns, now[:, known], before[:, known], (window.digests, normal.digests))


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
