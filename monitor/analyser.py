"""Observations in, status out: the watcher and the explainer, joined."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from connectors.status import IncidentStatus, LensStatus, Status
from monitor.baseline import Baseline
from monitor.drift.incident import Incident, Window
from monitor.drift.watcher import Watcher
from monitor.explain.explainer import Explainer, Explanation
from monitor.impact.assessor import Assessor
from monitor.impact.classes import Classes
from monitor.mismatch import ConceptCheck
from monitor.observation import Batch, Observations
from monitor.rulebooks.watch import ModelWatch
from monitor.settings.analysis import AnalysisSettings

log = logging.getLogger(__name__)

Job = Callable[[], None]


@dataclass(frozen=True)
class Refit:
    window: Window
    explanation: Explanation


class Analyser:
    """`feed` belongs to one thread and refits to one, while `status` may be called from any.

    Each of the two publishes by replacing a value whole, so there is nothing to lock.

    Args:
        schedule: Runs a refit, or drops it for a newer one. By default it is run at once.
        on_refit: Sees every refit.
        keep: How many incidents the status lists; by default all.
        label_memory: How many images wait for a label; with 0, no labels are expected.
    """

    def __init__(
        self,
        baseline: Baseline,
        settings: AnalysisSettings,
        schedule: Callable[[Job], None] = lambda job: job(),
        on_refit: Callable[[Refit], None] = lambda refit: None,
        keep: int | None = None,
        label_memory: int = 0,
    ) -> None:
        self._watcher = Watcher(baseline.reference, baseline.thresholds, settings.refit_every)
        rules, classes = baseline.rules, baseline.manifest.classes
        head = rules.head if rules else None
        self._explainer = Explainer(baseline.reference, settings.extractor, classes, head)
        self._model = ModelWatch(rules, baseline.reference, classes) if rules else None
        self.assessor = Assessor(baseline.reference.observations, Classes(classes), label_memory)
        self._concept_check = ConceptCheck(baseline.reference.observations)
        self._schedule, self._on_refit, self._keep = schedule, on_refit, keep
        self._incidents: dict[str, Incident] = {}
        self._explanations: dict[str, Explanation] = {}
        self._localised: tuple[str | None, Observations | None] = (None, None)  # by the last refit
        self._last_refit_time: float | None = None
        lens = baseline.lens
        self._status = Status(
            baseline=baseline.version,
            model=baseline.manifest.encoder.model,
            state=self._watcher.phase,
            images=0,
            skipped=0,
            filtered=0,
            drift_scores=self._watcher.drift_scores,
            last_refit_time=None,
            incidents=(),
            lens=LensStatus(lens.model, len(lens.prompts.names), 0) if lens else None,
        )

    def feed(self, batch: Batch) -> None:
        self._concept_check.feed(batch.observations)
        self.assessor.see(batch.observations)
        if self._model:
            self._model.feed(batch.observations)
        for window in self._watcher.update(batch.observations):
            self._track(window.incident)
            self._schedule(partial(self._refit, window))
        lens, read = self._status.lens, int(batch.observations.read.sum())
        self._status = replace(
            self._status,
            lens=lens and replace(lens, images=lens.images + read),
            state=self._watcher.phase,
            images=self._watcher.images,
            skipped=self._status.skipped + batch.skipped,
            filtered=self._status.filtered + batch.filtered,
            drift_scores=self._watcher.drift_scores,
        )

    def finish(self) -> None:
        """Refit once more, for a stream that has ended."""
        for window in self._watcher.flush():
            self._refit(window)

    def progress(self) -> Status:
        """Return the status without impact, labels and the model rulebook, which take time."""
        explanations = self._explanations
        incidents = tuple(_describe(i, explanations.get(i.id)) for i in self._incidents.values())
        return replace(self._status, incidents=incidents, last_refit_time=self._last_refit_time)

    def status(self) -> Status:
        status = self.progress()
        incidents = tuple(map(self.assessor.with_impact, status.incidents))
        status = replace(status, incidents=incidents, labels=self.assessor.label_status())
        if not self._model:
            return status
        name, localised = self._localised
        is_current = status.open_incident and status.open_incident.id == name
        return replace(status, model_rulebook=self._model.status(localised if is_current else None))

    def _track(self, incident: Incident) -> None:
        if incident.id not in self._incidents:
            log.info("incident %s opened; it began at image %d", incident.id, incident.onset)
        elif incident.resolved_at is not None:
            log.info("incident %s resolved at image %d", incident.id, incident.resolved_at)
        listed = list((self._incidents | {incident.id: incident}).items())
        self._incidents = dict(listed[-self._keep :] if self._keep else listed)

    def _refit(self, window: Window) -> None:
        name = window.incident.id
        previous = self._explanations.get(name)
        explanation = self._explainer.explain(window, previous)
        # The severity comes before the verdict, or an alert could fire with the wrong one.
        self.assessor.assess(window, explanation)
        self.assessor.keep_only(self._incidents)
        kept = {id: old for id, old in self._explanations.items() if id in self._incidents}
        self._explanations = kept | {name: explanation}
        self._localised = (name, window.observations[explanation.localised])
        self._last_refit_time = time.time()
        if not previous or _gist(explanation) != _gist(previous):
            log.info("incident %s is %s", name, _gist(explanation))
        self._on_refit(Refit(window, explanation))


def _gist(explanation: Explanation) -> str:
    return ": ".join([explanation.verdict, *(rule.text for rule in explanation.rules[:1])])


def _describe(incident: Incident, explanation: Explanation | None) -> IncidentStatus:
    return IncidentStatus(
        id=incident.id,
        state=incident.state,
        onset=incident.onset,
        detected_at=incident.detected_at,
        resolved_at=incident.resolved_at,
        start_time=incident.start_time,
        share=explanation.share if explanation else incident.share,
        verdict=explanation.verdict if explanation else "pending",
        rules=explanation.rules if explanation else (),
        antecedents=explanation.antecedents if explanation else (),
        examples=explanation.examples if explanation else (),
    )
