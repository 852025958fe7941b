"""Thresholds for all signals together, from streams resampled out of the held-out half."""

import math

import numpy as np

from monitor.drift.reference import Reference
from monitor.drift.signals import BLOCK, signals
from monitor.settings.analysis import SUSPICION_INTERVAL

STRETCHES = 40
STRETCH = 2000
# The longest interval that the stretches can show. Beyond it, their peaks' tail is extended.
RESOLVED = 10_000
# A stream has rarer images than a finite half shows, so the aim is this many times further off.
CAUTION = 3
# The least distance from usual to threshold. It matters where the reference never varies.
MIN_MARGIN = dict.fromkeys(
    ("embedding", "embedding_slow", "embedding_pairs", "context", "lens_embedding"), 0.01
)
MIN_MARGIN_NATS = 3.0

# For each signal, its usual value and its threshold.
Thresholds = dict[str, tuple[float, float]]


def calibrate(reference: Reference, interval: int = SUSPICION_INTERVAL) -> Thresholds:
    """Aim at `interval` clean images between false suspicions."""
    draws = np.random.default_rng(0).random((STRETCHES * STRETCH // BLOCK, BLOCK))
    made = signals(reference.whole)

    def resample(name: str) -> list[float]:
        view = reference.untouched[name]
        return [made[name].update(view[rows]) for rows in (draws * len(view)).astype(int)]

    values = np.array([resample(name) for name in made])
    usual = np.median(values, axis=1)
    floors = np.array([MIN_MARGIN.get(name, MIN_MARGIN_NATS) for name in made])
    # Scaled by their own tails, the signals share the false suspicions about equally.
    scales = np.maximum(np.quantile(values, 0.995, axis=1) - usual, floors)
    scaled = (values - usual[:, None]) / scales[:, None]
    peaks = scaled.max(axis=0).reshape(STRETCHES, -1).max(axis=1)
    aim = CAUTION * interval
    joint = np.quantile(peaks, math.exp(-STRETCH / min(aim, RESOLVED)))
    gumbel_scale = peaks.std() * math.sqrt(6) / math.pi
    joint = max(joint + gumbel_scale * max(math.log(aim / RESOLVED), 0), 1)
    return {
        name: (float(middle), float(middle + joint * scale))
        for name, middle, scale in zip(made, usual, scales, strict=True)
    }
