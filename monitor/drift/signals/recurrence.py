"""A signal that watches for images that are alike in an unusual way."""

import numpy as np
from sklearn.utils.extmath import row_norms

from monitor.drift.signals.means import MovingMean
from monitor.drift.views import View

# The most reference images that each image is compared with.
ANCHORS = 2600
# The kernel is exp(SHARPNESS × cosine), with the cosine in deviations, and no more than so many.
SHARPNESS, MAX_DEVIATIONS = 0.6, 6
# The cosine between copies.
SAME = 0.98


class Recurrence(MovingMean):
    """How much more the latest images resemble each other than the reference.

    It is a maximum mean discrepancy with a narrow kernel, so a few images that are alike in an
    unusual way count for more than they would in a mean.
    """

    def __init__(self, reference: View, horizon: int) -> None:
        super().__init__(reference, horizon)
        self._anchors = _unit(self._residuals(reference[:: len(reference) // ANCHORS + 1]))
        cosines = self._anchors[:300] @ self._anchors.T
        self._spread = float(cosines[cosines < SAME].std()) + 1e-6
        self._usual = float(np.nanmean(self._kernel(self._anchors, self._anchors)))
        # For each image: its direction, its kernel with the reference, its weight, and the weighted
        # sum of its centred kernel with the images before it.
        self.memory = np.zeros((3 * horizon, self._anchors.shape[1] + 3), dtype=np.float32)

    def update(self, block: View) -> float:
        self.memory[:, -2] *= self._keep ** len(block)
        new = np.column_stack([self._placed(block), np.ones((len(block), 2))])
        self.memory = memory = np.vstack([self.memory[len(block) :], new], dtype=np.float32)
        weights = np.tile(memory[:, -2], (len(block), 1))
        weights[:, -len(block) :] = np.tri(len(block), k=-1)
        centred = self._centred(memory[-len(block) :, :-2], memory[:, :-2])
        memory[-len(block) :, -1] = (centred * weights).sum(axis=1)
        return float(np.square(memory[:, -2]) @ memory[:, -1]) * (1 - self._keep)

    def propose(self, window: View, reference: View) -> np.ndarray:
        """Look along the images that recur most."""
        placed = self._placed(window)
        pulls = self._centred(placed, placed).sum(axis=1)
        return self._along(window, reference, np.maximum(pulls, 0) + 1e-9)

    def _placed(self, view: View) -> np.ndarray:
        directions = _unit(self._residuals(view))
        return np.column_stack([directions, np.nanmean(self._kernel(directions, self._anchors), 1)])

    def _centred(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kernel = self._kernel(first[:, :-1], second[:, :-1])
        return np.nan_to_num(kernel - first[:, -1:] - second[:, -1] + self._usual)

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """NaN between copies, which are no evidence."""
        cosines = first @ second.T
        kernel = np.exp(SHARPNESS * np.minimum(cosines / self._spread, MAX_DEVIATIONS))
        kernel[cosines >= SAME] = np.nan
        return kernel


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (row_norms(vectors)[:, None] + 1e-9)
