"""The state machine: normal, suspect, open, and normal again. No clock, threads or I/O."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from monitor.archive import Tree
from monitor.drift.calibration import Thresholds
from monitor.drift.confirmation import FREEZE_EVERY, TRIAL_IMAGES, Trial, Witness
from monitor.drift.detector import AnchoredDetector
from monitor.drift.history import History
from monitor.drift.incident import Incident, Window
from monitor.drift.localiser import Features, Localiser
from monitor.drift.onset import find_onset
from monitor.drift.reference import LENS, Reference, Views
from monitor.drift.share import drifted_share
from monitor.drift.signals import BLOCK, signals
from monitor.observation import Observations
from rules.rates import rate

# The images before a suspicion that are presumed to have caused it.
LOOKBACK = 160
# The images that an incident's running share describes.
SHARE_IMAGES = 1000
# A trial replaces the witness when it draws this many times the evidence from the same images.
STRONGER = 1.5


class Watcher:
    """Works in fixed blocks, so the same observations give the same result in any batches."""

    def __init__(self, reference: Reference, thresholds: Thresholds, refit_every: int) -> None:
        self._reference = reference
        self._refit_every = refit_every
        self._signals = signals(reference)
        self._detectors = {name: AnchoredDetector(*thresholds[name]) for name in self._signals}
        self._localiser = Localiser(Features(reference))
        self._history = History(reference.views)
        self._read = History(reference.lens_views)
        self._histories = {n: self._read if n in LENS else self._history for n in self._signals}
        self._pending = reference.observations[:0]
        self._suspect_since: int | None = None
        self._trials: list[Trial] = []
        self._witness: Witness | None = None
        self._refit_at = 0
        self.incident: Incident | None = None  # the open one

    @property
    def images(self) -> int:
        return self._history.end + len(self._pending)

    @property
    def phase(self) -> str:
        return "open" if self.incident else "normal" if self._suspect_since is None else "suspect"

    @property
    def drift_scores(self) -> dict[str, float]:
        return {name: detector.score for name, detector in self._detectors.items()}

    def update(self, observations: Observations) -> list[Window]:
        """Take the next observations, and return the windows that fell due for a refit.

        One falls due when an incident opens, periodically while it lasts, and when it resolves.
        """
        self._pending = Observations.concatenate([self._pending, observations])
        windows: list[Window] = []
        while len(self._pending) >= BLOCK:
            block, self._pending = self._pending[:BLOCK], self._pending[BLOCK:]
            windows += self._step(block)
        return windows

    def flush(self) -> list[Window]:
        """Return the open incident's window up to the very last image, for a stream that ends."""
        if not self.incident:
            return []
        window = self._cut(self.incident, self._history.end)
        observations = Observations.concatenate([window.observations, self._pending])
        read = self._pending[self._pending.read]
        if window.read is not None:
            read = Observations.concatenate([window.read, read])
        return [Window(self.incident, observations, len(observations), read)]

    def _step(self, observations: Observations) -> Iterator[Window]:
        views: Views = {}
        for history, rows in (
            (self._history, np.arange(BLOCK)),
            (self._read, np.flatnonzero(observations.read)),
        ):
            if block := history.append(observations, rows):
                views |= block.views
        for name, view in views.items():
            self._detectors[name].update(self._signals[name].update(view))
        fired = [name for name, detector in self._detectors.items() if detector.drift_detected]
        if self._suspect_since is None:
            if not fired:
                return
            self._suspect_since = min(self._histories[name].back(LOOKBACK) for name in fired)
            self._localise(self._suspect_since)
        else:
            self._localise(self._history.end - BLOCK)
        if self.incident and self._witness:
            yield from self._follow(self.incident, self._witness, views, fired)
        elif witness := self._best_witness(since=0):
            self._witness = witness
            yield self._window(self._open(witness, self._suspect_since))
        if self._suspect_since is not None:
            self._renew_trials(fired, self._suspect_since)
            if not (self.incident or self._trials or fired):
                self._sleep()

    def _localise(self, since: int) -> None:
        for block in self._history.blocks(since):
            seed = int(block.numbers[0])
            block.scores = self._localiser.score_and_learn(block.views, block.distinct, seed)

    def _renew_trials(self, fired: list[str], suspect_since: int) -> None:
        ages = {t: self._histories[t.signal].count(t.frozen_at) for t in self._trials}
        self._trials = [trial for trial, age in ages.items() if age < TRIAL_IMAGES]
        recent = {trial.signal for trial, age in ages.items() if age < FREEZE_EVERY}
        for name in fired:
            history = self._histories[name]
            since = max(suspect_since, history.back(TRIAL_IMAGES))
            if name not in recent and (
                trial := Trial.freeze(name, self._signals[name], self._reference, history, since)
            ):
                self._trials.append(trial)

    def _best_witness(self, since: int, rival: Trial | None = None) -> Witness | None:
        """Return the confirmed trial with the most evidence, if it is stronger than `rival`."""
        best, most = None, 0.0
        for trial in self._trials:
            outcomes = self._outcomes(trial, since)
            if trial.is_confirmed_by(outcomes) and (evidence := trial.evidence(outcomes)) > most:
                theirs = rival.evidence(self._outcomes(rival, trial.frozen_at)) if rival else 0
                if evidence > STRONGER * theirs:
                    best, most = Witness(trial, rate(outcomes), self._history.end), evidence
        return best

    def _outcomes(self, trial: Trial, since: int) -> np.ndarray:
        return trial.outcomes(self._signals[trial.signal], self._histories[trial.signal], since)

    def _open(self, witness: Witness, suspect_since: int) -> Incident:
        name, now = witness.trial.signal, self._history.end
        history = self._histories[name]
        onset = find_onset(name, self._signals[name], self._reference, history, suspect_since)
        first = history.observations(onset)
        identity = f"{now} {first.ids[0]} {first.digests[0]} {first.times[0]}"
        start_time = None if math.isnan(first.times[0]) else float(first.times[0])
        digest = hashlib.blake2b(identity.encode(), digest_size=5).hexdigest()
        self.incident = Incident(digest, onset, now - 1, start_time, self._share(onset))
        return self.incident

    def _follow(
        self, incident: Incident, witness: Witness, views: Views, fired: list[str]
    ) -> Iterator[Window]:
        now, trial = self._history.end, witness.trial
        if (view := views.get(trial.signal)) is not None:
            witness.observe(self._signals[trial.signal].outcomes(trial.test, view), now)
        # A witness can linger, if its concept is no longer supplied or the reference understates
        # its clean rate. Once all signals have long been silent, it has to pass its trial again.
        faded = not (fired or self._trials or trial.is_confirmed_by(self._outcomes(trial, 0)))
        if witness.is_over or faded:
            # Another drift may have begun during this one, and outlast it.
            self._witness = self._best_witness(since=witness.last_seen)
            if not self._witness:
                yield self._cut(replace(incident, resolved_at=now - 1), witness.last_seen)
                self._resolve()
                return
        elif now % FREEZE_EVERY == 0 and not witness.calm:
            self._witness = self._best_witness(since=0, rival=trial) or witness
            self.incident = incident = replace(incident, share=self._share(incident.onset))
        if now >= self._refit_at:
            yield self._window(incident)

    def _share(self, onset: int) -> float:
        scores, reference = self._history.scores(max(onset, self._history.end - SHARE_IMAGES)).T
        return drifted_share(scores[~np.isnan(scores)], reference[~np.isnan(reference)])

    def _window(self, incident: Incident) -> Window:
        now = self._history.end
        # Refits come closer together at first, when the alert is waiting for a verdict.
        self._refit_at = now + min(self._refit_every, (now - incident.onset) // 3)
        return self._cut(incident, now)

    def _cut(self, incident: Incident, ended: int) -> Window:
        observations = self._history.observations(incident.onset)
        drifting = max(len(observations) - self._history.count(ended), 0)
        if not self._read:
            return Window(incident, observations, drifting)
        read = self._read.observations(incident.onset)[self._read.numbers(incident.onset) < ended]
        return Window(incident, observations, drifting, read)

    def _resolve(self) -> None:
        """Forget the drift, which the signals would remember and a later onset could reach into."""
        self.incident = None
        self._history.clear()
        self._read.clear()
        for name, signal in self._signals.items():
            signal.memory = np.zeros_like(signal.memory)
            self._detectors[name].restore(0.0, drift_detected=False)
        self._sleep()

    def _sleep(self) -> None:
        self._suspect_since, self._trials = None, []
        self._localiser.reset()

    def state(self) -> Tree:
        """Return all that `restore` needs, as arrays and JSON."""
        return {
            "signals": {name: signal.memory.copy() for name, signal in self._signals.items()},
            "detectors": {n: [d.score, d.drift_detected] for n, d in self._detectors.items()},
            "localiser": self._localiser.state(),
            "history": self._history.state(),
            "read": self._read.state(),
            "pending": self._pending.to_tree(),
            "suspect_since": self._suspect_since,
            "trials": {str(i): asdict(trial) for i, trial in enumerate(self._trials)},
            "witness": self._witness and asdict(self._witness),
            "refit_at": self._refit_at,
            "incident": self.incident and asdict(self.incident),
        }

    def restore(self, state: Tree) -> None:
        """Continue from the `state` of a watcher with the same reference."""
        for name, signal in self._signals.items():
            signal.memory = state["signals"][name]
            self._detectors[name].restore(*state["detectors"][name])
        self._localiser.restore(state["localiser"])
        self._history.restore(state["history"])
        self._read.restore(state["read"])
        self._pending = Observations.from_tree(state["pending"])
        self._suspect_since = state["suspect_since"]
        self._trials = [Trial(**state["trials"][str(i)]) for i in range(len(state["trials"]))]
        witness = state["witness"]
        self._witness = witness and Witness(**{**witness, "trial": Trial(**witness["trial"])})
        self._refit_at = state["refit_at"]
        self.incident = state["incident"] and Incident(**state["incident"])
