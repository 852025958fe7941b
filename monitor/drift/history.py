"""The stream's recent past."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from monitor.archive import Tree
from monitor.drift.reference import Reference, Views
from monitor.drift.signals import BLOCK
from monitor.observation import Observations

HISTORY = 2000


@dataclass(eq=False)
class Block:
    observations: Observations
    views: Views
    distinct: np.ndarray  # whether each image was new to the history when it arrived
    # The localiser's scores for these images and for as many held-out ones. NaN while it sleeps.
    scores: np.ndarray = field(default_factory=lambda: np.full((2, BLOCK), np.nan))


class History:
    """The last blocks. Images are numbered from the start of the stream."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._blocks: deque[Block] = deque()
        self._digests: Counter[int] = Counter()
        self.end = 0

    @property
    def start(self) -> int:
        return self.end - BLOCK * len(self._blocks)

    def append(self, observations: Observations) -> Block:
        if len(self._blocks) * BLOCK == HISTORY:
            for digest in self._blocks.popleft().observations.digests.tolist():
                self._digests[digest] -= 1
                if not self._digests[digest]:
                    del self._digests[digest]
        distinct = np.empty(BLOCK, dtype=bool)
        for i, digest in enumerate(observations.digests.tolist()):
            distinct[i] = digest not in self._digests
            self._digests[digest] += 1
        self._blocks.append(Block(observations, self._reference.views(observations), distinct))
        self.end += BLOCK
        return self._blocks[-1]

    def clear(self) -> None:
        self._blocks.clear()
        self._digests.clear()

    def blocks(self, since: int) -> list[Block]:
        """Return the blocks from the one that holds image `since`, or the oldest."""
        return list(islice(self._blocks, max(since - self.start, 0) // BLOCK, None))

    def view(self, name: str, since: int) -> np.ndarray:
        return self._join([block.views[name] for block in self.blocks(since)], since)

    def distinct(self, since: int) -> np.ndarray:
        return self._join([block.distinct for block in self.blocks(since)], since)

    def scores(self, since: int) -> np.ndarray:
        """Return the localiser's scores, and in a second column those of held-out images."""
        return self._join([block.scores.T for block in self.blocks(since)], since)

    def observations(self, since: int) -> Observations:
        joined = Observations.concatenate([block.observations for block in self.blocks(since)])
        return joined[self._offset(since) :]

    def state(self) -> Tree:
        if not self._blocks:
            return {"end": self.end}
        return {
            "end": self.end,
            "observations": self.observations(0).to_tree(),
            "distinct": self.distinct(0),
            "scores": self.scores(0),
        }

    def restore(self, state: Tree) -> None:
        self.clear()
        if "observations" in state:
            observations = Observations.from_tree(state["observations"])
            for start in range(0, len(observations), BLOCK):
                rows = slice(start, start + BLOCK)
                block = self.append(observations[rows])
                block.distinct, block.scores = state["distinct"][rows], state["scores"][rows].T
        self.end = state["end"]

    def _join(self, parts: list[np.ndarray], since: int) -> np.ndarray:
        return np.concatenate(parts)[self._offset(since) :]

    def _offset(self, since: int) -> int:
        return max(since - self.start, 0) % BLOCK
