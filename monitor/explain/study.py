"""One comparison of images with the reference: all of them, or those that the lens has read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from connectors.status import AntecedentStatus, RuleStatus, Verdict
from monitor.drift.share import drift_probabilities, drifted_share
from monitor.drift.views import View, matched_rows
from monitor.explain.candidates import DRIFT, MAX_RULES, NORMAL, candidates
from monitor.explain.class_mix import ClassMix
from monitor.explain.localise import CrossFitter
from monitor.explain.ranking import steady_ranking
from monitor.explain.selection import Wording, select_rules, wording
from monitor.explain.table import ConceptTable
from monitor.explain.verdict import Findings, covered_share, judge, purity, share_left
from monitor.observation import Observations
from monitor.rulebooks.antecedents import ranked_antecedents
from monitor.settings.analysis import ExtractorName
from rules import Antecedent, Rule, Rulebook
from rules.rates import count, rate
from rules.rulebook import coverage


@dataclass(frozen=True)
class Precedent:
    """What keeps the next refit from changing its mind without cause."""

    wordings: tuple[Wording, ...] = ()
    ranking: tuple[str, ...] = ()
    was_class_mix: bool = False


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
    compared: np.ndarray  # the class probabilities of the reference images that were compared
    class_mix: tuple[int, ...]  # the classes that moved, if nothing else has changed

    @property
    def precedent(self) -> Precedent:
        ranking = tuple(antecedent.text for antecedent in self.antecedents)
        return Precedent(self.wordings, ranking, bool(self.class_mix))


class Study:
    """`describe` gives images' features and their contexts."""

    def __init__(
        self,
        reference: Observations,
        describe: Callable[[Observations], View],
        build_table: Callable[[Observations, Observations], ConceptTable],
        extractor: ExtractorName,
    ) -> None:
        self._reference, self._described = reference, describe(reference)
        self._describe, self._build_table, self._extractor = describe, build_table, extractor
        self._whole = self._fitter(np.arange(len(reference)))

    def _fitter(self, rows: np.ndarray) -> CrossFitter:
        digests = self._reference.digests[rows]
        return CrossFitter(self._described.values[rows], digests, digests % 2 == 1)

    def run(self, observations: Observations, drifting: int, previous: Precedent) -> Result:
        """Explain the first `drifting` observations, and score them all."""
        rows = observations[:drifting].firsts()
        images, described = observations[rows], self._describe(observations)
        alike = matched_rows(self._described.contexts, described.contexts[rows])
        reference, features = self._reference[alike], described.values
        held_out = reference.folds(2) == 1
        fitter = self._whole if len(alike) == len(self._reference) else self._fitter(alike)
        all_scores, usual = fitter.score(features, observations.digests, rows)
        share = drifted_share(all_scores[rows], usual)
        drifted = top_share(all_scores[rows], share)

        table = self._build_table(images, reference)
        proposed = candidates(table, drifted, self._extractor)
        rulebook = select_rules(table, proposed, previous.wordings)
        now, before = (coverage(rulebook.rules, t) for t in (table.window, table.reference))
        mix = ClassMix.find(
            images.probabilities, reference.probabilities, self._described.contexts[alike]
        )
        again = previous.was_class_mix
        moved: tuple[int, ...] = ()
        if (
            mix
            and mix.accounts_for(all_scores[rows], usual, np.flatnonzero(held_out), again)
            and (
                not rulebook.rules
                or mix.accounts_for(now, before, np.arange(len(reference)), again)
            )
        ):
            moved = (*mix.risen.tolist(), *mix.fallen.tolist())
            rulebook = _predictions(table, images, mix.risen)
            now, before = (coverage(rulebook.rules, t) for t in (table.window, table.reference))
        covered = rows[now == 1]
        findings = Findings(
            images=len(images),
            covered=covered_share(now, before),
            left=share_left(
                all_scores[rows[now != 1]], all_scores[covered], usual[before[held_out] != 1]
            ),
            usual=rate(before),
            purity=purity(now, before),
            separation=fitter.separation(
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
        verdict = "explained" if moved and verdict != "pending" else verdict
        share = findings.covered if verdict == "explained" else max(share, findings.covered)
        order = steady_ranking(rulebook, table, previous.ranking)
        tables = table.window, table.window[drifted], table.reference
        return Result(
            verdict,
            findings,
            share,
            tuple(_describe(rulebook.rules, table, findings.share)),
            () if moved else tuple(wording(rule, table) for rule in rulebook.rules),
            tuple(images.digests[rule.holds(table.window) == 1] for rule in rulebook.rules),
            ranked_antecedents(rulebook, table.columns, *tables, order),
            drift_probabilities(all_scores, usual, share),
            reference.probabilities,
            moved,
        )


def _predictions(table: ConceptTable, images: Observations, classes: np.ndarray) -> Rulebook:
    """Return a rule for the prediction of each of these classes."""
    risen = np.isin(images.probabilities.argmax(axis=1), classes)
    columns = (
        i
        for i, column in enumerate(table.columns)
        if column.source == "prediction" and table.window[risen, i].any()
    )
    rules = (Rule((Antecedent(column),), DRIFT, 0, 0) for column in columns)
    return Rulebook(tuple(islice(rules, MAX_RULES)), NORMAL)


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
