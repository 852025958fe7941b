"""Whether the rules explain the drift."""

from dataclasses import dataclass

import numpy as np

from connectors.status import Verdict
from rules.rates import count, rate

# Rules explain a drift when they cover this much of it...
MIN_EXPLAINED = 0.7
# ...and each is no mere superset of the cause. Either this much of what it covers is drift...
MIN_PURITY = 0.95
# ...or what it covers looks the same as what it covers in the reference, given this many there.
MAX_SEPARATION = 0.6
MIN_COMPARED = 30
MIN_PURITY_IF_ALIKE = 0.5
# A verdict waits for this many drifted images under the rules, or this many images in all.
ENOUGH_DRIFTED = 40
ENOUGH_IMAGES = 400


@dataclass(frozen=True)
class Findings:
    """What is known of a rulebook in a window."""

    images: int
    covered: float  # the share of the window that is drift under the rules
    left: float  # the drifted share of the images that they do not cover
    purity: float
    separation: float  # the AUROC of covered images against covered reference images
    compared: int  # covered reference images
    sources: tuple[frozenset[str], ...]  # of each rule's antecedents

    @property
    def share(self) -> float:
        return self.covered + (1 - self.covered) * self.left


def covered_share(now: np.ndarray, before: np.ndarray) -> float:
    """Return the share of a window that is drifted hits, given the reference's outcomes."""
    return max(rate(now) - rate(before), 0) / max(1 - rate(before), 1e-9)


def purity(now: np.ndarray, before: np.ndarray) -> float:
    """Return the share of a window's hits that the reference's rate does not account for."""
    hits, known = count(before)
    return max(1 - (hits + 1) / max(known * rate(now), 1e-9), 0)


def judge(found: Findings) -> Verdict:
    if found.images < ENOUGH_IMAGES and found.covered * found.images < ENOUGH_DRIFTED:
        return "pending"
    if not found.covered:
        return "unexplained"
    # A head cannot learn what the reference lacks, and then names a wrong cause with confidence.
    # A prediction is a symptom: it may narrow a rule, but is no cause.
    direct = all("inferred" not in used and used != {"prediction"} for used in found.sources)
    # Only the drifted part of what is covered can differ, so the rest dilutes the separation.
    alike = (
        found.compared >= MIN_COMPARED
        and found.purity >= MIN_PURITY_IF_ALIKE
        and found.separation - 0.5 <= (MAX_SEPARATION - 0.5) * found.purity
    )
    specific = found.purity >= MIN_PURITY or alike
    complete = found.covered >= MIN_EXPLAINED * found.share
    return "explained" if direct and specific and complete else "tentative"
