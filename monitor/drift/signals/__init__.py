"""Signals: each turns a block of one view into its distance from the reference.

A signal also proposes a test: a yes/no question about one image, which says yes more often in a
window than in the reference. Tests are arrays, so that they can be frozen and stored.
"""

from collections.abc import Callable
from functools import partial

from monitor.drift.signals.base import Signal
from monitor.drift.signals.events import EventRates
from monitor.drift.signals.means import ContextMeans, MovingMean
from monitor.drift.signals.recurrence import Recurrence
from monitor.drift.views import View, Views

# The watcher's step, in images.
BLOCK = 20
# Events beyond this many pair only with the first ones, since pairs cost the square.
MAX_PAIRED = 200

KINDS: dict[str, Callable[[View], Signal]] = {
    "embedding": partial(MovingMean, horizon=100),
    "embedding_slow": partial(MovingMean, horizon=300),
    "embedding_pairs": partial(Recurrence, horizon=120),
    "predictions": partial(EventRates, paired=0),
    "properties": partial(EventRates, paired=0),
    "concepts": partial(EventRates, paired=MAX_PAIRED),
    "context": partial(ContextMeans, horizon=20),
    "lens": partial(EventRates, paired=0),
    "lens_embedding": partial(MovingMean, horizon=100),
}


def signals(reference: Views) -> dict[str, Signal]:
    """Return a fresh signal for each view, under the view's name."""
    return {name: KINDS[name](view) for name, view in reference.items()}
