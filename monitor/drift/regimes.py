"""Regimes: states that last for many images in the reference, such as day and night.

They are found by slow feature analysis (Wiskott and Sejnowski, 2002), as the directions in which an
image resembles its neighbours in time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import convolve1d
from sklearn.cluster import KMeans

from monitor.drift.contexts import Values
from monitor.observation import Observations

NEIGHBOURS = 5  # on each side
# The correlation with its neighbours, on held-out images, from which a direction is slow.
MIN_PERSISTENCE = 0.25
MAX_DIRECTIONS, MAX_REGIMES = 6, 8
IMAGES_PER_REGIME = 60
RIDGE = 0.05
LEVELS = np.linspace(0, 1, 51)


def time_order(reference: Observations, contexts: np.ndarray) -> np.ndarray | None:
    """Return the rows by context and then by time, or None if they are merely sorted by class."""
    if not np.isnan(reference.times).any():
        return np.lexsort((reference.times, contexts))
    labels = reference.labels
    if 0 < (labels[1:] != labels[:-1]).sum() < len(set(labels)):
        return None
    return np.argsort(contexts, kind="stable")


def neighbours(values: np.ndarray, reach: int = NEIGHBOURS) -> np.ndarray:
    """Return the mean of the rows around each row."""
    around = np.insert(np.full(2 * reach, 0.5 / reach), reach, 0)
    return convolve1d(values, around, axis=0, mode="constant")


@dataclass(frozen=True, eq=False)
class Regimes:
    quantiles: np.ndarray  # of the image properties
    means: np.ndarray  # of each key's features, and last of all
    directions: np.ndarray
    centres: np.ndarray

    @classmethod
    def find(
        cls, values: Values, contexts: np.ndarray, order: np.ndarray, held_out: np.ndarray
    ) -> "Regimes | None":
        quantiles = np.quantile(np.nan_to_num(values["measured"]), LEVELS, axis=0)
        features = _features(quantiles, values)
        means = [features[contexts == c].mean(axis=0) for c in range(contexts.max() + 1)]
        centred = features - np.array(means)[contexts]
        fitted, untouched = (centred[order[side[order]]] for side in (~held_out, held_out))
        lagged = fitted.T @ neighbours(fitted)
        spread = fitted.T @ fitted + RIDGE * len(fitted) * np.eye(len(lagged))
        directions = eigh((lagged + lagged.T) / 2, spread)[1][:, ::-1][:, :MAX_DIRECTIONS]
        scores = untouched @ directions
        variance = np.square(scores).mean(axis=0) + 1e-12
        persistence = (scores * neighbours(scores)).mean(axis=0) / variance
        slow = persistence >= MIN_PERSISTENCE
        if not slow.any():
            return None
        directions = (directions * persistence / np.sqrt(variance))[:, slow]
        count = np.clip(len(features) // len(means) // IMAGES_PER_REGIME, 2, MAX_REGIMES)
        clusters = KMeans(count, n_init=3, random_state=0).fit(centred @ directions)
        means.append(features.mean(axis=0))
        return cls(quantiles, np.array(means), directions, clusters.cluster_centers_)

    def __call__(self, values: Values, contexts: np.ndarray) -> np.ndarray:
        scores = (_features(self.quantiles, values) - self.means[contexts]) @ self.directions
        return np.square(scores[:, None] - self.centres).sum(axis=2).argmin(axis=1)


def _features(quantiles: np.ndarray, values: Values) -> np.ndarray:
    """The embedding, and the image properties as ranks with a like spread."""
    columns = zip(np.nan_to_num(values["measured"]).T, quantiles.T, strict=True)
    ranks = np.column_stack([np.interp(x, cuts, LEVELS) for x, cuts in columns])
    return np.hstack([values["embedding"], np.sqrt(12) * ranks])
