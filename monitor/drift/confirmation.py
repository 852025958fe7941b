"""Trials: frozen tests that confirm a suspicion on fresh images, and later tell when it is over.

A finite reference always differs a little from an endless stream, so a signal alone opens nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from monitor.drift.history import History
from monitor.drift.reference import Reference
from monitor.drift.signals import Signal
from rules.rates import count, enrichment, fisher, rate

FREEZE_EVERY = 100
# A trial is judged on at most this many images, and dropped if they do not confirm it.
TRIAL_IMAGES = 600
MAX_P_VALUE = 2e-5
MIN_EXCESS = 0.03
# A drift is over when "no drift" leads "half of the drift" by this many nats.
CALM_NATS = 12.0
# A large drift that shrinks to about a quarter of this excess still counts as lasting.
MAX_HALF_EXCESS = 0.1


@dataclass(eq=False)
class Trial:
    signal: str
    test: np.ndarray
    frozen_at: int
    reference_hits: int  # in the held-out half, which had no part in choosing the test
    reference_known: int
    clean_rate: float  # the highest hit rate that is plausible without drift

    @classmethod
    def freeze(
        cls, name: str, signal: Signal, reference: Reference, history: History, since: int
    ) -> "Trial | None":
        """Choose the test that best tells the distinct images since `since` from the reference."""
        window = history.view(name, since)[history.distinct(since)]
        if not len(window):
            return None
        test = signal.propose(window, reference.fitted[name])
        hits, known = count(signal.outcomes(test, reference.untouched[name]))
        usual = max(hits / max(known, 1), rate(signal.outcomes(test, reference.fitted[name])))
        clean_rate = usual + math.sqrt(usual * (1 - usual) / max(known, 1)) + 1 / max(known, 1)
        return cls(name, test, history.end, hits, known, min(clean_rate, 1 - MIN_EXCESS))

    def outcomes(self, signal: Signal, history: History, since: int) -> np.ndarray:
        """Return the test's outcomes on the distinct images since `since` that did not pick it."""
        since = max(since, self.frozen_at, history.back(TRIAL_IMAGES))
        return signal.outcomes(self.test, history.view(self.signal, since)[history.distinct(since)])

    def evidence(self, outcomes: np.ndarray) -> float:
        return float(enrichment(*count(outcomes), self.reference_hits, self.reference_known))

    def is_confirmed_by(self, outcomes: np.ndarray) -> bool:
        usual = self.reference_hits / max(self.reference_known, 1)
        return (
            rate(outcomes) - usual >= MIN_EXCESS
            and fisher(*count(outcomes), self.reference_hits, self.reference_known) <= MAX_P_VALUE
        )


@dataclass(eq=False)
class Witness:
    """The confirmed trial that keeps an incident open, with a CUSUM for the drift's end."""

    trial: Trial
    hit_rate: float  # while the drift was last seen
    last_seen: int
    calm: float = 0.0

    def observe(self, outcomes: np.ndarray, now: int) -> None:
        """Weigh one block. Repeated images count here, or a looping source would never resolve."""
        hits, known = count(outcomes)
        clean = self.trial.clean_rate
        half = min(max((self.hit_rate - clean) / 2, MIN_EXCESS), MAX_HALF_EXCESS)
        drifted = min(clean + half, 1 - MIN_EXCESS / 10)
        self.calm += hits * math.log(clean / drifted)
        self.calm += (known - hits) * math.log((1 - clean) / (1 - drifted))
        if self.calm <= 0:
            self.calm, self.last_seen = 0.0, now
            self.hit_rate += (hits - known * self.hit_rate) / (2 * FREEZE_EVERY)

    @property
    def is_over(self) -> bool:
        return self.calm >= CALM_NATS
