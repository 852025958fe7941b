"""The confirmed trial that keeps an incident open, with a CUSUM for the drift's end."""

import math
from dataclasses import dataclass

import numpy as np

from monitor.drift.confirmation import FREEZE_EVERY, MIN_GAP, Trial
from monitor.drift.views import View, count_by_context
from rules.rates import count, rate

# A drift is over when "no drift" leads "half of the drift" by this many nats.
CALM_NATS = 12.0
# A large drift that shrinks to about half of this excess still counts as lasting. One key's fault
# is mostly all or nothing, and its images are few, so it is given up sooner.
MAX_HALF_EXCESS, MAX_HALF_EXCESS_OF_KEY = 0.1, 0.3
# The drift has shown itself in a context whose hits exceed its clean rate by this many deviations,
# and by half of the drift's own excess. Dusk, which has a little of it, would pass for its end.
SHOWN = 3
# Contexts with less than this share of the reference may be long in coming back.
MIN_AWAITED = 0.1


@dataclass(eq=False)
class Witness:
    trial: Trial
    hit_rate: float  # while the drift was last seen
    last_seen: int
    max_half: float
    tally: np.ndarray  # hits and known outcomes by context
    calm: float = 0.0

    @classmethod
    def of(cls, trial: Trial, outcomes: View, now: int, of_key: bool) -> "Witness":
        max_half = MAX_HALF_EXCESS_OF_KEY if of_key else MAX_HALF_EXCESS
        return cls(trial, rate(outcomes.values), now, max_half, _tally(trial, outcomes))

    def telling(self, contexts: np.ndarray) -> np.ndarray:
        """Return which images can tell that the drift is over: night says nothing of the day."""
        (hits, known), clean = self.tally, self.trial.clean_rates
        luck, half = SHOWN * np.sqrt(known * clean + 0.5), known * (self.hit_rate - clean) / 2
        shown = hits - known * clean >= np.maximum(luck, half)
        sizes = self.trial.held_out[1]
        is_awaited = sizes[shown[:-1]].sum() >= MIN_AWAITED * max(sizes.sum(), 1)
        return shown[contexts] | (not is_awaited)

    def observe(self, outcomes: View, recent: np.ndarray, min_effect: float, now: int) -> bool:
        """Weigh one block, and return whether it told anything. `recent` is the mix of contexts.

        Copies of earlier images count here, or a looping source would never resolve.
        """
        self.tally = self.tally + _tally(self.trial, outcomes)
        if not (outcomes := outcomes[self.telling(outcomes.contexts)]):
            return False
        hits, known = count(outcomes.values)
        clean = self.trial.clean_rate(outcomes.contexts, recent)
        half = min(max((self.hit_rate - clean) / 2, min_effect), self.max_half)
        drifted = min(clean + half, 1 - MIN_GAP / 10)
        self.calm += hits * math.log(clean / drifted)
        self.calm += (known - hits) * math.log((1 - clean) / (1 - drifted))
        if self.calm <= 0:
            self.calm, self.last_seen = 0.0, now
            self.hit_rate += (hits - known * self.hit_rate) / (2 * FREEZE_EVERY)
        return True

    @property
    def is_over(self) -> bool:
        return self.calm >= CALM_NATS


def _tally(trial: Trial, outcomes: View) -> np.ndarray:
    places = trial.held_out.shape[1] + 1
    return count_by_context(outcomes.values, outcomes.contexts % places, places)
