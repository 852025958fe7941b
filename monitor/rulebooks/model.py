"""The model rulebook: a surrogate that mimics the classifier's predictions with concepts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.data import serialization
from monitor.data.observation import Observations
from monitor.data.serialization import StateDict
from monitor.rulebooks.annotations import Annotations
from monitor.rulebooks.estimators import new_head, new_wedd
from monitor.rulebooks.head import ConceptHead
from monitor.rulebooks.readers import InferredReader, Reader, SuppliedReader, column_names
from monitor.rulebooks.stored import (
    StoredInferredRulebook,
    StoredModelRules,
    StoredRulebook,
    fitted_attributes,
    restore_fitted,
)
from monitor.settings.analysis import RuleSettings
from rules import Rulebook


def predictions(observations: Observations, classes: Sequence[str]) -> np.ndarray:
    """The name of the class that the classifier predicts for each image."""
    return np.array(classes)[observations.probabilities.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class ModelRules:
    """The rulebooks that mimic the classifier, and the head that infers their concepts.

    A stream may come with annotations or without, so there is a rulebook for each case.

    Parameters
    ----------
    settings
        The settings that they were fitted with.
    head
        The head, which was trained on the annotated reference.
    rulebooks
        Each rulebook with the reader of its concepts. One is under "supplied". Another is under
        "inferred", if the head can read any concept. A model without classes has neither.
    """

    settings: RuleSettings
    head: ConceptHead
    rulebooks: dict[str, tuple[Reader, Rulebook]]

    @classmethod
    def fit(
        cls, annotations: Annotations, classes: Sequence[str], settings: RuleSettings
    ) -> "ModelRules | None":
        """Fit the head and the rulebooks on the annotated images that are not held out.

        Parameters
        ----------
        annotations
            The reference's annotations. If it has none, the result is None.
        classes
            The names of the classifier's classes.
        settings
            The kinds of head and extractor, and their parameters.
        """
        if not annotations.names:
            return None
        head = ConceptHead.fit(settings.head, annotations, settings)
        if not classes:
            return cls(settings, head, rulebooks={})
        images = annotations.images[~annotations.held_out]
        targets = predictions(images, classes)

        readers: dict[str, Reader] = {"supplied": SuppliedReader(annotations.groups())}
        inferred_reader = InferredReader.fit(head, images, targets, settings)
        if inferred_reader is not None:
            readers["inferred"] = inferred_reader
        rulebooks = {}
        for kind, reader in readers.items():
            extractor = reader.extractor(settings).fit(reader.table(images), targets)
            rulebooks[kind] = (reader, extractor.rulebook_)
        return cls(settings, head, rulebooks)

    def to_state(self) -> StateDict:
        """All that `from_state` needs beside the reference."""
        supplied = None
        if self.rulebooks:
            reader, rulebook = self.rulebooks["supplied"]
            supplied = StoredRulebook(column_names(reader), rulebook)
        stored = StoredModelRules(
            settings=self.settings,
            attributes=self.head.annotations.attributes,
            targets=self.head.annotations.names,
            head=fitted_attributes(self.head.estimator),
            supplied=supplied,
            inferred=self._stored_inferred(),
        )
        state: StateDict = serialization.to_state(StoredModelRules, stored)
        if stored.inferred is None:
            del state["inferred"]
        return state

    @classmethod
    def from_state(cls, state: StateDict, reference: Observations) -> "ModelRules":
        """Rebuild the rulebooks from `to_state` and the images that they were fitted on."""
        stored: StoredModelRules = serialization.from_state(StoredModelRules, state)
        settings = stored.settings
        annotations = Annotations(reference, stored.attributes)
        # The concepts are derived from the reference again, and the head gives them by position.
        assert annotations.names == stored.targets
        head = ConceptHead(settings.head, new_head(settings.head, settings), annotations)
        restore_fitted(head.estimator, stored.head)

        if stored.supplied is None:
            return cls(settings, head, rulebooks={})
        rulebooks = {"supplied": _checked(SuppliedReader(annotations.groups()), stored.supplied)}
        if stored.inferred is not None:
            wedd = None
            if stored.inferred.wedd is not None:
                wedd = new_wedd(settings)
                restore_fitted(wedd, stored.inferred.wedd)
            reader = InferredReader(head, stored.inferred.selected, wedd)
            rulebooks["inferred"] = _checked(reader, stored.inferred)
        return cls(settings, head, rulebooks)

    def _stored_inferred(self) -> StoredInferredRulebook | None:
        if "inferred" not in self.rulebooks:
            return None
        reader, rulebook = self.rulebooks["inferred"]
        assert isinstance(reader, InferredReader)
        return StoredInferredRulebook(
            names=column_names(reader),
            rulebook=rulebook,
            selected=reader.selected,
            wedd=None if reader.wedd is None else fitted_attributes(reader.wedd),
        )


def _checked(reader: Reader, stored: StoredRulebook) -> tuple[Reader, Rulebook]:
    """Pair a stored rulebook with a reader, which must have the columns that its rules refer to."""
    assert column_names(reader) == stored.names
    return reader, stored.rulebook
