"""Whether a drift is confined to some keys."""

from collections import Counter

import numpy as np

from monitor.drift.confirmation import Trial
from monitor.drift.history import History
from monitor.drift.signals import Signal
from monitor.drift.views import View
from rules.rates import count, fisher, rate

MIN_HITS = 3
# The other keys may show at most this much of the excess, and must differ by this p-value.
MAX_ELSEWHERE = 0.2
MAX_P_VALUE = 1e-4


def drifted_keys(trial: Trial, signal: Signal, history: History, min_effect: float) -> list[str]:
    """Return the keys that each confirm the trial, if the other keys' images clearly do not."""
    since, distinct = trial.rows(history, 0)
    keys = history.keys(since)
    if len(set(keys)) < 2:
        return []
    view = history.view(trial.signal, since)
    outcomes = View(signal.outcomes(trial.test, view), view.contexts)
    known = distinct & ~np.isnan(outcomes.values)
    outcomes, keys = outcomes[known], keys[known]
    found = [
        key
        for key, hits in Counter(keys[outcomes.values == 1]).items()
        if key is not None
        and hits >= MIN_HITS
        and trial.is_confirmed_by(outcomes[keys == key], min_effect)
    ]
    if not found:
        return []
    inside = np.any([keys == key for key in found], axis=0)
    ours, others = outcomes[inside], outcomes[~inside]
    excess, elsewhere = trial.excess(ours), trial.excess(others)
    # The others' usual rate is not ours, so their excess is put on top of ours to compare them.
    alike = round(len(others) * np.clip(rate(ours.values) - excess + elsewhere, 0, 1))
    confined = (
        elsewhere <= MAX_ELSEWHERE * excess
        and fisher(*count(ours.values), alike, len(others)) <= MAX_P_VALUE
    )
    return found if confined else []
