"""Keys that the reference has regularly, and that have fallen silent while the stream goes on."""

from dataclasses import dataclass

import numpy as np

from monitor.archive import Tree
from monitor.drift.contexts import regular_keys
from monitor.observation import Observations

# A key is silent after this many times its longest pause in the reference...
PAUSES = 3
# ...once the other keys have sent so much that it should have sent this many images.
MISSED = 20


@dataclass(frozen=True)
class _Patience:
    expected: float  # the images of the stream in which it sends `MISSED`
    images: float
    seconds: float  # NaN without times


class Presence:
    """Pauses are in seconds where reference and stream have times, and else in images."""

    def __init__(self, reference: Observations) -> None:
        self._patience = {}
        for key in regular_keys(reference):
            rows = np.flatnonzero(reference.keys == key)
            images, seconds = (
                PAUSES * np.diff(np.sort([clock.min(), *clock[rows], clock.max()])).max()
                for clock in (np.arange(len(reference)), reference.times)
            )
            self._patience[key] = _Patience(MISSED * len(reference) / len(rows), images, seconds)
        # A pause of the whole stream is no key's, so it counts for no more than the usual ones.
        self._longest_step = np.diff(np.sort(reference.times)).max()
        self._time = np.nan
        # Moments are a count of images, and one of seconds.
        self._now = np.zeros(2)
        self._last = dict.fromkeys(self._patience, self._now)

    def see(self, observations: Observations, fresh: np.ndarray) -> None:
        """Only `fresh` images count, as in the reference, but any shows that its key lives."""
        if not self._patience or not len(observations):
            return
        times = np.fmax.accumulate(np.append(self._time, observations.times))
        steps = np.nan_to_num(np.minimum(np.diff(times), self._longest_step))
        moments = self._now + np.cumsum(np.column_stack([fresh, steps]), axis=0)
        for key, row in dict(zip(observations.keys, range(len(moments)), strict=True)).items():
            if key in self._last:
                self._last[key] = moments[row]
        self._now, self._time = moments[-1], times[-1]

    @property
    def silent(self) -> tuple[str, ...]:
        """No key is, on a stream that has none of the reference's."""
        if not any(count for count, _ in self._last.values()):
            return ()
        return tuple(key for key in sorted(self._last) if self._is_silent(key))

    def state(self) -> Tree:
        return {
            "moments": np.array([self._now, *self._last.values()]),
            "time": np.array([self._time]),
        }

    def restore(self, state: Tree) -> None:
        (self._now, *last), (self._time,) = state["moments"], state["time"]
        self._last = dict(zip(self._last, last, strict=True))

    def _is_silent(self, key: str) -> bool:
        patience, (images, seconds) = self._patience[key], self._now - self._last[key]
        timed = patience.seconds > 0 and not np.isnan(self._time)
        overdue = seconds > patience.seconds if timed else images > patience.images
        return bool(overdue and images > patience.expected)
