"""The reference, and the views in which the stream is compared with it."""

import numpy as np

from connectors.errors import InputError
from monitor.concepts import concept_table, supplied_concepts
from monitor.drift.whitening import Whitening
from monitor.lens.concepts import LensConcepts
from monitor.lens.prompts import Prompts
from monitor.observation import Observations

# Half of it fits and half calibrates; below this neither can tell a 15% drift from chance.
MIN_IMAGES = 400
# Beyond this a reference no longer sharpens anything, and only costs time and memory.
MAX_IMAGES = 20_000
COARSE_DIMENSIONS = 32
# A measurement becomes events: being below or above each of these quantiles from its end.
TAILS = (0.005, 0.02, 0.1, 0.3)
# The views that have rows only for the images that the lens has read.
LENS = ("lens", "lens_embedding")
LENS_DIMENSIONS = 48

# A matrix per view with a row per image. Embeddings are whitened; the other views hold outcomes.
Views = dict[str, np.ndarray]


def require_enough(images: int) -> None:
    if images < MIN_IMAGES:
        raise InputError(
            f"the reference has {images} distinct usable images, and calibration needs at least "
            f"{MIN_IMAGES}; a few thousand find subtler drifts"
        )


class Reference:
    """Distinct reference images in two halves: one to fit on, one held out to calibrate and test.

    Means and rates are the exception, and come from both halves. The held-out half then differs
    from them by just as much as an endless stream would, which is what calibration has to allow.
    """

    def __init__(
        self,
        observations: Observations,
        whitening: Whitening | None = None,
        prompts: Prompts | None = None,
    ) -> None:
        self.observations = observations[observations.firsts()].sample(MAX_IMAGES)
        require_enough(len(self.observations))
        self.held_out = self.observations.folds(2) == 1
        fitted = self.observations[~self.held_out]
        mean = self.observations.embeddings.mean(axis=0)
        self.whitening = whitening or Whitening.fit(fitted.embeddings, mean)
        self._measurement_cuts = {
            view: np.quantile(values, [TAILS, np.subtract(1, TAILS)], axis=0, method="nearest")
            for view, values in _measurements(fitted).items()
        }
        self._concepts = supplied_concepts(fitted)
        self._flags = np.array([g.is_flag for g in self._concepts for _ in g.names], dtype=bool)
        self.whole = self.views(self.observations)
        self.fitted = select(self.whole, ~self.held_out)
        self.untouched = select(self.whole, self.held_out)
        self.lens = None
        if prompts:
            read = self.observations.read
            if read.sum() < MIN_IMAGES:
                raise InputError(
                    f"the lens read {read.sum()} distinct usable images, and needs at least "
                    f"{MIN_IMAGES}; raise --lens-sample"
                )
            taught = self.observations[read & ~self.held_out]
            self.lens = LensConcepts(prompts, taught)
            mean = self.observations[read].lens_embeddings.mean(axis=0)
            self._lens_whitening = Whitening.fit(taught.lens_embeddings, mean)
            views = self.lens_views(self.observations[read])
            self.whole |= views
            self.fitted |= select(views, ~self.held_out[read])
            self.untouched |= select(views, self.held_out[read])

    def lens_views(self, read: Observations) -> Views:
        if not self.lens:
            return {}
        embeddings = read.lens_embeddings.reshape(len(read), len(self._lens_whitening.mean))
        whitened = self._lens_whitening(embeddings)[:, :LENS_DIMENSIONS]
        return {"lens": self.lens.events(read), "lens_embedding": whitened}

    def views(self, observations: Observations) -> Views:
        embedding = self.whitening(observations.embeddings)
        tails = {
            view: _tails(values, *self._measurement_cuts[view])
            for view, values in _measurements(observations).items()
        }
        classes = np.arange(observations.probabilities.shape[1])
        predicted = observations.probabilities.argmax(axis=1)[:, None] == classes
        views = {
            "embedding": embedding,
            "embedding_slow": embedding[:, :COARSE_DIMENSIONS],
            "predictions": np.hstack([predicted, tails["confidence"]], dtype=np.float32),
            "properties": tails["properties"].astype(np.float32),
        }
        if self._concepts:
            table = concept_table(self._concepts, observations)
            views["concepts"] = np.hstack([table, 1 - table[:, self._flags]])
        return views


def select(views: Views, rows: slice | np.ndarray) -> Views:
    return {name: view[rows] for name, view in views.items()}


def _measurements(observations: Observations) -> dict[str, np.ndarray]:
    # Rounded, so that a saturated softmax is a constant rather than noise in its last digits.
    confidence = observations.probabilities.max(axis=1, keepdims=True).round(4)
    return {"confidence": confidence, "properties": observations.properties}


def _tails(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    return np.hstack([*(values < cut for cut in lows), *(values > cut for cut in highs)])
