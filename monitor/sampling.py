"""A sample that is even over keys and time."""

from collections.abc import Sequence

import numpy as np


def even_sample(keys: Sequence[str | None], times: Sequence[float | None], size: int) -> np.ndarray:
    """Return the indices, in order, of `size` records.

    Every key keeps its share of the traffic, because a reference with another mix of keys than
    the stream would itself look like drift. The records are laid out by key and time and cut into
    equal parts, and one is drawn from each part, so that no periodic pattern can alias.
    """
    if size >= len(keys):
        return np.arange(len(keys))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    order = np.lexsort((np.array(times, dtype=float), np.array([numbers[key] for key in keys])))
    edges = np.arange(size + 1) * len(keys) // size
    return np.sort(order[np.random.default_rng(0).integers(edges[:-1], edges[1:])])
