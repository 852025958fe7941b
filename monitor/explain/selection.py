"""The drift rulebook: rules picked on one half of the images that hold on the other."""

import numpy as np

from monitor.explain.table import ConceptTable
from monitor.settings import ExtractorName
from rules import ContrastExtractor, Rule, Rulebook, TreeExtractor
from rules.extractors.contrast import antecedent_price
from rules.rates import count, enrichment, fisher
from rules.rulebook import coverage

DRIFT, NORMAL = "Drift", "Normal"
MAX_RULES = 5
# Several ways of halving offer more candidates, so the rules depend less on any one of them. The
# last hides the image properties, so that there is also a candidate in the user's own words.
HALVINGS = 3
# For all the candidates of one half together.
MAX_P_VALUE = 0.005
# A property's cut is fitted to the window, and a property is more often a symptom than a supplied
# concept is. So between rules that cover the same images it counts as this many more antecedents.
PROPERTY_HANDICAP = 2


def select_rules(table: ConceptTable, drifted: np.ndarray, extractor: ExtractorName) -> Rulebook:
    """Gather the candidates that pass their check, and cover the window with the best of them."""
    is_property = np.array(table.sources) == "property"
    candidates: list[Rule] = []
    for bit in range(HALVINGS):
        hidden = is_property & (bit == HALVINGS - 1)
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
    return Rulebook(_cover(candidates, table.window, table.reference, is_property), NORMAL)


def _extract(
    window: np.ndarray, drifted: np.ndarray, reference: np.ndarray, name: ExtractorName
) -> list[Rule]:
    extractor: ContrastExtractor | TreeExtractor = ContrastExtractor(DRIFT, max_rules=MAX_RULES)
    if name == "tree":
        # A tree needs to know which images have drifted; contrast needs only the two samples.
        extractor, window = TreeExtractor(min_support=3, min_gain=0.02), window[drifted]
    if not len(window):
        return []
    labels = [DRIFT] * len(window) + [NORMAL] * len(reference)
    rulebook = extractor.fit(np.vstack([window, reference]), labels).rulebook_
    return [rule for rule in rulebook.rules if rule.consequent == DRIFT]


def _cover(
    candidates: list[Rule], window: np.ndarray, reference: np.ndarray, is_property: np.ndarray
) -> tuple[Rule, ...]:
    """Take the rule with the most evidence for its length, remove what it covers, and repeat."""
    price = antecedent_price(window.shape[1])

    def gain(rule: Rule, others: list[Rule]) -> float:
        now, before = (rows[coverage(others, rows) != 1] for rows in (window, reference))
        return float(enrichment(*_counts(rule, now, before))) - price * len(rule.antecedents)

    def handicap(rule: Rule) -> float:
        return price * PROPERTY_HANDICAP * sum(is_property[a.concept] for a in rule.antecedents)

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
