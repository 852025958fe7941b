"""The reference, and the views in which the stream is compared with it."""

from collections.abc import Sequence

import numpy as np

from connectors.errors import InputError
from monitor.concepts import concept_table, supplied_concepts
from monitor.drift.accepted import Accepted
from monitor.drift.contexts import Contexts, Values
from monitor.drift.regimes import Regimes, time_order
from monitor.drift.runs import Likeness
from monitor.drift.views import ANY, View, Views
from monitor.drift.whitening import Whitening
from monitor.lens.concepts import LensConcepts
from monitor.lens.prompts import Prompts
from monitor.observation import Observations

# Half of it fits and half calibrates; below this neither can tell a 15% drift from chance.
MIN_IMAGES = 400
# Beyond this a reference no longer sharpens anything, and only costs time and memory.
MAX_IMAGES = 20_000
# A measurement becomes events: being below or above each of these quantiles from its end.
TAILS = (0.005, 0.02, 0.1, 0.3)
# The views that have rows only for the images that the lens has read.
LENS = ("lens", "lens_embedding")
LENS_DIMENSIONS = 48
# Beside an embedding, this gives the tails of the properties about the same spread.
TAIL_WEIGHT = 3


def require_enough(images: int, note: str = "") -> None:
    if images < MIN_IMAGES:
        raise InputError(
            f"the reference has {images} distinct usable images{note}, and calibration needs at "
            f"least {MIN_IMAGES}; a few thousand find subtler drifts"
        )


class Reference:
    """Distinct reference images in two halves: one to fit on, one held out to calibrate and test.

    Means and rates are the exception, and come from both halves. The held-out half then differs
    from them by just as much as an endless stream would, which is what calibration has to allow.

    Args:
        accepted: The images of each drift that has been accepted, oldest first.
    """

    def __init__(
        self,
        observations: Observations,
        whitening: Whitening | None = None,
        prompts: Prompts | None = None,
        accepted: Sequence[Observations] = (),
    ) -> None:
        self.given = observations[observations.firsts()].sample(MAX_IMAGES)
        require_enough(len(self.given))
        self.likeness = Likeness.fit(self.given)
        eras = [self.given, *accepted]
        joined = Observations.concatenate(eras)
        firsts = joined.firsts()
        self.observations, self.held_out = joined[firsts], joined.folds(2)[firsts] == 1
        fitted = self.observations[~self.held_out]
        mean = self.observations.embeddings.mean(axis=0)
        self.whitening = whitening or Whitening.fit(fitted.embeddings, mean)
        self._measurement_cuts = {
            view: np.quantile(values, [TAILS, np.subtract(1, TAILS)], axis=0, method="nearest")
            for view, values in _measurements(fitted).items()
        }
        self._concepts = supplied_concepts(fitted)
        self._flags = np.array([g.is_flag for g in self._concepts for _ in g.names], dtype=bool)
        self._find_contexts(np.repeat(range(len(eras)), list(map(len, eras)))[firsts])
        self.whole = self._views(self._values(self.observations), self.contexts)
        self.fitted = select(self.whole, ~self.held_out)
        self.untouched = select(self.whole, self.held_out)
        self.lens: LensConcepts | None = None
        if prompts:
            self._add_lens(prompts)

    def views(self, observations: Observations) -> Views:
        values = self._values(observations)
        return self._views(values, self._place(observations, values))

    def lens_views(self, read: Observations) -> Views:
        if not self.lens:
            return {}
        return self._lens_views(read, self._place(read, self._values(read)))

    def in_order(self, name: str) -> View | None:
        """Return a view of the whole reference by key and time, if its order means that."""
        if self._order is None:
            return None
        rows = self.observations.read if name in LENS else np.ones(len(self._order), dtype=bool)
        return self.whole[name][(np.cumsum(rows) - 1)[self._order[rows[self._order]]]]

    def _find_contexts(self, eras: np.ndarray) -> None:
        values, held_out = self._values(self.observations), self.held_out
        self._place = place = Contexts(self.observations, held_out)
        self._order = order = time_order(self.observations, place.reference)
        self.regimes = 0
        if order is not None and (
            regimes := Regimes.find(values, place.reference, order, held_out)
        ):
            self.regimes = len(regimes.centres)
            place.part(regimes, self.regimes, values, within=place.reference)
        for era in range(1, eras.max() + 1):
            ours, earlier = np.flatnonzero(eras == era), np.flatnonzero(eras < era)
            views = self._views(values, place.reference)
            views = {name: views[name] for name in values if name in views}
            if len(ours) and (cut := Accepted.find(views, ours, earlier, held_out)).tests:
                place.part(cut, len(cut.tests) + 1, values, within=place.reference[ours])

    @property
    def contexts(self) -> np.ndarray:
        return self._place.reference

    def _add_lens(self, prompts: Prompts) -> None:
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
        self._last_read = self.contexts[read].max()
        views = self._lens_views(self.observations[read], self.contexts[read])
        self.whole |= views
        self.fitted |= select(views, ~self.held_out[read])
        self.untouched |= select(views, self.held_out[read])

    def _lens_views(self, read: Observations, contexts: np.ndarray) -> Views:
        assert self.lens
        embeddings = read.lens_embeddings.reshape(len(read), len(self._lens_whitening.mean))
        whitened = self._lens_whitening(embeddings)[:, :LENS_DIMENSIONS]
        # The lens may have read no reference image of the last contexts.
        contexts = np.where(contexts > self._last_read, ANY, contexts)
        return {
            "lens": View(self.lens.events(read), contexts),
            "lens_embedding": View(whitened, contexts),
        }

    def _views(self, values: Values, contexts: np.ndarray) -> Views:
        views = {name: View(rows, contexts) for name, rows in values.items() if name != "measured"}
        if self.contexts.any():
            both = np.hstack([values["embedding"], TAIL_WEIGHT * values["properties"]])
            views["context"] = View(both, contexts)
        else:
            views["embedding_pairs"] = views["embedding"]
        return views

    def _values(self, observations: Observations) -> Values:
        embedding = self.whitening(observations.embeddings)
        tails = {
            view: _tails(values, *self._measurement_cuts[view])
            for view, values in _measurements(observations).items()
        }
        classes = np.arange(observations.probabilities.shape[1])
        predicted = observations.probabilities.argmax(axis=1)[:, None] == classes
        values = {
            "embedding": embedding,
            "embedding_slow": embedding * self.whitening.prominence,
            "predictions": np.hstack([predicted, tails["confidence"]], dtype=np.float32),
            "properties": tails["properties"].astype(np.float32),
            "measured": observations.properties,
        }
        if self._concepts:
            table = concept_table(self._concepts, observations)
            values["concepts"] = np.hstack([table, 1 - table[:, self._flags]])
        return values


def select(views: Views, rows: slice | np.ndarray) -> Views:
    return {name: view[rows] for name, view in views.items()}


def _measurements(observations: Observations) -> dict[str, np.ndarray]:
    # Rounded, so that a saturated softmax is a constant rather than noise in its last digits.
    confidence = observations.probabilities.max(axis=1, keepdims=True).round(4)
    return {"confidence": confidence, "properties": observations.properties}


def _tails(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    beyond = np.concatenate([values[:, None] < lows, values[:, None] > highs], axis=1)
    return beyond.reshape(len(values), 2 * lows.size)
