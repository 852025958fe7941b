"""Whether a reference drifts within itself."""

from dataclasses import dataclass

import numpy as np

from monitor.drift.reference import LENS, Reference
from monitor.drift.signals import signals
from monitor.drift.views import View
from rules.rates import count, fisher, rate

# Each of these stretches, as shares of the reference, is compared with the rest.
STRETCHES = [(i / parts, (i + 1) / parts) for parts in (2, 4, 8) for i in range(parts)]
# For all stretches and signals together.
MAX_P_VALUE = 0.01
MIN_EXCESS = 0.03


@dataclass(frozen=True)
class UnusualStretch:
    signal: str
    first: str  # ids
    last: str


def find_unusual_stretch(reference: Reference) -> UnusualStretch | None:
    """Return the stretch that differs most from the rest, in time order where there are times.

    As in the watcher, a test is picked on one half of the images and judged on the other.
    """
    observations, held_out = reference.observations, reference.held_out
    order = np.arange(len(observations))
    if not np.isnan(observations.times).any():
        order = np.argsort(observations.times, kind="stable")
    progress = np.argsort(order) / len(order)
    # Without their contexts, which would account for just such a stretch.
    views = {
        name: View(view.values, np.zeros_like(view.contexts))
        for name, view in reference.whole.items()
        if name not in ("context", "embedding_pairs", *LENS)
    }
    made = signals(views)
    found, smallest = None, MAX_P_VALUE / (len(STRETCHES) * len(made))
    for start, end in STRETCHES:
        inside = (start <= progress) & (progress < end)
        for name, signal in made.items():
            view = views[name]
            test = signal.propose(view[inside & ~held_out], view[~inside & ~held_out])
            here, rest = (signal.outcomes(test, view[held_out & s]) for s in (inside, ~inside))
            p_value = fisher(*count(here), *count(rest))
            if p_value < smallest and rate(here) - rate(rest) >= MIN_EXCESS:
                ids = observations.ids[order[inside[order]]]
                found, smallest = UnusualStretch(name, ids[0], ids[-1]), p_value
    return found
