"""Whether a model's own last step already turns its logits into probabilities."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch.overrides import TorchFunctionMode

Squashing = Literal["softmax", "sigmoid"] | None


def find_squashing(scores_of: Callable[[], torch.Tensor]) -> Squashing:
    """Watch one pass. Logits too can lie between 0 and 1, so their range would prove nothing."""
    with _LastSigmoid() as watched:
        scores = scores_of()
    last = watched.result
    # The sigmoid may have seen only the last of several batches, or a padded one.
    if last is not None and torch.isin(scores[-1], last).all():
        return "sigmoid"
    in_range = bool(((scores >= 0) & (scores <= 1)).all())
    sums_to_one = bool(((scores.sum(dim=1) - 1).abs() < 1e-4).all())
    return "softmax" if scores.shape[1] > 1 and in_range and sums_to_one else None


class _LastSigmoid(TorchFunctionMode):
    result: torch.Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "").startswith("sigmoid") and result.ndim:
            self.result = result
        return result
