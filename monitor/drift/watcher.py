"""Observations in, incidents out. No clock, threads or I/O."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.archive import Tree
from monitor.drift.calibration import Thresholds
from monitor.drift.incident import Incident, Window
from monitor.drift.presence import Presence
from monitor.drift.reference import Reference
from monitor.drift.runs import Runs
from monitor.drift.signals import BLOCK
from monitor.drift.tracker import Setup, Tracker
from monitor.observation import Observations
from monitor.settings.analysis import MIN_EFFECT

# A drift on more keys than this at once is the whole stream's.
MAX_KEYED = 16
PHASES = ("normal", "suspect", "open")


class Watcher:
    """Works in fixed blocks, so the same observations give the same result in any batches.

    A key whose images alone have drifted gets its own tracker until it recovers, so that the other
    keys are watched as if nothing had happened.
    """

    def __init__(
        self,
        reference: Reference,
        thresholds: Thresholds,
        refit_every: int,
        min_effect: float = MIN_EFFECT,
    ) -> None:
        self._setup = Setup(reference, thresholds, refit_every, min_effect)
        self.runs = Runs(reference.likeness)
        self.presence = Presence(reference.given)
        self.images = 0
        self.repeats = 0  # images that were no evidence, being frames of a run
        self._pending, self._numbers = reference.observations[:0], np.zeros(0, dtype=int)
        self._keyed: dict[str, Tracker] = {}
        self._shared = Tracker(self._setup)

    @property
    def phase(self) -> str:
        return max((tracker.phase for tracker in self._trackers), key=PHASES.index)

    @property
    def drift_scores(self) -> dict[str, float]:
        names = self._shared.detectors
        return {name: max(t.detectors[name].score for t in self._trackers) for name in names}

    def update(self, observations: Observations) -> list[Window]:
        """Take the next observations, and return the windows that fell due for a refit.

        One falls due when an incident opens, periodically while it lasts, and when it ends.
        """
        is_fresh = np.array([leader is None for leader in self.runs.see(observations)], dtype=bool)
        self.presence.see(observations, is_fresh)
        fresh = np.flatnonzero(is_fresh)
        self._pending = Observations.concatenate([self._pending, observations[fresh]])
        self._numbers = np.append(self._numbers, self.images + fresh)
        self.images += len(observations)
        self.repeats += len(observations) - len(fresh)
        return self._drain()

    def flush(self) -> list[Window]:
        """Return the open incidents' windows up to the very last image, for a stream that ends."""
        windows = []
        for tracker, rows in self._route(self._pending):
            if window := tracker.window():
                last = self._pending[rows]
                images = Observations.concatenate([window.observations, last])
                earlier = [] if window.read is None else [window.read]
                read = Observations.concatenate([*earlier, last[last.read]])
                windows.append(Window(window.incident, images, len(images), read))
        return windows

    def rebase(self, reference: Reference, thresholds: Thresholds) -> list[Window]:
        """Go on with another reference, and look again at the images of the open incidents.

        Those incidents are void. A drift that the new reference does not hold opens a new one.
        """
        generation = self._setup.generation + 1
        self._setup = replace(
            self._setup, reference=reference, thresholds=thresholds, generation=generation
        )
        past = [t for t in self._trackers if t.incident]
        windows: list[Window] = []
        self._shared, self._keyed = Tracker(self._setup), {}
        for old in past:
            assert old.incident
            key, onset = old.incident.key, old.incident.onset
            if key is not None:
                self._keyed[key] = Tracker(self._setup, key)
            images, numbers = old.history.observations(onset), old.history.numbers(onset)
            rows = np.flatnonzero(~np.isin(images.digests, reference.observations.digests))
            for start in range(0, len(rows), BLOCK):
                part = rows[start : start + BLOCK]
                tracker = self._shared if key is None else self._keyed[key]
                windows += self._advance(
                    tracker, images[part], numbers[part], numbers[part[-1]] + 1
                )
        self._release()
        return windows

    @property
    def incidents(self) -> list[Incident]:
        """The open ones."""
        return [tracker.incident for tracker in self._trackers if tracker.incident]

    def state(self) -> Tree:
        """Return all that `restore` needs, as arrays and JSON."""
        return {
            "counts": [self.images, self.repeats, self._setup.generation],
            "runs": self.runs.state(),
            "presence": self.presence.state(),
            "pending": self._pending.to_tree(),
            "numbers": self._numbers,
            "shared": self._shared.state(),
            "keyed": {str(i): tracker.state() for i, tracker in enumerate(self._keyed.values())},
        }

    def restore(self, state: Tree) -> None:
        """Continue from the `state` of a watcher with the same reference."""
        self.images, self.repeats, generation = state["counts"]
        self._setup = replace(self._setup, generation=generation)
        self._shared = Tracker(self._setup)
        self.runs.restore(state["runs"])
        self.presence.restore(state["presence"])
        self._pending, self._numbers = Observations.from_tree(state["pending"]), state["numbers"]
        self._shared.restore(state["shared"])
        self._keyed = {}
        for stored in (state["keyed"][str(i)] for i in range(len(state["keyed"]))):
            self._keyed[stored["key"]] = Tracker(self._setup)
            self._keyed[stored["key"]].restore(stored)

    @property
    def _trackers(self) -> list[Tracker]:
        return [self._shared, *self._keyed.values()]

    def _drain(self) -> list[Window]:
        windows: list[Window] = []
        while len(self._numbers) >= BLOCK:
            windows += self._step(self._pending[:BLOCK], self._numbers[:BLOCK])
            self._pending, self._numbers = self._pending[BLOCK:], self._numbers[BLOCK:]
        return windows

    def _route(self, observations: Observations) -> list[tuple[Tracker, np.ndarray]]:
        keyed = [(tracker, observations.keys == key) for key, tracker in self._keyed.items()]
        others = np.array([key not in self._keyed for key in observations.keys], dtype=bool)
        return [*keyed, (self._shared, others)]

    def _step(self, observations: Observations, numbers: np.ndarray) -> Iterator[Window]:
        for tracker, rows in self._route(observations):
            if rows.any():
                yield from self._advance(
                    tracker, observations[rows], numbers[rows], numbers[-1] + 1
                )
        self._release()

    def _advance(
        self, tracker: Tracker, observations: Observations, numbers: np.ndarray, end: int
    ) -> Iterator[Window]:
        views = tracker.see(observations, numbers, int(end))
        if tracker is self._shared:
            trackers, windows = tracker.hand_over(MAX_KEYED - len(self._keyed))
            self._keyed |= trackers
            yield from windows
        yield from tracker.decide(views)

    def _release(self) -> None:
        self._keyed = {key: tracker for key, tracker in self._keyed.items() if tracker.incident}
