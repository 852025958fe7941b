"""The time spent in each stage of the pipeline."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Sums the time that any number of threads spend in each named stage.

    Attributes
    ----------
    seconds
        The total of each stage. The dictionary is replaced and never changed, so any thread may
        read it without a lock.

    Examples
    --------
    >>> stopwatch = Stopwatch()
    >>> with stopwatch("decode"):
    ...     pass
    >>> list(stopwatch.seconds)
    ['decode']
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._lock = threading.Lock()
        self._began: dict[tuple[str, int], float] = {}

    def running_s(self, stage: str) -> float:
        """The longest time for which a thread has been in this stage now, or 0."""
        starts = [start for (name, _), start in self._began.copy().items() if name == stage]
        return time.perf_counter() - min(starts) if starts else 0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        self._began[stage, threading.get_ident()] = start
        try:
            yield
        finally:
            self._began.pop((stage, threading.get_ident()), None)
            elapsed = time.perf_counter() - start
            with self._lock:
                total = self.seconds.get(stage, 0) + elapsed
                self.seconds = self.seconds | {stage: total}
