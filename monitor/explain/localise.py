"""Cross-fitted drift scores: no image is scored by a direction that it helped to find."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from monitor.drift.share import drifted_share

FOLDS = 5
RIDGE = 1.0
MIN_SUSPECTS = 0.05


class CrossFitter:
    """A linear discriminant of window against reference, refitted on its own top suspects.

    It takes features with a row per image, and the images' digests, which assign the folds.
    """

    def __init__(self, features: np.ndarray, digests: np.ndarray, held_out: np.ndarray) -> None:
        self._fitted, self._untouched = features[~held_out], features[held_out]
        self._untouched_folds = digests[held_out] % FOLDS
        self._features, self._folds = features, digests % FOLDS
        self._mean = self._fitted.mean(axis=0)
        covariance = np.cov(self._fitted, rowvar=False)
        self._factor = cho_factor(covariance + RIDGE * np.eye(len(covariance)))

    def score(
        self, features: np.ndarray, digests: np.ndarray, training: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score a window and the held-out reference, learning from the rows `training`."""
        folds = digests % FOLDS
        scores, reference = np.zeros(len(features)), np.zeros(len(self._untouched))
        for fold in range(FOLDS):
            rows = features[training[folds[training] != fold]]
            if len(rows):
                direction = self._direction(rows)
                usual = self._untouched @ direction
                mean, spread = usual.mean(), usual.std() + 1e-9
                scores[folds == fold] = (features[folds == fold] @ direction - mean) / spread
                ours = self._untouched_folds == fold
                reference[ours] = (usual[ours] - mean) / spread
        return scores, reference

    def separation(self, features: np.ndarray, digests: np.ndarray, others: np.ndarray) -> float:
        """Return the AUROC with which these images are told from the reference's rows `others`."""
        sides = (features, digests % FOLDS), (self._features[others], self._folds[others])
        wins = pairs = 0
        for fold in range(FOLDS):
            taught = [rows[folds != fold] for rows, folds in sides]
            if all(len(rows) for rows in taught):
                direction = cho_solve(self._factor, taught[0].mean(axis=0) - taught[1].mean(axis=0))
                ours, theirs = (rows[folds == fold] @ direction for rows, folds in sides)
                wins += int(np.searchsorted(np.sort(theirs), ours).sum())
                pairs += len(ours) * len(theirs)
        return wins / pairs if pairs else 1.0

    def _direction(self, rows: np.ndarray) -> np.ndarray:
        direction = cho_solve(self._factor, rows.mean(axis=0) - self._mean)
        scores = rows @ direction
        share = max(drifted_share(scores, self._fitted @ direction), MIN_SUSPECTS)
        suspects = rows[scores >= np.quantile(scores, 1 - share)]
        return cho_solve(self._factor, suspects.mean(axis=0) - self._mean)
