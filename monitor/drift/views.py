"""Images as a signal sees them, and the reference weighed to have a window's mix of contexts."""

from dataclasses import dataclass

import numpy as np

# The context of an image whose key the reference lacks. It is compared with all of the reference.
ANY = -1
# The reference is thinned no further than this, and not at all if fewer than a fifth remain.
MIN_KEPT = 100


@dataclass(frozen=True, eq=False)
class View:
    values: np.ndarray  # a row per image: a whitened embedding, or yes/no outcomes
    contexts: np.ndarray

    def __len__(self) -> int:
        return len(self.contexts)

    def __getitem__(self, rows: slice | np.ndarray) -> "View":
        return View(self.values[rows], self.contexts[rows])

    def like(self, window: "View") -> "View":
        rows = matched_rows(self.contexts, window.contexts)
        return self if len(rows) == len(self) else self[rows]


Views = dict[str, View]


def mix_of(contexts: np.ndarray, count: int) -> np.ndarray:
    """Count the images in each of `count` contexts, and last those in `ANY`."""
    return np.bincount(contexts % (count + 1), minlength=count + 1)


def matched_rows(reference: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return as many rows of the reference as can have the window's mix, to within chance.

    >>> day, night = [0] * 300, [1] * 300
    >>> np.bincount(np.array(day + night)[matched_rows(np.array(day + night), np.array(night))])
    array([  0, 300])
    """
    if not (reference.any() or window.any()) and len(window):
        return np.arange(len(reference))
    count = max(reference.max(initial=0), window.max(initial=0)) + 1
    have, mix = mix_of(reference, count)[:-1], mix_of(window, count)
    wanted = mix[:-1] + mix[-1] * have / max(len(reference), 1)
    scarcity = ((wanted - 2 * np.sqrt(wanted)) / np.maximum(have, 1))[have > 0].max(initial=0)
    scarcity = np.clip(scarcity, 1e-9, max(len(window), 1) / MIN_KEPT)
    shuffled = np.random.default_rng(0).permutation(len(reference))
    order = shuffled[np.argsort(reference[shuffled], kind="stable")]
    place = np.arange(len(order)) - np.searchsorted(reference[order], reference[order])
    kept = np.sort(order[place < wanted[reference[order]] / scarcity])
    return kept if len(kept) >= MIN_KEPT / 5 else np.arange(len(reference))


def draw_like(reference: np.ndarray, window: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a random row of the reference for each of the window's, from the same context."""
    order = np.argsort(reference, kind="stable")
    first, end = (np.searchsorted(reference[order], window, side) for side in ("left", "right"))
    anywhere = first == end
    return order[random.integers(np.where(anywhere, 0, first), np.where(anywhere, len(order), end))]


class Rates:
    """The reference's rates by context, from counts whose first axis is the context.

    `ANY`, and a context with no known outcome, take the counts of all contexts together.
    """

    def __init__(self, hits: np.ndarray, known: np.ndarray) -> None:
        self._total = known.sum(axis=0)
        hits, known = (np.concatenate([part, 0 * part[:1]]) for part in (hits, known))
        hits, known = (np.where(known > 0, part, part.sum(axis=0)) for part in (hits, known))
        self._inverse = 1 / np.maximum(known, 1)
        self.rates = hits * self._inverse

    def like(self, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rate in this mix of contexts, and the number of images that it is worth.

        >>> Rates(np.array([10, 50]), np.array([100, 100])).like(np.array([3, 1, 0]))
        (array(0.2), np.float64(160.0))
        """
        weights = mix / max(mix.sum(), 1e-9)
        variance, rate = (
            (shares @ table.reshape(len(mix), -1)).reshape(table.shape[1:])
            for shares, table in ((weights**2, self._inverse), (weights, self.rates))
        )
        return rate, np.minimum(1 / np.maximum(variance, 1e-9), self._total)


def count_by_context(outcomes: np.ndarray, contexts: np.ndarray, count: int) -> np.ndarray:
    """Return the hits and the known outcomes of each context."""
    marks = (outcomes == 1, ~np.isnan(outcomes))
    return np.array([np.bincount(contexts[rows], minlength=count) for rows in marks])
