"""Cross-fitted drift scores: no image is scored by a direction that it helped to find."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from monitor.drift.localiser import Features
from monitor.drift.reference import Reference
from monitor.drift.share import drifted_share
from monitor.observation import Observations

FOLDS = 5
RIDGE = 1.0
MIN_SUSPECTS = 0.05


class CrossFitter:
    """A linear discriminant of window against reference, refitted on its own top suspects."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._features = Features(reference)
        self._reference_folds = reference.observations.folds(FOLDS)[reference.held_out]
        covariance = np.cov(self._features.fitted, rowvar=False)
        self._factor = cho_factor(covariance + RIDGE * np.eye(len(covariance)))

    def score(self, window: Observations, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Score the window and the held-out reference, learning from the rows `training`."""
        features = self._features(self._reference.views(window))
        folds = window.folds(FOLDS)
        scores, reference = np.zeros(len(window)), np.zeros(len(self._reference_folds))
        for fold in range(FOLDS):
            rows = features[training[folds[training] != fold]]
            if len(rows):
                direction = self._direction(rows)
                usual = self._features.untouched @ direction
                mean, spread = usual.mean(), usual.std() + 1e-9
                scores[folds == fold] = (features[folds == fold] @ direction - mean) / spread
                reference = np.where(
                    self._reference_folds == fold, (usual - mean) / spread, reference
                )
        return scores, reference

    def _direction(self, rows: np.ndarray) -> np.ndarray:
        direction = cho_solve(self._factor, rows.mean(axis=0))
        scores = rows @ direction
        share = max(drifted_share(scores, self._features.fitted @ direction), MIN_SUSPECTS)
        suspects = rows[scores >= np.quantile(scores, 1 - share)]
        return cho_solve(self._factor, suspects.mean(axis=0))
