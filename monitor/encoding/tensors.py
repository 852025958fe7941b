"""A tensor's values as the 8-bit levels that they were made from."""

import numpy as np

from connectors.errors import BadRecordError
from connectors.record import Tensor
from monitor.encoding.spec import Preprocessing

# How far past black and white bicubic scaling of floats may carry a value, in levels.
OVERSHOOT = 48
# How far from a whole level float16, or JSON with three decimals, may leave a value.
ROUNDING = 0.15


def to_levels(tensor: Tensor, how: Preprocessing) -> tuple[np.ndarray, bool]:
    """Return the levels, and whether the values had been normalised for the model.

    With the scale `auto`, the reading that gives whole levels wins, or else the narrowest that
    fits: values that began as 8-bit pixels show which scale they are on.
    """
    values = tensor.values
    if values.dtype == np.uint8 and tensor.scale in ("auto", "0-255"):
        return values, False
    with np.errstate(all="ignore"):
        values = values.astype(np.float32)
        readings = {"0-1": values * 255, "0-255": values}
        if values.shape[2] == len(how.mean):
            undone = (values * np.array(how.std, np.float32) + np.array(how.mean, np.float32)) * 255
            readings = {"0-1": readings["0-1"], "preprocessed": undone, "0-255": values}
    fitting = {
        scale: levels
        for scale, levels in readings.items()
        if tensor.scale in ("auto", scale) and _fits(levels, scale, tensor.scale == "auto")
    }
    if not fitting:
        raise BadRecordError(
            f"the tensor's values, {values.min():g} to {values.max():g} in {values.shape[2]} "
            f"channels, do not fit --tensors {tensor.scale} and the baseline's --mean and --std"
        )
    whole = [s for s, levels in fitting.items() if abs(levels - levels.round()).max() < ROUNDING]
    # With a deviation of 0.5 or 0.25, a bright preprocessed image gives whole levels as 0-1 too.
    scale = "preprocessed" if "preprocessed" in whole else next(iter(whole or fitting))
    # A model that normalises for itself takes values from 0 to 1, so those are its input.
    takes_as_is = scale == "0-1" and set(how.mean) == {0} and set(how.std) == {1}
    levels = fitting[scale].round().clip(0, 255).astype(np.uint8)
    return levels, scale == "preprocessed" or takes_as_is


def _fits(levels: np.ndarray, scale: str, guessing: bool) -> bool:
    """Whether the levels run from black to white. NaN does not."""
    # Normalised values are small and signed, and would pass for a nearly black image.
    lowest = -0.01 if guessing and scale == "0-255" and levels.max() < OVERSHOOT else -OVERSHOOT
    return bool(lowest <= levels.min() and levels.max() <= 255 + OVERSHOOT)
