"""The state machine for some of a stream's keys: normal, suspect, open, and normal again."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np

from monitor.archive import Tree, typed
from monitor.drift.attribution import drifted_keys
from monitor.drift.calibration import Thresholds
from monitor.drift.confirmation import FREEZE_EVERY, TRIAL_IMAGES, Trial
from monitor.drift.detector import AnchoredDetector
from monitor.drift.history import History
from monitor.drift.incident import Incident, Window
from monitor.drift.localiser import Features, Localiser
from monitor.drift.onset import find_onset
from monitor.drift.reference import LENS, Reference
from monitor.drift.share import drifted_share
from monitor.drift.signals import BLOCK, signals
from monitor.drift.views import View, Views
from monitor.drift.witness import Witness
from monitor.observation import Observations

# The images before a suspicion that are presumed to have caused it.
LOOKBACK = 160
# The images that an incident's running share describes.
SHARE_IMAGES = 1000
# A trial replaces the witness when it draws this many times the evidence from the same images.
STRONGER = 1.5
# The blocks before an incident that its timeline shows, and the most points that it has.
TIMELINE_BEFORE, TIMELINE_POINTS = 50, 200


@dataclass(frozen=True)
class Setup:
    reference: Reference
    thresholds: Thresholds
    refit_every: int
    min_effect: float
    generation: int = 0  # how often the reference has been replaced, which keeps ids apart


class Tracker:
    """Follows one `key`, or with None all keys that have no tracker of their own."""

    def __init__(self, setup: Setup, key: str | None = None) -> None:
        self._setup, self._key = setup, key
        self._reference, self._min_effect = setup.reference, setup.min_effect
        self._signals = signals(self._reference.whole)
        self.detectors = {name: AnchoredDetector(*setup.thresholds[name]) for name in self._signals}
        self._localiser = Localiser(Features(self._reference))
        self.history = History(self._reference.views)
        self._read = History(self._reference.lens_views)
        self._histories = {n: self._read if n in LENS else self.history for n in self._signals}
        self._seen = 0
        self._suspect_since: int | None = None
        self._trials: list[Trial] = []
        self._witness: Witness | None = None
        self._refit_at = 0  # counted in the images that it has seen
        self._timeline: list[tuple[int, float]] = []
        self.incident: Incident | None = None  # the open one

    @property
    def phase(self) -> str:
        return "open" if self.incident else "normal" if self._suspect_since is None else "suspect"

    def see(self, observations: Observations, numbers: np.ndarray, end: int) -> Views:
        """Update the signals with a block of the stream that ends before image `end`."""
        views = self.history.append(observations, numbers, end)
        if self._reference.lens:
            read = observations.read
            views = views | self._read.append(observations[read], numbers[read], end)
        self._seen += len(numbers)
        for name, view in views.items():
            self.detectors[name].update(self._signals[name].update(view))
        self._trace(int(numbers[-1]))
        if self._suspect_since is not None:
            self._localise(int(numbers[0]))
        elif fired := self._fired:
            self._suspect_since = min(self._histories[name].back(LOOKBACK) for name in fired)
            self._localise(self._suspect_since)
        return views

    def decide(self, views: Views) -> Iterator[Window]:
        """Open, follow or resolve the incident after the block just seen, and yield due windows."""
        if self._suspect_since is None:
            return
        if self.incident and self._witness:
            yield from self._follow(self.incident, self._witness, views)
        elif witness := self._best_witness(since=0):
            yield self._open(witness, self._suspect_since)
        if self._suspect_since is not None:
            self._renew_trials(self._suspect_since)
            if not (self.incident or self._trials or self._fired):
                self._sleep()

    def hand_over(self, room: int) -> tuple[dict[str, "Tracker"], list[Window]]:
        """If the drift is confined to `room` keys or fewer, give each a tracker and an incident."""
        for trial in [self._witness.trial] if self._witness else self._trials:
            signal, history = self._signals[trial.signal], self._histories[trial.signal]
            keys = drifted_keys(trial, signal, history, self._min_effect)
            if keys and len(keys) <= min(room, len(set(self.history.keys(0))) // 2):
                break
        else:
            return {}, []
        assert self._suspect_since is not None
        now, windows, trackers = self.history.end, [], {}
        if self.incident:
            windows.append(self._cut(self.incident.ended("superseded", now - 1), now))
        images, numbers = self.history.observations(0), self.history.numbers(0)
        for key in keys:
            tracker = trackers[key] = Tracker(self._setup, key)
            tracker._suspect_since = self._suspect_since
            rows = np.flatnonzero(images.keys == key)
            for part in np.split(rows, range(BLOCK, len(rows), BLOCK)):
                tracker.see(images[part], numbers[part], now)
            witness = tracker._new_witness(trial, tracker._outcomes(trial, 0))
            windows.append(tracker._open(witness, self._suspect_since))
        self._forget()
        return trackers, windows

    def window(self) -> Window | None:
        return self._cut(self.incident, self.history.end) if self.incident else None

    @property
    def _fired(self) -> list[str]:
        return [name for name, detector in self.detectors.items() if detector.drift_detected]

    def _trace(self, image: int) -> None:
        points = self._timeline
        points.append((image, round(float(max(d.score for d in self.detectors.values())), 3)))
        if self._suspect_since is None:
            del points[:-TIMELINE_BEFORE]
        elif len(points) > TIMELINE_POINTS:
            gaps = [after[0] - before[0] for before, after in zip(points, points[2:], strict=False)]
            del points[1 + gaps.index(min(gaps))]

    def _localise(self, since: int) -> None:
        for block in self.history.blocks(since):
            seed = int(block.numbers[0])
            block.scores[:] = self._localiser.score_and_learn(block.views, block.distinct, seed)

    def _renew_trials(self, suspect_since: int) -> None:
        ages = {t: self._histories[t.signal].count(t.frozen_at) for t in self._trials}
        self._trials = [trial for trial, age in ages.items() if age < TRIAL_IMAGES]
        recent = {trial.signal for trial, age in ages.items() if age < FREEZE_EVERY}
        for name in self._fired:
            history = self._histories[name]
            since = max(suspect_since, history.back(TRIAL_IMAGES))
            if name not in recent and (
                trial := Trial.freeze(name, self._signals[name], self._reference, history, since)
            ):
                self._trials.append(trial)

    def _best_witness(self, since: int, rival: Trial | None = None) -> Witness | None:
        """Return the confirmed trial with the most evidence, if it is stronger than `rival`."""
        outcomes = {trial: self._outcomes(trial, since) for trial in self._trials}
        evidence = {trial: trial.evidence(found) for trial, found in outcomes.items()}
        theirs = cache(lambda at: rival.evidence(self._outcomes(rival, at)) if rival else 0)
        for trial in sorted(evidence, key=lambda trial: -evidence[trial]):
            is_stronger = evidence[trial] > STRONGER * theirs(trial.frozen_at)
            if is_stronger and trial.is_confirmed_by(outcomes[trial], self._min_effect):
                return self._new_witness(trial, outcomes[trial])
        return None

    def _new_witness(self, trial: Trial, outcomes: View) -> Witness:
        return Witness.of(trial, outcomes, self.history.end, self._key is not None)

    def _outcomes(self, trial: Trial, since: int) -> View:
        return trial.outcomes(self._signals[trial.signal], self._histories[trial.signal], since)

    def _open(self, witness: Witness, suspect_since: int) -> Window:
        name, now = witness.trial.signal, self.history.end
        history = self._histories[name]
        onset = find_onset(name, self._signals[name], self._reference, history, suspect_since)
        first = history.observations(onset)
        identity = f"{now} {first.ids[0]} {first.digests[0]} {first.times[0]} {self._key}"
        identity += f" {self._setup.generation}"
        start_time = None if math.isnan(first.times[0]) else float(first.times[0])
        digest = hashlib.blake2b(identity.encode(), digest_size=5).hexdigest()
        self._witness = witness
        self.incident = Incident(digest, onset, now - 1, start_time, self._share(onset), self._key)
        return self._due(self.incident)

    def _follow(self, incident: Incident, witness: Witness, views: Views) -> Iterator[Window]:
        now, trial = self.history.end, witness.trial
        told = True
        if (view := views.get(trial.signal)) is not None:
            outcomes = View(self._signals[trial.signal].outcomes(trial.test, view), view.contexts)
            recent = self._signals["embedding_slow"].mix
            told = witness.observe(outcomes, recent, self._min_effect, now)
        faded = not (self._fired or self._trials) and self._has_faded(witness)
        if witness.is_over or faded:
            # Another drift may have begun during this one, and outlast it.
            self._witness = self._best_witness(since=witness.last_seen)
            if not self._witness:
                yield self._cut(incident.ended("resolved", now - 1), witness.last_seen)
                self._forget()
                return
        elif self._seen % FREEZE_EVERY < len(views["embedding"]) and not witness.calm:
            self._witness = self._best_witness(since=0, rival=trial) or witness
            self.incident = incident = replace(incident, share=self._share(incident.onset))
        if told and self._seen >= self._refit_at:
            yield self._due(incident)

    def _has_faded(self, witness: Witness) -> bool:
        """Return whether it fails its trial again, as it has to once all signals are silent.

        It can linger, if its concept is no longer supplied or the reference understates its rate.
        """
        contexts = self.history.view("embedding", self.history.back(TRIAL_IMAGES)).contexts
        if witness.telling(contexts).sum() < TRIAL_IMAGES / 2:
            return False
        outcomes = self._outcomes(witness.trial, 0)
        telling = outcomes[witness.telling(outcomes.contexts)]
        return not witness.trial.is_confirmed_by(telling, self._min_effect)

    def _share(self, onset: int) -> float:
        scores, reference = self.history.scores(max(onset, self.history.back(SHARE_IMAGES))).T
        return drifted_share(scores[~np.isnan(scores)], reference[~np.isnan(reference)])

    def _due(self, incident: Incident) -> Window:
        # Refits come closer together at first, when the alert is waiting for a verdict.
        pause = min(self._setup.refit_every, self.history.count(incident.onset) // 3)
        self._refit_at = self._seen + pause
        return self._cut(incident, self.history.end)

    def _cut(self, incident: Incident, ended: int) -> Window:
        incident = replace(incident, timeline=tuple(self._timeline))
        observations = self.history.observations(incident.onset)
        drifting = max(len(observations) - self.history.count(ended), 0)
        if not self._read:
            return Window(incident, observations, drifting)
        read = self._read.observations(incident.onset)[self._read.numbers(incident.onset) < ended]
        return Window(incident, observations, drifting, read)

    def _forget(self) -> None:
        """Forget the drift, which the signals would remember and a later onset could reach into."""
        self.incident = self._witness = None
        self.history.clear()
        self._read.clear()
        for name, signal in self._signals.items():
            signal.memory, signal.mix = np.zeros_like(signal.memory), np.zeros_like(signal.mix)
            self.detectors[name].restore(0.0, drift_detected=False)
        self._sleep()

    def _sleep(self) -> None:
        self._suspect_since, self._trials = None, []
        self._localiser.reset()

    def state(self) -> Tree:
        return {
            "key": self._key,
            "signals": {
                name: {"memory": signal.memory.copy(), "mix": signal.mix.copy()}
                for name, signal in self._signals.items()
            },
            "detectors": {n: [d.score, d.drift_detected] for n, d in self.detectors.items()},
            "localiser": self._localiser.state(),
            "history": self.history.state(),
            "read": self._read.state(),
            "counts": [self._seen, self._suspect_since, self._refit_at],
            "timeline": list(self._timeline),
            "trials": {str(i): asdict(trial) for i, trial in enumerate(self._trials)},
            "witness": self._witness and asdict(self._witness),
            "incident": self.incident and asdict(self.incident),
        }

    def restore(self, state: Tree) -> None:
        self._key = state["key"]
        for name, signal in self._signals.items():
            signal.memory, signal.mix = (state["signals"][name][part] for part in ("memory", "mix"))
            self.detectors[name].restore(*state["detectors"][name])
        self._localiser.restore(state["localiser"])
        self.history.restore(state["history"])
        self._read.restore(state["read"])
        self._seen, self._suspect_since, self._refit_at = state["counts"]
        self._timeline = [(image, score) for image, score in state["timeline"]]
        self._trials = [Trial(**state["trials"][str(i)]) for i in range(len(state["trials"]))]
        witness = state["witness"]
        self._witness = witness and Witness(**{**witness, "trial": Trial(**witness["trial"])})
        self.incident = state["incident"] and typed(Incident, state["incident"])
