"""A signal that watches for images that are alike in an unusual way."""

from collections import OrderedDict

import numpy as np

from monitor.drift.signals.means import MovingMean, lengths
from monitor.drift.views import View

# The most reference images that each image is compared with.
ANCHORS = 2600
# The kernel is exp(SHARPNESS × cosine), with the cosine in deviations, and no more than so many.
SHARPNESS, MAX_DEVIATIONS = 0.6, 6
# The cosine between copies.
SAME = 0.98
# This many rows of the kernel fit in a processor's cache.
CACHED_ROWS = 64
# A trial's window holds these latest images, whose kernel with the reference is most of the cost.
REMEMBERED = 600

Places = tuple[np.ndarray, np.ndarray]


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
        self._typicals: OrderedDict[bytes, np.float32] = OrderedDict()
        self._usual = float(self._typical(self._anchors).mean())
        # For each image: its direction, its kernel with the reference, its weight, and the weighted
        # sum of its centred kernel with the images before it.
        self.memory = np.zeros((3 * horizon, self._anchors.shape[1] + 3), dtype=np.float32)

    def update(self, block: View) -> float:
        self.memory[:, -2] *= self._keep ** len(block)
        new = np.column_stack([self._placed(block), np.ones((len(block), 2), np.float32)])
        self.memory = memory = np.vstack([self.memory[len(block) :], new], dtype=np.float32)
        weights = memory[None, :, -2].repeat(len(block), axis=0)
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
        names, known = [row.tobytes() for row in directions], self._typicals
        if new := [i for i, name in enumerate(names) if name not in known]:
            known.update(zip((names[i] for i in new), self._typical(directions[new]), strict=True))
        placed = np.column_stack([directions, np.array([known[n] for n in names], np.float32)])
        while len(known) > REMEMBERED:
            known.popitem(last=False)
        return placed

    def _typical(self, directions: np.ndarray) -> np.ndarray:
        """Return each image's mean kernel with the reference."""
        means = []
        for start in range(0, len(directions), CACHED_ROWS):
            kernel, copies = self._kernel(directions[start : start + CACHED_ROWS], self._anchors)
            others = len(self._anchors) - np.bincount(copies[0], minlength=len(kernel))
            means.append(kernel.sum(axis=1) / np.maximum(others, 1))
        return np.concatenate(means, dtype=np.float32)

    def _centred(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kernel, copies = self._kernel(first[:, :-1], second[:, :-1])
        kernel -= first[:, -1:] - self._usual
        kernel -= second[:, -1].copy()
        kernel[copies] = 0
        return kernel

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, Places]:
        """Return it, and the places of copies, which are no evidence and have 0."""
        scale = SHARPNESS / self._spread
        kernel = (scale * first) @ second.T
        high = np.flatnonzero(kernel >= min(SHARPNESS * MAX_DEVIATIONS, scale * SAME))
        exponents = kernel.flat[high]
        copies = np.divmod(high[exponents >= scale * SAME], len(second))
        kernel.flat[high] = np.minimum(exponents, SHARPNESS * MAX_DEVIATIONS)
        np.exp(kernel, out=kernel)
        kernel[copies] = 0
        return kernel, copies


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (lengths(vectors)[:, None] + 1e-9)
