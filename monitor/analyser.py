"""Observations in, status out: the watcher and the explainer, joined."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from connectors.status import IncidentStatus, LensStatus, Status
from monitor.baseline import Baseline
from monitor.drift.incident import Incident, Window
from monitor.drift.watcher import Watcher
from monitor.explain.explainer import Explainer, Explanation
from monitor.impact.assessor import Assessor
from monitor.impact.classes import Classes
from monitor.mismatch import ConceptCheck
from monitor.observation import Batch, Observations
from monitor.register import Register
from monitor.rulebooks.watch import ModelWatch
from monitor.settings.analysis import AnalysisSettings

log = logging.getLogger(__name__)

# A camera is frozen when a run outlasts this many frames, and this many of the reference's longest.
FROZEN_FRAMES, FROZEN_RUNS = 150, 3
# The images from which a key's share of the stream is taken.
RECENT = 2000

Job = Callable[[], None]


@dataclass(frozen=True)
class Refit:
    window: Window
    explanation: Explanation


class Analyser:
    """`feed` belongs to one thread and refits to one, while `status` may be called from any.

    Each of the two publishes by replacing a value whole, so there is nothing to lock.

    Args:
        schedule: Runs an incident's refit, or drops it for a newer one. By default, at once.
        on_refit: Sees every refit.
        keep: How many incidents the status lists; by default all.
        label_memory: How many images wait for a label; with 0, no labels are expected.
    """

    def __init__(
        self,
        baseline: Baseline,
        settings: AnalysisSettings,
        schedule: Callable[[str, Job], None] = lambda name, job: job(),
        on_refit: Callable[[Refit], None] = lambda refit: None,
        keep: int | None = None,
        label_memory: int = 0,
    ) -> None:
        self._watcher = Watcher(
            baseline.reference, baseline.thresholds, settings.refit_every, settings.min_effect
        )
        rules, classes = baseline.rules, Classes(baseline.manifest.classes)
        self._extractor = settings.extractor
        self._adopt(baseline)
        self._model = ModelWatch(rules, baseline.reference, classes.names) if rules else None
        watched = classes.named(settings.watch_classes)
        self.assessor = Assessor(baseline.reference.given, classes, label_memory, watched)
        self._concept_check = ConceptCheck(baseline.reference.observations)
        self._traffic: dict[str | None, float] = {}
        self._keys: deque[str | None] = deque(maxlen=RECENT)
        self._schedule, self._on_refit = schedule, on_refit
        self._register = Register(keep)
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
        self._keys.extend(batch.observations.keys)
        self._take(self._watcher.update(batch.observations))
        old, read = self._status, int(batch.observations.read.sum())
        times = batch.observations.times[~np.isnan(batch.observations.times)]
        self._publish(
            replace(
                old,
                lens=old.lens and replace(old.lens, images=old.lens.images + read),
                skipped=old.skipped + batch.skipped,
                filtered=old.filtered + batch.filtered,
                last_image_time=float(times[-1]) if len(times) else old.last_image_time,
            )
        )

    def finish(self) -> None:
        """Refit once more, for a stream that has ended or paused."""
        self._take(self._watcher.flush())

    def images_of(self, incident: str) -> Observations:
        for window in self._watcher.flush():
            self._register.note(window)
        return self._register.images_of(incident)

    def rebase(self, baseline: Baseline, accepted: str | None) -> None:
        """Go on with another version of the baseline, which ends all open incidents."""
        self._register.end_all(self._watcher.images - 1, accepted)
        self._adopt(baseline)
        self._take(self._watcher.rebase(baseline.reference, baseline.thresholds))
        self._publish(replace(self._status, baseline=baseline.version))

    def progress(self) -> Status:
        """Return the status without impact, labels and the model rulebook, which take time."""
        explanations, traffic = self._explanations, self._traffic
        incidents = tuple(
            _describe(i, explanations.get(i.id), traffic.get(i.key, 1))
            for i in self._register.incidents.values()
        )
        return replace(self._status, incidents=incidents, last_refit_time=self._last_refit_time)

    def status(self) -> Status:
        status = self.progress()
        incidents = tuple(map(self.assessor.with_impact, status.incidents))
        status = replace(status, incidents=incidents, labels=self.assessor.label_status())
        if not self._model:
            return status
        name, localised = self._localised
        is_current = any(incident.id == name for incident in status.open_incidents)
        return replace(status, model_rulebook=self._model.status(localised if is_current else None))

    def _adopt(self, baseline: Baseline) -> None:
        self.baseline, head = baseline, baseline.rules.head if baseline.rules else None
        classes = baseline.manifest.classes
        self._explainer = Explainer(baseline.reference, self._extractor, classes, head)

    def _take(self, windows: list[Window]) -> None:
        for window in windows:
            self._register.note(window)
            self._schedule(window.incident.id, partial(self._refit, window))

    def _publish(self, status: Status) -> None:
        watcher, longest = self._watcher, self.baseline.manifest.longest_run
        keyed = [incident.key for incident in watcher.incidents if incident.key is not None]
        traffic: dict[str | None, float] = {k: self._keys.count(k) / len(self._keys) for k in keyed}
        self._traffic = traffic | {None: 1 - sum(traffic.values())}
        stuck = watcher.runs.longer_than(max(FROZEN_FRAMES, FROZEN_RUNS * longest))
        frozen, silent = tuple(sorted({key or "" for key in stuck})), watcher.presence.silent
        for key in set(frozen) - set(status.frozen_keys):
            log.warning("%s is frozen", key or "the picture")
        for key in set(silent) - set(status.silent_keys):
            log.warning("%s is silent", key)
        self._status = replace(
            status,
            state=watcher.phase,
            images=watcher.images,
            repeats=watcher.repeats,
            drift_scores=watcher.drift_scores,
            frozen_keys=frozen,
            silent_keys=silent,
        )

    def _refit(self, window: Window) -> None:
        name = window.incident.id
        previous = self._explanations.get(name)
        explanation = self._explainer.explain(window, previous)
        # The severity comes before the verdict, or an alert could fire with the wrong one.
        self.assessor.assess(window, explanation)
        self.assessor.keep_only(self._register.incidents)
        kept = {id: old for id, old in self._explanations.items() if id in self._register.incidents}
        self._explanations = kept | {name: explanation}
        self._localised = (name, window.observations[explanation.localised])
        self._last_refit_time = time.time()
        if not previous or _gist(explanation) != _gist(previous):
            log.info("incident %s is %s", name, _gist(explanation))
        self._on_refit(Refit(window, explanation))


def _gist(explanation: Explanation) -> str:
    return ": ".join([explanation.verdict, *(rule.text for rule in explanation.rules[:1])])


def _describe(
    incident: Incident, explanation: Explanation | None, traffic: float
) -> IncidentStatus:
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
        key=incident.key,
        class_mix=explanation.class_mix if explanation else (),
        traffic=traffic,
    )
