"""Which images have drifted, learned online."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from river import linear_model, optim, utils

from monitor.archive import Tree
from monitor.drift.reference import LENS, Reference
from monitor.drift.views import View, Views, draw_like

LEARNING_RATE = 0.5
DECAY = 0.05
# Rare events are magnified, but only as far as one with this variance would be.
VARIANCE_FLOOR = 0.05
# These views repeat others, or have rows for few images.
UNUSED = ("embedding_slow", "embedding_pairs", "context", *LENS)


class Features:
    """The views side by side, centred and scaled by the reference. Unknown becomes average."""

    def __init__(self, reference: Reference) -> None:
        joined = np.ma.masked_invalid(self._join(reference.fitted))
        self._mean = joined.mean(axis=0).filled(0)
        self._scale = np.sqrt(joined.var(axis=0).filled(0) + VARIANCE_FLOOR)
        self.fitted, self.untouched = (
            View(self(half), half["embedding"].contexts)
            for half in (reference.fitted, reference.untouched)
        )

    def __call__(self, views: Views) -> np.ndarray:
        scaled = np.nan_to_num((self._join(views) - self._mean) / self._scale)
        return np.clip(scaled, -6, 6).astype(np.float32)

    @staticmethod
    def _join(views: Views) -> np.ndarray:
        return np.hstack([view.values for name, view in views.items() if name not in UNUSED])


class Localiser:
    """A River classifier of stream against reference that scores each image before learning it."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._names = [str(i) for i in range(features.fitted.values.shape[1])]
        self._columns = pd.Index(self._names, dtype=object)  # pandas' own strings are slow to read
        self.reset()

    def reset(self) -> None:
        self._model = linear_model.LogisticRegression(
            optim.SGD(LEARNING_RATE), l2=DECAY, intercept_lr=0
        )

    def score_and_learn(self, views: Views, distinct: np.ndarray, seed: int) -> np.ndarray:
        """Return scores for a block and, in a second column, for as many held-out images.

        The model has seen a repeated image before, so a repeat gets no score and teaches nothing.
        """
        random = np.random.default_rng(seed)
        stream = self._features(views)
        weights = self.state()["weights"]
        # In units of the weights' length, scores stay comparable as the model grows surer.
        direction = weights / (np.linalg.norm(weights) + 1e-12)
        contexts = views["embedding"].contexts

        def draw(half: View, like: np.ndarray) -> np.ndarray:
            return half.values[draw_like(half.contexts, like, random)]

        scores = np.array([stream, draw(self._features.untouched, contexts)]) @ direction
        scores[0, ~distinct] = np.nan
        if new := int(distinct.sum()):
            rows = np.vstack([stream[distinct], draw(self._features.fitted, contexts[distinct])])
            labels = pd.Series(np.arange(2 * new) < new)
            self._model.learn_many(pd.DataFrame(rows, columns=self._columns), labels)
        return scores.T

    def state(self) -> Tree:
        weights = self._model.weights
        return {"weights": np.array([weights.get(name, 0.0) for name in self._names])}

    def restore(self, state: Tree) -> None:
        self.reset()
        # River has no public way to set weights, short of unpickling a model.
        weights: dict[Hashable, float] = dict(
            zip(self._names, state["weights"].tolist(), strict=True)
        )
        self._model._weights = utils.VectorDict(weights)
