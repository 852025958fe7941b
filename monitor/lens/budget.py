"""The lens in the background of a live stream, within a budget."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from connectors.record import Record
from monitor.lens.reading import LensReader, choose
from monitor.observation import Batch

# The lens is given at most this many images at once, so a slow one delays the stream but little.
MAX_BACKLOG = 32
# When this many records wait behind it, the stream waits too.
MAX_WAITING = 4096


class _Waiting(NamedTuple):
    records: list[Record]
    batch: Future[Batch]
    reading: int


class BudgetedLens:
    """Holds batches back, in order, until the lens has read the rows that the budget allows."""

    def __init__(
        self, reader: LensReader, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._reader, self._per_second, self._clock = reader, per_second, clock
        self._allowance, self._counted_at = 0.0, clock()
        self._waiting: deque[_Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "lens")

    def put(self, records: list[Record], batch: Batch, share: float) -> None:
        now = self._clock()
        earned = (now - self._counted_at) * self._per_second * share
        self._allowance, self._counted_at = min(self._allowance + earned, MAX_BACKLOG), now
        room = MAX_BACKLOG - sum(w.reading for w in self._waiting if not w.batch.done())
        rows: np.ndarray = choose(batch, share)[: min(int(self._allowance), room)]
        self._allowance -= len(rows)
        read = self._thread.submit(self._reader.read, records, batch, rows)
        self._waiting.append(_Waiting(records, read, len(rows)))

    def ready(self) -> Iterator[tuple[list[Record], Batch]]:
        """Yield the batches that are through. An error of the lens is raised here."""
        while self._waiting and (self._waiting[0].batch.done() or self._is_full()):
            records, batch, _ = self._waiting.popleft()
            yield records, batch.result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _is_full(self) -> bool:
        return sum(len(waiting.records) for waiting in self._waiting) > MAX_WAITING
