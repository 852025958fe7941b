"""Where in the history a drift began."""

import numpy as np

from monitor.drift.history import History
from monitor.drift.reference import Reference
from monitor.drift.signals import Signal
from monitor.drift.views import Rates, count_by_context
from rules.rates import surprise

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
    untouched, contexts = reference.untouched[name], reference.contexts.max() + 1
    outcomes, usual = np.full(len(view), np.nan), np.full(len(view), 1 / len(untouched))
    for fold in range(FOLDS):
        if (training := suspect & (folds != fold)).any():
            test = signal.propose(view[training], reference.fitted[name])
            rows = distinct & (folds == fold)
            outcomes[rows] = signal.outcomes(test, view[rows])
            before = count_by_context(
                signal.outcomes(test, untouched), untouched.contexts, contexts
            )
            usual += Rates(*before).rates[view.contexts] / FOLDS
    # These sums run from the latest image back.
    answered = ~np.isnan(outcomes)
    hits, known, expected = (
        np.cumsum(part[::-1]) for part in (outcomes == 1, answered, answered * usual.clip(max=1))
    )
    evidence = np.where(hits > expected, surprise(hits, known, expected / np.maximum(known, 1)), 0)
    # The last of equal maxima, so that repeats and unknowns before the first hit are left out.
    return int(numbers[::-1][evidence.argmax()])
