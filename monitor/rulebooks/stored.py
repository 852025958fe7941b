"""The model rulebooks as a baseline stores them. The names of these fields are the stored keys."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from connectors.files.attributes import ClassAttributes
from monitor.data.serialization import StateDict
from monitor.settings.analysis import RuleSettings
from rules import Rulebook


@dataclass(frozen=True, eq=False)
class StoredRulebook:
    """A rulebook, and the names of the columns that its rules refer to by position."""

    names: list[str]
    rulebook: Rulebook


@dataclass(frozen=True, eq=False)
class StoredInferredRulebook(StoredRulebook):
    """A rulebook on inferred concepts, with what its `InferredReader` has learned."""

    selected: np.ndarray
    wedd: StateDict | None


@dataclass(frozen=True, eq=False)
class StoredModelRules:
    """All of `ModelRules` that cannot be derived from the reference again.

    `targets` names the head's outputs, and `head` holds its fitted attributes.
    """

    settings: RuleSettings
    attributes: ClassAttributes | None
    targets: list[str]
    head: StateDict
    supplied: StoredRulebook | None
    inferred: StoredInferredRulebook | None = None


def fitted_attributes(estimator: BaseEstimator) -> StateDict:
    """All that a head or a discretiser has learned, which can be stored without pickle."""
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def restore_fitted(estimator: BaseEstimator, attributes: StateDict) -> None:
    """Give an unfitted estimator the attributes that `fitted_attributes` returned."""
    vars(estimator).update(attributes)
