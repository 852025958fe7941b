"""The stream's recent past."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from monitor.archive import Tree
from monitor.drift.views import View, Views
from monitor.observation import Observations

HISTORY = 2000


class Block(NamedTuple):
    numbers: np.ndarray  # of its images, from the start of the stream
    views: Views
    distinct: np.ndarray  # whether each image was new to the history when it arrived
    # The localiser's scores, beside those of as many held-out images. NaN until it fills them in.
    scores: np.ndarray


class History:
    """The last images: all that count as evidence, or the few of them that the lens has read.

    `since` is always an image's number in the whole stream. Columns lie in buffers with room to
    spare, so that reading any stretch of one copies nothing.
    """

    def __init__(self, views: Callable[[Observations], Views]) -> None:
        self._views = views
        self.end = 0
        self.clear()

    def __len__(self) -> int:
        return self._stop - self._start

    def append(self, observations: Observations, numbers: np.ndarray, end: int) -> Views:
        """Keep these images of the stream up to image `end`, and return their views."""
        self.end = end
        return self._keep(numbers, observations) if len(numbers) else {}

    def clear(self) -> None:
        self._blocks: deque[Observations] = deque()
        self._digests: Counter[int] = Counter()
        self._columns: dict[str, np.ndarray] = {"numbers": np.zeros(0, dtype=int)}
        self._names: list[str] = []  # of the views
        self._start = self._stop = 0

    def back(self, count: int) -> int:
        """Return the number of the image that is `count` from the end, or of the oldest."""
        return int(self.numbers(0)[-min(count, len(self))]) if self else self.end

    def count(self, since: int) -> int:
        return self._stop - self._row(since)

    def blocks(self, since: int) -> Iterator[Block]:
        """Yield the blocks from the one that holds image `since`, or the oldest."""
        for _, rows in self._from(since):
            views = {name: self._view(name, rows) for name in self._names}
            numbers, distinct, scores = (
                self._columns[name][rows] for name in ("numbers", "distinct", "scores")
            )
            yield Block(numbers, views, distinct, scores)

    def numbers(self, since: int) -> np.ndarray:
        return self._column("numbers", since)

    def view(self, name: str, since: int) -> View:
        return self._view(name, slice(self._row(since), self._stop))

    def keys(self, since: int) -> np.ndarray:
        return self._column("keys", since)

    def distinct(self, since: int) -> np.ndarray:
        return self._column("distinct", since)

    def scores(self, since: int) -> np.ndarray:
        return self._column("scores", since)

    def observations(self, since: int) -> Observations:
        blocks = [block for block, _ in self._from(since)] or [self._blocks[-1]]
        joined = Observations.concatenate(blocks)
        return joined[len(joined) - self.count(since) :]

    def state(self) -> Tree:
        if not self:
            return {"end": self.end}
        return {
            "end": self.end,
            "sizes": list(map(len, self._blocks)),
            "numbers": self.numbers(0),
            "observations": self.observations(0).to_tree(),
            "distinct": self.distinct(0),
            "scores": self.scores(0).copy(),
        }

    def restore(self, state: Tree) -> None:
        self.clear()
        self.end = state["end"]
        if "observations" in state:
            observations, start = Observations.from_tree(state["observations"]), 0
            for size in state["sizes"]:
                rows, start = slice(start, start + size), start + size
                self._keep(state["numbers"][rows], observations[rows])
            self.distinct(0)[:], self.scores(0)[:] = state["distinct"], state["scores"]

    def _keep(self, numbers: np.ndarray, observations: Observations) -> Views:
        while len(self) + len(numbers) > HISTORY:
            oldest = self._blocks.popleft().digests.tolist()
            self._start += len(oldest)
            for digest in oldest:
                self._digests[digest] -= 1
                if not self._digests[digest]:
                    self._digests.pop(digest)
        digests, distinct = self._digests, []
        for digest in observations.digests.tolist():
            digests[digest] = copies = digests.get(digest, 0) + 1
            distinct.append(copies == 1)
        views = self._views(observations)
        self._names = list(views)
        self._blocks.append(observations)
        self._extend(
            numbers=numbers,
            keys=observations.keys,
            distinct=np.array(distinct),
            scores=np.full((len(numbers), 2), np.nan),
            contexts=views[self._names[0]].contexts,
            **{name: view.values for name, view in views.items()},
        )
        return views

    def _extend(self, **columns: np.ndarray) -> None:
        size = len(columns["numbers"])
        if self._stop + size > len(self._columns["numbers"]):
            old, kept = self._columns, len(self)
            self._columns = {
                name: np.empty((2 * (kept + size), *column.shape[1:]), column.dtype)
                for name, column in columns.items()
            }
            for name, column in old.items():
                self._columns[name][:kept] = column[self._start : self._stop]
            self._start, self._stop = 0, kept
        for name, column in columns.items():
            self._columns[name][self._stop : self._stop + size] = column
        self._stop += size

    def _row(self, since: int) -> int:
        numbers = self._columns["numbers"][self._start : self._stop]
        return self._start + int(numbers.searchsorted(since))

    def _column(self, name: str, since: int) -> np.ndarray:
        return self._columns[name][self._row(since) : self._stop]

    def _view(self, name: str, rows: slice) -> View:
        return View(self._columns[name][rows], self._columns["contexts"][rows])

    def _from(self, since: int) -> list[tuple[Observations, slice]]:
        found, first, stop = [], self._row(since), self._stop
        for block in reversed(self._blocks):
            if stop <= first:
                break
            found.append((block, slice(stop - len(block), stop)))
            stop -= len(block)
        return found[::-1]
