"""Trials: frozen tests that confirm a suspicion on fresh images.

A finite reference always differs a little from an endless stream, so a signal alone opens nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from monitor.drift.history import History
from monitor.drift.reference import Reference
from monitor.drift.regimes import neighbours
from monitor.drift.signals import Signal
from monitor.drift.views import Rates, View, count_by_context, mix_of
from rules.rates import count, enrichment, fisher, rate

FREEZE_EVERY = 100
# A trial is judged on at most this many images, and dropped if they do not confirm it.
TRIAL_IMAGES = 600
MAX_P_VALUE = 2e-5
# The minimum effect, less this much, has to be shown by two standard errors, and not by luck.
EFFECT_TOLERANCE = 0.03
# No clean rate is taken to be nearer to 1.
MIN_GAP = 0.03
# Hits come in waves in the reference if they correlate with this many neighbours on each side, by
# this many standard errors. The highest wave is measured over this many images.
WAVE_REACH, WAVE_ERRORS, WAVE_IMAGES = 10, 3.5, 60


@dataclass(eq=False)
class Trial:
    signal: str
    test: np.ndarray
    frozen_at: int
    # Hits and known outcomes by context. The held-out half had no part in choosing the test.
    held_out: np.ndarray
    fitted: np.ndarray
    slack: float  # how far the rate rises in stretches of the reference, beyond its contexts

    @classmethod
    def freeze(
        cls, name: str, signal: Signal, reference: Reference, history: History, since: int
    ) -> "Trial | None":
        """Choose the test that best tells the distinct images since `since` from the reference."""
        window = history.view(name, since)[history.distinct(since)]
        if not len(window):
            return None
        test = signal.propose(window, reference.fitted[name])
        held_out, fitted = (
            count_by_context(
                signal.outcomes(test, half), half.contexts, reference.contexts.max() + 1
            )
            for half in (reference.untouched[name], reference.fitted[name])
        )
        slack = 0.0
        if ordered := reference.in_order(name):
            usual = Rates(*(held_out + fitted)).rates[ordered.contexts]
            slack = _highest_wave(signal.outcomes(test, ordered) - usual)
        return cls(name, test, history.end, held_out, fitted, slack)

    def rows(self, history: History, since: int) -> tuple[int, np.ndarray]:
        """Return from where the test is judged, and which images from there are distinct."""
        since = max(since, self.frozen_at, history.back(TRIAL_IMAGES))
        return since, history.distinct(since)

    def outcomes(self, signal: Signal, history: History, since: int) -> View:
        """Return the test's known outcomes on distinct images that did not pick it."""
        since, distinct = self.rows(history, since)
        view = history.view(self.signal, since)
        outcomes = View(signal.outcomes(self.test, view), view.contexts)
        return outcomes[distinct & ~np.isnan(outcomes.values)]

    def excess(self, outcomes: View) -> float:
        return rate(outcomes.values) - self._usual(self._rates[0], outcomes.contexts)[0]

    def evidence(self, outcomes: View) -> float:
        return float(enrichment(*count(outcomes.values), *self._expected(outcomes)))

    def is_confirmed_by(self, outcomes: View, min_effect: float) -> bool:
        excess, hits = self.excess(outcomes), rate(outcomes.values)
        luck = 2 * math.sqrt(hits * (1 - hits) / max(len(outcomes), 1))
        return (
            excess >= min_effect
            and max(excess - luck, 0) >= min_effect - EFFECT_TOLERANCE
            and fisher(*count(outcomes.values), *self._expected(outcomes)) <= MAX_P_VALUE
        )

    def clean_rate(self, contexts: np.ndarray, recent: np.ndarray) -> float:
        """Return the highest hit rate that is plausible without drift, in the `recent` mix."""
        usual = max(self._usual(rates, contexts)[0] for rates in self._rates)
        known = max(float(self._rates[0].like(recent)[1]), 1)
        return min(usual + math.sqrt(usual * (1 - usual) / known) + 1 / known, 1 - MIN_GAP)

    @cached_property
    def clean_rates(self) -> np.ndarray:
        """For each context, and last for `ANY`."""
        return Rates(*(self.held_out + self.fitted)).rates + self.slack

    @cached_property
    def _rates(self) -> tuple[Rates, Rates]:
        return Rates(*self.held_out), Rates(*self.fitted)

    def _usual(self, rates: Rates, contexts: np.ndarray) -> tuple[float, float]:
        usual, known = rates.like(mix_of(contexts, self.held_out.shape[1]))
        return min(float(usual) + self.slack, 1), float(known)

    def _expected(self, outcomes: View) -> tuple[int, int]:
        """Return hits and known outcomes of a held-out sample with the same contexts."""
        usual, known = self._usual(self._rates[0], outcomes.contexts)
        return round(usual * round(known)), round(known)


def _highest_wave(residuals: np.ndarray) -> float:
    residuals = residuals[~np.isnan(residuals)]
    if len(residuals) < WAVE_IMAGES:
        return 0.0
    error = np.square(residuals).mean() / math.sqrt(WAVE_REACH * len(residuals))
    if np.mean(residuals * neighbours(residuals, WAVE_REACH)) <= WAVE_ERRORS * error:
        return 0.0
    return max(float(uniform_filter1d(residuals, WAVE_IMAGES).max()), 0)
