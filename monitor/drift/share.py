"""From scores of a window and of the reference to how much of the window has drifted."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

RISK = 0.1
# The paper's 1 + gamma. With less, a low cut wins by chance and overstates a clear drift.
CAUTION = 2


def drifted_share(scores: np.ndarray, reference: np.ndarray) -> float:
    """Return the best-bin estimate (Garg et al., 2021). Drifted images score higher.

    Below some score the window holds clean images alone, so its mass there over the reference's
    is the clean share. The cut is where that ratio's upper confidence bound is lowest.
    """
    if not len(scores) or not len(reference):
        return 0.0
    cuts = np.quantile(reference, np.linspace(0.2, 1, 81), method="lower")
    below = np.searchsorted(np.sort(scores), cuts, side="right") / len(scores)
    usual = np.searchsorted(np.sort(reference), cuts, side="right") / len(reference)
    slack = sum(np.sqrt(np.log(4 / RISK) / (2 * len(sample))) for sample in (scores, reference))
    best = ((below + CAUTION * slack) / usual).argmin()
    return float(np.clip(1 - below[best] / usual[best], 0, 1))


def drift_probabilities(scores: np.ndarray, reference: np.ndarray, share: float) -> np.ndarray:
    """Return each window image's probability of being drifted, rising with its score.

    If that probability is sigmoid(a·score + b), the window's density over the reference's is
    (1 − share)(1 + exp(a·score + b)); a and b are fitted to tell the two apart.
    """
    both = np.concatenate([scores, reference])
    both = (both - both.mean()) / (both.std() + 1e-12)
    sign = np.where(np.arange(len(both)) < len(scores), 1, -1)
    prior = np.log(max(1 - share, 1e-3) * len(scores) / len(reference))

    def loss(line: np.ndarray) -> float:
        odds = prior + np.logaddexp(0, line[0] * both + line[1])
        return float(np.logaddexp(0, -sign * odds).sum() + 0.02 * line[0] ** 2)

    slope, offset = minimize(loss, [1.0, -2.0], bounds=[(0.1, None), (None, None)]).x
    return expit(slope * both[: len(scores)] + offset)
