"""A loaded classifier, in the one form that every model format gives."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn


class BatchSizes(NamedTuple):
    """The least and the most images that a model accepts in one pass."""

    least: int = 1
    most: float = math.inf


@dataclass(frozen=True)
class Model:
    """A classifier in evaluation mode, with all that it declares about itself.

    Attributes
    ----------
    module
        Takes a batch of normalised images, and returns a row of scores for each.
    weights_digest
        A hash of the weights, from `monitor.encoding.weights.digest`.
    preprocessing
        The fields of `Preprocessing` that the model declares, which may be none.
    batch_sizes
        The batch sizes that it accepts.
    greyscale
        Whether it takes images with one channel.
    classes
        The names of its outputs, if it has them.
    multi_label
        Whether it declares that its outputs are independent labels.
    """

    module: nn.Module
    weights_digest: str
    preprocessing: dict[str, Any] = field(default_factory=dict)
    batch_sizes: BatchSizes = field(default_factory=BatchSizes)
    greyscale: bool = False
    classes: list[str] | None = None
    multi_label: bool = False

    def module_on(self, device: torch.device) -> nn.Module:
        """The module, moved to a device."""
        return self.module.to(device)
