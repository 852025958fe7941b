"""The stream's recent past."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from monitor.archive import Tree
from monitor.drift.views import View, Views
from monitor.observation import Observations

HISTORY = 2000


@dataclass(eq=False)
class Block:
    numbers: np.ndarray  # of its images, from the start of the stream
    observations: Observations
    views: Views
    distinct: np.ndarray  # whether each image was new to the history when it arrived
    # The localiser's scores, beside those of as many held-out images. NaN while it sleeps.
    scores: np.ndarray


class History:
    """The last images: all that count as evidence, or the few of them that the lens has read.

    `since` is always an image's number in the whole stream.
    """

    def __init__(self, views: Callable[[Observations], Views]) -> None:
        self._views = views
        self._blocks: deque[Block] = deque()
        self._digests: Counter[int] = Counter()
        self._size = 0
        self.end = 0

    def __len__(self) -> int:
        return self._size

    def append(self, observations: Observations, numbers: np.ndarray, end: int) -> Block | None:
        """Keep these images, if there are any, of the stream up to image `end`."""
        self.end = end
        return self._keep(numbers, observations) if len(numbers) else None

    def clear(self) -> None:
        self._blocks.clear()
        self._digests.clear()
        self._size = 0

    def back(self, count: int) -> int:
        """Return the number of the image that is `count` from the end, or of the oldest."""
        number = self.end
        for block in reversed(self._blocks):
            number = int(block.numbers[max(len(block.numbers) - count, 0)])
            if (count := count - len(block.numbers)) <= 0:
                break
        return number

    def count(self, since: int) -> int:
        return len(self.numbers(since)) if self.blocks(since) else 0

    def blocks(self, since: int) -> list[Block]:
        """Return the blocks from the one that holds image `since`, or the oldest."""
        return list(takewhile(lambda b: b.numbers[-1] >= since, reversed(self._blocks)))[::-1]

    def numbers(self, since: int) -> np.ndarray:
        return self._join(lambda block: block.numbers, since)

    def view(self, name: str, since: int) -> View:
        blocks, first = self._from(since)
        return View.concatenate([block.views[name] for block in blocks])[first:]

    def keys(self, since: int) -> np.ndarray:
        return self._join(lambda block: block.observations.keys, since)

    def distinct(self, since: int) -> np.ndarray:
        return self._join(lambda block: block.distinct, since)

    def scores(self, since: int) -> np.ndarray:
        return self._join(lambda block: block.scores, since)

    def observations(self, since: int) -> Observations:
        blocks, first = self._from(since)
        return Observations.concatenate([block.observations for block in blocks])[first:]

    def state(self) -> Tree:
        if not self._blocks:
            return {"end": self.end}
        return {
            "end": self.end,
            "sizes": [len(block.numbers) for block in self._blocks],
            "numbers": self.numbers(0),
            "observations": self.observations(0).to_tree(),
            "distinct": self.distinct(0),
            "scores": self.scores(0),
        }

    def restore(self, state: Tree) -> None:
        self.clear()
        self.end = state["end"]
        if "observations" in state:
            observations, start = Observations.from_tree(state["observations"]), 0
            for size in state["sizes"]:
                rows, start = slice(start, start + size), start + size
                block = self._keep(state["numbers"][rows], observations[rows])
                block.distinct, block.scores = state["distinct"][rows], state["scores"][rows]

    def _keep(self, numbers: np.ndarray, observations: Observations) -> Block:
        self._size += len(numbers)
        while self._size > HISTORY:
            oldest = self._blocks.popleft().observations.digests.tolist()
            self._size -= len(oldest)
            for digest in oldest:
                self._digests[digest] -= 1
                if not self._digests[digest]:
                    del self._digests[digest]
        distinct = np.empty(len(numbers), dtype=bool)
        for i, digest in enumerate(observations.digests.tolist()):
            distinct[i] = digest not in self._digests
            self._digests[digest] += 1
        asleep = np.full((len(numbers), 2), np.nan)
        self._blocks.append(
            Block(numbers, observations, self._views(observations), distinct, asleep)
        )
        return self._blocks[-1]

    def _join(self, column: Callable[[Block], np.ndarray], since: int) -> np.ndarray:
        blocks, first = self._from(since)
        return np.concatenate([column(block) for block in blocks])[first:]

    def _from(self, since: int) -> tuple[list[Block], int]:
        """Return blocks, at least one to give the shapes, and the row at which `since` begins."""
        blocks = self.blocks(since) or [self._blocks[-1]]
        return blocks, int(np.searchsorted(blocks[0].numbers, since))
