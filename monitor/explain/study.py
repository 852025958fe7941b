"""One comparison of images with the reference: all of them, or those that the lens has read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from connectors.status import AntecedentStatus, RuleStatus, Verdict
from monitor.drift.share import drift_probabilities, drifted_share
from monitor.explain.candidates import candidates
from monitor.explain.localise import CrossFitter
from monitor.explain.ranking import steady_ranking
from monitor.explain.selection import Wording, select_rules, wording
from monitor.explain.table import ConceptTable
from monitor.explain.verdict import Findings, covered_share, judge, purity, share_left
from monitor.observation import Observations
from monitor.rulebooks.antecedents import ranked_antecedents
from monitor.settings.analysis import ExtractorName
from rules import Rule
from rules.rates import count, rate
from rules.rulebook import coverage


@dataclass(frozen=True, eq=False)
class Result:
    verdict: Verdict
    findings: Findings
    share: float
    rules: tuple[RuleStatus, ...]
    wordings: tuple[Wording, ...]
    covers: tuple[np.ndarray, ...]  # for each rule, the digests of the images that satisfy it
    antecedents: tuple[AntecedentStatus, ...]
    probabilities: np.ndarray  # of being drifted, for each image


class Study:
    def __init__(
        self,
        reference: Observations,
        features: Callable[[Observations], np.ndarray],
        build_table: Callable[[Observations, Observations], ConceptTable],
        extractor: ExtractorName,
    ) -> None:
        self._reference, self._held_out = reference, reference.folds(2) == 1
        self._features, self._build_table, self._extractor = features, build_table, extractor
        self._cross_fitter = CrossFitter(features(reference), reference.digests, self._held_out)

    def run(self, observations: Observations, drifting: int, previous: Result | None) -> Result:
        """Explain the first `drifting` observations, and score them all."""
        rows = observations[:drifting].firsts()
        images, features = observations[rows], self._features(observations)
        all_scores, usual = self._cross_fitter.score(features, observations.digests, rows)
        share = drifted_share(all_scores[rows], usual)
        drifted = top_share(all_scores[rows], share)

        table = self._build_table(images, self._reference)
        proposed = candidates(table, drifted, self._extractor)
        rulebook = select_rules(table, proposed, previous.wordings if previous else ())
        now, before = (coverage(rulebook.rules, t) for t in (table.window, table.reference))
        covered = rows[now == 1]
        findings = Findings(
            images=len(images),
            covered=covered_share(now, before),
            left=share_left(
                all_scores[rows[now != 1]], all_scores[covered], usual[before[self._held_out] != 1]
            ),
            usual=rate(before),
            purity=purity(now, before),
            separation=self._cross_fitter.separation(
                features[covered], observations.digests[covered], before == 1
            ),
            compared=count(before)[0],
            sources=tuple(
                tuple(table.columns[a.concept].source for a in rule.antecedents)
                for rule in rulebook.rules
            ),
            literal=all(_is_literal(rule, table) for rule in rulebook.rules),
        )
        verdict = judge(findings)
        share = findings.covered if verdict == "explained" else max(share, findings.covered)
        order = steady_ranking(
            rulebook, table, [a.text for a in previous.antecedents] if previous else []
        )
        tables = table.window, table.window[drifted], table.reference
        return Result(
            verdict,
            findings,
            share,
            tuple(_describe(rulebook.rules, table, findings.share)),
            tuple(wording(rule, table) for rule in rulebook.rules),
            tuple(images.digests[rule.holds(table.window) == 1] for rule in rulebook.rules),
            ranked_antecedents(rulebook, table.columns, *tables, order),
            drift_probabilities(all_scores, usual, share),
        )


def top_share(scores: np.ndarray, share: float) -> np.ndarray:
    """Return the localised images: as many of the top scores as the share says have drifted."""
    return np.argsort(np.argsort(-scores, kind="stable")) < max(round(share * len(scores)), 1)


def _is_literal(rule: Rule, table: ConceptTable) -> bool:
    concepts = (table.columns[a.concept] for a in rule.antecedents if not a.negated)
    return not table.prompts or all(
        table.prompts.describes(concept, rule.holds(table.window) == 1)
        for concept in concepts
        if concept.source == "lens"
    )


def _describe(rules: tuple[Rule, ...], table: ConceptTable, share: float) -> Iterator[RuleStatus]:
    names, so_far = [column.name for column in table.columns], 0.0
    for number, rule in enumerate(rules, 1):
        now, before = rule.holds(table.window), rule.holds(table.reference)
        together = covered_share(
            *(coverage(rules[:number], t) for t in (table.window, table.reference))
        )
        explains, so_far = min(max(together - so_far, 0) / (share or 1), 1), together
        frequencies = rate(now), rate(before)
        yield RuleStatus(
            rule.text(names), purity(now, before), count(now)[0], *frequencies, explains
        )
