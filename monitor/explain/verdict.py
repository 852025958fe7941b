"""Whether the rules explain the drift."""

import numpy as np

from connectors.status import Verdict
from rules.rates import count, rate

# Rules explain a drift when they cover this much of it...
MIN_EXPLAINED = 0.7
# ...and this much of what they cover is drift. A superset of the cause also covers the drift.
MIN_PURITY = 0.95
# A verdict waits for this many drifted images under the rules, or this many images in all.
ENOUGH_DRIFTED = 40
ENOUGH_IMAGES = 400


def covered_share(now: np.ndarray, before: np.ndarray) -> float:
    """Return the share of a window that is drifted hits, given the reference's outcomes."""
    return max(rate(now) - rate(before), 0) / max(1 - rate(before), 1e-9)


def purity(now: np.ndarray, before: np.ndarray) -> float:
    """Return the share of a window's hits that the reference's rate does not account for."""
    hits, known = count(before)
    return max(1 - (hits + 1) / max(known * rate(now), 1e-9), 0)


def judge(now: np.ndarray, before: np.ndarray, left: float, direct: bool) -> Verdict:
    """Judge rules by their outcomes in window and reference, and the drifted share of the rest.

    A head cannot learn what the reference lacks, and then names a wrong cause with confidence. So
    only rules on `direct` concepts explain.
    """
    covered = covered_share(now, before)
    if len(now) < ENOUGH_IMAGES and covered * len(now) < ENOUGH_DRIFTED:
        return "pending"
    if not covered:
        return "unexplained"
    accounted = covered / (covered + (1 - covered) * left)
    if direct and accounted >= MIN_EXPLAINED and purity(now, before) >= MIN_PURITY:
        return "explained"
    return "tentative"
