"""Contexts: the kinds of normal that a reference holds, which a stream may show in any mix.

Each key is one. A key's images are parted further by regime, such as day and night, and by the
drifts that have been accepted.
"""

from collections import Counter
from collections.abc import Callable
from itertools import repeat

import numpy as np

from monitor.drift.views import ANY
from monitor.observation import Observations

# The commonest keys with this many reference images stand alone, and the others stand together.
MIN_KEY_IMAGES, MAX_KEYS = 20, 100
# A context is parted only into pieces with this many images in each half of the reference.
MIN_PIECE = 4

Values = dict[str, np.ndarray]
# Names the piece that each image falls in, from the images' views and their contexts so far.
Cut = Callable[[Values, np.ndarray], np.ndarray]


def regular_keys(reference: Observations) -> list[str]:
    counts = Counter(key for key in reference.keys if key is not None)
    return [key for key, count in counts.most_common(MAX_KEYS) if count >= MIN_KEY_IMAGES]


class Contexts:
    """Numbers contexts from 0. `reference` has the context of each reference image."""

    def __init__(self, reference: Observations, held_out: np.ndarray) -> None:
        self._keys = {key: number for number, key in enumerate(regular_keys(reference))}
        others = sum(key not in self._keys for key in reference.keys)
        self._other = len(self._keys) if others >= MIN_KEY_IMAGES else ANY
        self._held_out = held_out
        self._cuts: list[tuple[Cut, np.ndarray]] = []
        self.reference = self(reference, {})
        # A few stray images have to be somewhere, and the largest context notices them least.
        self.reference[self.reference == ANY] = 0

    def __call__(self, observations: Observations, values: Values) -> np.ndarray:
        contexts = np.fromiter(map(self._keys.get, observations.keys, repeat(self._other)), int)
        for cut, table in self._cuts:
            contexts = table[contexts, cut(values, contexts)]
        return contexts

    def part(self, cut: Cut, pieces: int, values: Values, within: np.ndarray) -> None:
        """Part the contexts `within`. A piece that is too small joins its context's largest."""
        found = cut(values, self.reference)
        sizes = np.zeros((2, self.reference.max() + 1, pieces), dtype=int)
        np.add.at(sizes, (self._held_out.astype(int), self.reference, found), 1)
        alone = (sizes.min(axis=0) >= MIN_PIECE) & np.isin(range(sizes.shape[1]), within)[:, None]
        joined = np.where(alone, np.arange(pieces), sizes.sum(axis=0).argmax(axis=1)[:, None])
        codes = np.arange(len(joined))[:, None] * pieces + joined
        table = np.searchsorted(np.unique(codes), codes)
        self._cuts.append((cut, np.vstack([table, np.full(pieces, ANY)])))
        self.reference = table[self.reference, found]
