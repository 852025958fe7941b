"""A refit: from a frozen window to rules, ranked antecedents and a verdict."""

from dataclasses import dataclass

import numpy as np

from connectors.status import AntecedentStatus, RuleStatus, Verdict
from monitor.drift.incident import Window
from monitor.drift.reference import Reference
from monitor.drift.share import drift_probabilities, drifted_share
from monitor.explain.localise import CrossFitter
from monitor.explain.selection import select_rules
from monitor.explain.table import ConceptTable, build_table
from monitor.explain.verdict import covered_share, judge, purity
from monitor.rulebooks.antecedents import ranked_antecedents
from monitor.rulebooks.head import ConceptHead
from monitor.settings.analysis import ExtractorName
from rules import Rule
from rules.rates import count, rate
from rules.rulebook import coverage

EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class Explanation:
    verdict: Verdict
    share: float
    rules: tuple[RuleStatus, ...]
    antecedents: tuple[AntecedentStatus, ...]
    examples: tuple[str, ...]  # ids of the images that are most surely drifted
    probabilities: np.ndarray  # of being drifted, for each image of the window
    localised: np.ndarray  # the rows of the window that are taken to have drifted


class Explainer:
    def __init__(
        self, reference: Reference, extractor: ExtractorName, head: ConceptHead | None = None
    ) -> None:
        self._head = head
        self._reference = reference
        self._extractor = extractor
        self._cross_fitter = CrossFitter(reference)

    def explain(self, window: Window, previous: Explanation | None) -> Explanation:
        rows = window.observations[: window.drifting].firsts()
        images = window.observations[rows]
        all_scores, reference_scores = self._cross_fitter.score(window.observations, training=rows)
        scores = all_scores[rows]
        share = drifted_share(scores, reference_scores)
        # The localised images: as many of the top scores as the share says have drifted.
        ranking = np.argsort(-scores, kind="stable")
        drifted = np.argsort(ranking) < max(round(share * len(images)), 1)

        table = build_table(images, self._reference, self._head)
        rulebook = select_rules(table, drifted, self._extractor)
        now, before = (coverage(rulebook.rules, t) for t in (table.window, table.reference))
        uncovered = before[self._reference.held_out] != 1
        left = drifted_share(scores[now != 1], reference_scores[uncovered])
        antecedents = ranked_antecedents(
            rulebook, table.columns, table.window, table.window[drifted], table.reference
        )
        verdict = judge(now, before, left, all(a.source != "inferred" for a in antecedents))
        if verdict == "pending" and previous and previous.verdict != "pending":
            # The alert waits for a verdict, so going back to none would resolve it.
            verdict = "tentative" if rulebook.rules else "unexplained"
        covered = covered_share(now, before)
        share = covered if verdict == "explained" else max(share, covered)
        return Explanation(
            verdict,
            share,
            tuple(_describe(rule, table) for rule in rulebook.rules),
            antecedents,
            tuple(images.ids[ranking[:EXAMPLES]]),
            drift_probabilities(all_scores, reference_scores, share),
            rows[drifted],
        )


def _describe(rule: Rule, table: ConceptTable) -> RuleStatus:
    now, before = rule.holds(table.window), rule.holds(table.reference)
    text = rule.text([column.name for column in table.columns])
    return RuleStatus(text, purity(now, before), count(now)[0], rate(now), rate(before))
