"""The drift rulebook: rules picked on one half of the images that hold on the other."""

import numpy as np

from monitor.explain.table import ConceptTable
from monitor.settings.analysis import ExtractorName
from rules import ContrastExtractor, RoughSetExtractor, Rule, Rulebook, TreeExtractor
from rules.extractors.base import Extractor
from rules.extractors.contrast import antecedent_price
from rules.rates import count, enrichment, fisher
from rules.rulebook import coverage

DRIFT, NORMAL = "Drift", "Normal"
MAX_RULES = 5
# A property's cut is fitted to the window and is often a symptom, and a head can misread. So
# between rules that cover the same images, they count as this many more antecedents.
HANDICAPS = {"property": 2, "inferred": 4}
# Each way of halving offers its own candidates, so the rules depend less on any one of them. The
# later ones hide the handicapped sources, so that there are candidates without those too.
HIDDEN = ((), ("inferred",), ("inferred", "property"))
# For all the candidates of one half together.
MAX_P_VALUE = 0.005


def select_rules(table: ConceptTable, drifted: np.ndarray, extractor: ExtractorName) -> Rulebook:
    """Gather the candidates that pass their check, and cover the window with the best of them."""
    candidates: list[Rule] = []
    # Bit 0 parts the reference into the half that taught the head and the half that it reads.
    for bit, sources in enumerate(HIDDEN, start=1):
        hidden = np.array([column.source in sources for column in table.columns])
        window, reference = (np.where(hidden, np.nan, t) for t in (table.window, table.reference))
        for side in (0, 1):
            ours, theirs = (digests >> bit & 1 == side for digests in table.digests)
            picked = _extract(window[ours], drifted[ours], reference[theirs], extractor)
            candidates += [
                rule
                for rule in picked
                if fisher(*_counts(rule, window[~ours], reference[~theirs]))
                <= MAX_P_VALUE / len(picked)
            ]
    return Rulebook(_cover(candidates, table), NORMAL)


def _extract(
    window: np.ndarray, drifted: np.ndarray, reference: np.ndarray, name: ExtractorName
) -> list[Rule]:
    extractor: Extractor = ContrastExtractor(DRIFT, max_rules=MAX_RULES)
    if name != "contrast":
        # These need to know which images have drifted; contrast needs only the two samples.
        window = window[drifted]
        rough = RoughSetExtractor(min_confidence=0.95, min_support=5, max_depth=3, balanced=True)
        extractor = rough if name == "roughset" else TreeExtractor(min_support=3)
    if not len(window):
        return []
    labels = [DRIFT] * len(window) + [NORMAL] * len(reference)
    rulebook = extractor.fit(np.vstack([window, reference]), labels).rulebook_
    return [rule for rule in rulebook.rules if rule.consequent == DRIFT]


def _cover(candidates: list[Rule], table: ConceptTable) -> tuple[Rule, ...]:
    """Take the rule with the most evidence for its length, remove what it covers, and repeat."""
    window, reference = table.window, table.reference
    price = antecedent_price(len(table.columns))

    def gain(rule: Rule, others: list[Rule]) -> float:
        now, before = (rows[coverage(others, rows) != 1] for rows in (window, reference))
        return float(enrichment(*_counts(rule, now, before))) - price * len(rule.antecedents)

    def handicap(rule: Rule) -> float:
        return price * sum(
            HANDICAPS.get(table.columns[a.concept].source, 0) for a in rule.antecedents
        )

    chosen: list[Rule] = []
    while len(chosen) < MAX_RULES:
        gains = {rule: worth for rule in candidates if (worth := gain(rule, chosen)) > 0}
        if not gains:
            break
        chosen.append(max(gains, key=lambda rule: gains[rule] - handicap(rule)))
    # A later, wider rule can leave an earlier one with nothing of its own to say.
    for rule in chosen.copy():
        if gain(rule, [other for other in chosen if other != rule]) <= 0:
            chosen.remove(rule)
    return tuple(chosen)


def _counts(rule: Rule, window: np.ndarray, reference: np.ndarray) -> tuple[int, int, int, int]:
    return (*count(rule.holds(window)), *count(rule.holds(reference)))
