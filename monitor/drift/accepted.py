"""Tests that tell an accepted drift's images from the rest of the reference."""

from dataclasses import dataclass

import numpy as np

from monitor.drift.contexts import Values
from monitor.drift.signals import Signal, signals
from monitor.drift.views import View, Views, matched_rows
from rules.rates import count, enrichment, fisher

MAX_TESTS = 3
MAX_P_VALUE = 1e-3


@dataclass(frozen=True, eq=False)
class Accepted:
    """Cuts images by the first test that they pass. Piece 0 has those that pass none."""

    tests: list[tuple[str, Signal, np.ndarray]]

    @classmethod
    def find(
        cls, views: Views, ours: np.ndarray, earlier: np.ndarray, held_out: np.ndarray
    ) -> "Accepted":
        """Tell the reference's rows `ours` from the rows `earlier`."""
        made, contexts = signals(views), views["embedding"].contexts
        earlier = earlier[matched_rows(contexts[earlier], contexts[ours])]
        tests: list[tuple[str, Signal, np.ndarray]] = []
        while len(tests) < MAX_TESTS and not (held_out[ours].all() or held_out[earlier].all()):
            trials = []
            for name, signal in made.items():
                test = signal.propose(*(views[name][r[~held_out[r]]] for r in (ours, earlier)))
                hits = signal.outcomes(test, views[name])
                now, before = (count(hits[rows[held_out[rows]]]) for rows in (ours, earlier))
                trials.append((float(enrichment(*now, *before)), name, test, hits, now + before))
            _, name, test, hits, counts = max(trials, key=lambda trial: trial[0])
            if fisher(*counts) > MAX_P_VALUE:
                break
            tests.append((name, made[name], test))
            ours, earlier = ours[hits[ours] != 1], earlier[hits[earlier] != 1]
        return cls(tests)

    def __call__(self, values: Values, contexts: np.ndarray) -> np.ndarray:
        hits = [s.outcomes(test, View(values[name], contexts)) == 1 for name, s, test in self.tests]
        return np.select([np.zeros(len(contexts), bool), *hits], range(len(hits) + 1))
