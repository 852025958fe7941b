"""How a signal declares itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from monitor.data.observation import Observations
from monitor.drift.signals.base import Signal


@dataclass(frozen=True)
class SignalSpec:
    """The declaration of a signal: what it reads, how, and where it runs.

    Parameters
    ----------
    name
        Its name. This is a key in baselines and checkpoints, and a value of the metrics' `signal`
        label, so it never changes.
    method
        The class that computes its statistic.
    feature
        The name of the feature that it reads. A reference without that feature has no such signal.
    extract
        Computes the feature, with a row for each image. Without it, the feature is one that
        `Reference` computes from what it has fitted.
    options
        Further arguments of the class's `fit`.
    on_stream
        Whether it watches the stream as a whole.
    on_known_keys
        Whether it watches each key that has its own reference images.
    on_other_keys
        Whether it watches each other key that recurs.
    uses_lens
        Whether it sees only the images that the lens has read.
    is_symptom
        Whether it reads the classifier's output, which cannot show that images are new. A model
        without classes has no such signal.
    is_named
        Whether its events are the user's own concepts, which are new if the reference lacks them.
    localises_by
        How the domain classifier, which picks out an incident's drifted images, uses the feature:
        by its "values", by whether they lie in the reference's "tails", or with None not at all.
    """

    name: str
    method: type[Signal]
    feature: str
    extract: Callable[[Observations], np.ndarray] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    on_stream: bool = True
    on_known_keys: bool = False
    on_other_keys: bool = False
    uses_lens: bool = False
    is_symptom: bool = False
    is_named: bool = False
    localises_by: Literal["values", "tails"] | None = None

    def watches(self, key: str | None, is_known: bool) -> bool:
        """Whether it watches this key, or with None the stream."""
        if key is None:
            return self.on_stream
        return self.on_known_keys if is_known else self.on_other_keys
