"""A refit: from a frozen window to rules, ranked antecedents and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from connectors.status import AntecedentStatus, RuleStatus, Verdict
from monitor.drift.incident import Window
from monitor.drift.localiser import Features
from monitor.drift.reference import Reference
from monitor.drift.views import View
from monitor.explain.study import Precedent, Study, top_share
from monitor.explain.table import build_table
from monitor.lens.concepts import LensConcepts
from monitor.observation import Observations
from monitor.rulebooks.head import ConceptHead
from monitor.settings.analysis import ExtractorName

EXAMPLES = 5
# Fewer images that the lens has read say nothing yet.
MIN_READ = 40


@dataclass(frozen=True, eq=False)
class Summary:
    """The part of an explanation that outlasts its window."""

    verdict: Verdict
    share: float
    rules: tuple[RuleStatus, ...]
    antecedents: tuple[AntecedentStatus, ...]
    examples: tuple[str, ...]  # ids of the images that are most surely drifted
    class_mix: tuple[str, ...]  # the classes that moved, if nothing else has changed
    precedents: tuple[Precedent, Precedent]  # on all images, and on those that the lens has read


@dataclass(frozen=True, eq=False)
class Explanation(Summary):
    covers: tuple[np.ndarray, ...]  # for each rule, the digests of the images that satisfy it
    probabilities: np.ndarray  # of being drifted, for each image of the window
    localised: np.ndarray  # the rows of the window that are taken to have drifted
    compared: np.ndarray  # the class probabilities of reference images from the same contexts

    @property
    def summary(self) -> Summary:
        return Summary(*(getattr(self, field.name) for field in fields(Summary)))


class Explainer:
    """Tries the concepts that every image has, and then the lens's on the images that it read."""

    def __init__(
        self,
        reference: Reference,
        extractor: ExtractorName,
        classes: Sequence[str],
        head: ConceptHead | None = None,
    ) -> None:
        images, scale = reference.observations, Features(reference)
        table = partial(build_table, classes=classes, head=head)

        def describe(observations: Observations, prompts: LensConcepts | None = None) -> View:
            views = reference.views(observations)
            parts = [scale(views), *([prompts.scores(observations)] if prompts else [])]
            return View(np.hstack(parts), views["embedding"].contexts)

        self._classes = classes
        self._all = Study(images, describe, table, extractor)
        self._read = None
        if lens := reference.lens:
            self._read = Study(
                images[images.read],
                partial(describe, prompts=lens),
                partial(table, lens=lens),
                extractor,
            )

    def explain(self, window: Window, previous: Summary | None) -> Explanation:
        earlier = previous.precedents if previous else (Precedent(), Precedent())
        images, read = window.observations, window.read
        best = plain = self._all.run(images, window.drifting, earlier[0])
        verdict, share, probabilities, lensed = (
            plain.verdict,
            plain.share,
            plain.probabilities,
            None,
        )
        # A small thing that only the lens sees can come with more of one class.
        if self._read and (plain.verdict != "explained" or plain.class_mix):
            if read is None or len(read) < MIN_READ:
                verdict = "pending"
            else:
                lensed = self._read.run(read, len(read), earlier[1])
                best = lensed if any("lens" in s for s in lensed.findings.sources) else plain
                verdict = "pending" if lensed.verdict == "pending" else best.verdict
                share = best.share if verdict == "explained" else max(plain.share, lensed.share)
                sharper = dict(zip(read.digests, lensed.probabilities, strict=True))
                probabilities = np.array(list(map(sharper.get, images.digests, probabilities)))
        if verdict == "pending" and previous and previous.verdict != "pending":
            # The alert waits for a verdict, so going back to none would resolve it.
            verdict = "tentative" if best.rules else "unexplained"
        rows = images[: window.drifting].firsts()
        surest = rows[np.argsort(-probabilities[rows], kind="stable")[:EXAMPLES]]
        return Explanation(
            verdict,
            share,
            best.rules,
            _with_key(best.antecedents, window.incident.key),
            tuple(images.ids[surest]),
            tuple(self._classes[number] for number in best.class_mix),
            (plain.precedent, lensed.precedent if lensed else Precedent()),
            best.covers,
            probabilities,
            rows[top_share(probabilities[rows], share)],
            plain.compared,
        )


def _with_key(
    antecedents: tuple[AntecedentStatus, ...], key: str | None
) -> tuple[AntecedentStatus, ...]:
    """The key goes without saying in the rules of its own incident, but is the second suspect."""
    name = f"key={key}"
    if key is None or any(antecedent.concept == name for antecedent in antecedents):
        return antecedents
    named = AntecedentStatus(name, name, False, "key", None, 1, 1, 0)
    if antecedents:
        named = replace(
            antecedents[0], text=name, concept=name, negated=False, source="key", kernel=None
        )
    return (*antecedents[:1], named, *antecedents[1:])
