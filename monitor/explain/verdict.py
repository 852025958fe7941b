"""Whether the rules explain the drift."""

from dataclasses import dataclass

import numpy as np

from connectors.status import Verdict
from monitor.drift.share import drifted_share
from monitor.explain.candidates import MEASURED
from rules.rates import count, rate

# Rules explain a drift when they cover this much of it. A cut through a measurement leaves some of
# the drift on its near side, so less is asked when each rule is one such cut.
MIN_EXPLAINED, MIN_EXPLAINED_BY_CUTS = 0.85, 0.7
# They must also be no mere superset of the cause. Either this much of what they cover is drift...
MIN_PURITY = 0.95
# ...or somewhat less is, and hardly any normal image satisfies them...
MIN_PURITY_IF_RARE, RARE = 0.85, 0.02
# ...or what they cover looks as it does in the reference, given this many images there.
MAX_SEPARATION = 0.6
MIN_COMPARED = 30
MIN_PURITY_IF_ALIKE = 0.5
# A verdict waits for this many drifted images under the rules, or this many images in all.
ENOUGH_DRIFTED = 40
ENOUGH_IMAGES = 400
HIGH_QUANTILE = 0.96
# Two standard errors of a rate of 0.1, for one image.
BEST_BIN_NOISE = 0.6


@dataclass(frozen=True)
class Findings:
    """What is known of a rulebook in a window."""

    images: int
    covered: float  # the share of the window that is drift under the rules
    left: float  # the drifted share of the images that they do not cover
    usual: float  # the share of the reference that they cover
    purity: float
    separation: float  # the AUROC of covered images against covered reference images
    compared: int  # covered reference images
    sources: tuple[tuple[str, ...], ...]  # of each rule's antecedents
    literal: bool  # whether each prompt in a rule describes the images that the rule covers

    @property
    def share(self) -> float:
        return self.covered + (1 - self.covered) * self.left


def covered_share(now: np.ndarray, before: np.ndarray) -> float:
    """Return the share of a window that is drifted hits, given the reference's outcomes."""
    return max(rate(now) - rate(before), 0) / max(1 - rate(before), 1e-9)


def share_left(scores: np.ndarray, covered: np.ndarray, usual: np.ndarray) -> float:
    """Return the drifted share of uncovered images, from their scores and those of the others.

    `usual` are the uncovered reference's. The excess of high scores is precise, but blind to a
    cause that scores unlike the covered images. The best-bin estimate sees any, but is noisy.
    """
    if not len(scores) or not len(usual) or not len(covered):
        return drifted_share(scores, usual)
    cut = np.quantile(usual, HIGH_QUANTILE)
    alike = covered_share(scores > cut, usual > cut) / max(np.mean(covered > cut), 0.5)
    noise = BEST_BIN_NOISE * np.sqrt(1 / len(scores) + 1 / len(usual))
    return min(max(alike, drifted_share(scores, usual) - noise), 1)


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
    direct = all("inferred" not in used and set(used) != {"prediction"} for used in found.sources)
    # Only the drifted part of what is covered can differ, so the rest dilutes the separation.
    alike = (
        found.compared >= MIN_COMPARED
        and found.purity >= MIN_PURITY_IF_ALIKE
        and found.separation - 0.5 <= (MAX_SEPARATION - 0.5) * found.purity
    )
    rare = found.usual <= RARE and found.purity >= MIN_PURITY_IF_RARE
    specific = found.purity >= MIN_PURITY or rare or alike
    cuts = all(len(used) == 1 and used[0] in MEASURED for used in found.sources)
    complete = found.covered >= (MIN_EXPLAINED_BY_CUTS if cuts else MIN_EXPLAINED) * found.share
    # Where the lens has no word for the cause, the nearest one covers the drift just as well.
    return "explained" if direct and found.literal and specific and complete else "tentative"
