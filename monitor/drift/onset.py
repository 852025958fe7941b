"""Where in the history a drift began."""

import numpy as np

from monitor.drift.history import History
from monitor.drift.reference import Reference
from monitor.drift.signals import Signal
from rules.rates import rate, surprise

FOLDS = 5


def find_onset(
    name: str, signal: Signal, reference: Reference, history: History, since: int
) -> int:
    """Return the image from which on hits are most surprising.

    The tests come from the images since `since`. They are cross-fitted, because a test finds more
    hits among the images that picked it, and would put the onset where those begin.
    """
    view, distinct, numbers = history.view(name, 0), history.distinct(0), history.numbers(0)
    folds = history.observations(0).folds(FOLDS)
    suspect = distinct & (numbers >= since)
    outcomes = np.full(len(view), np.nan)
    usual = 1 / len(reference.untouched[name])
    for fold in range(FOLDS):
        if (training := suspect & (folds != fold)).any():
            test = signal.propose(view[training], reference.fitted[name])
            rows = distinct & (folds == fold)
            outcomes[rows] = signal.outcomes(test, view[rows])
            usual += rate(signal.outcomes(test, reference.untouched[name])) / FOLDS
    hits = np.cumsum((outcomes == 1)[::-1])[::-1]
    known = np.cumsum(~np.isnan(outcomes)[::-1])[::-1]
    evidence = np.where(hits > known * usual, surprise(hits, known, min(usual, 1)), 0)
    # The last of equal maxima, so that repeats and unknowns before the first hit are left out.
    return int(numbers[::-1][evidence[::-1].argmax()])
