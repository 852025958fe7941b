"""How the classifier's outputs on some images differ from those on the reference."""

import numpy as np
from sklearn.isotonic import IsotonicRegression

from connectors.status import ClassShift, Impact
from monitor.impact.classes import UNKNOWN, Classes
from monitor.observation import Observations

CLASSES_SHOWN = 3
MIN_LABELLED = 100


class Yardstick:
    """The classifier on the reference.

    Accuracy is estimated from confidence, by how often the classifier was right at that confidence
    on the labelled reference. That assumes it is as often right on drifted images.
    """

    def __init__(self, reference: Observations, classes: Classes) -> None:
        self._classes = classes
        self._mix = _mix(reference.probabilities)
        confidence = reference.probabilities.max(axis=1).astype(float)
        self._confidence = float(confidence.mean())
        truth = classes.numbers(reference.labels)
        labelled = truth != UNKNOWN
        # Whether the classifier was right on each labelled image, if there are enough of those.
        self.right: np.ndarray | None = None
        if labelled.sum() >= MIN_LABELLED:
            self.right = (reference.probabilities.argmax(axis=1) == truth)[labelled]
            self._calibration = IsotonicRegression(out_of_bounds="clip")
            self._calibration.fit(confidence[labelled], self.right)

    @property
    def accuracy(self) -> float | None:
        return None if self.right is None else float(self.right.mean())

    def impact(self, probabilities: np.ndarray) -> Impact:
        mix, confidence = _mix(probabilities), probabilities.max(axis=1).astype(float)
        estimate = None if self.right is None else self._calibration.predict(confidence).mean()
        moved = np.argsort(-np.abs(mix - self._mix).round(9) - 1e-12 * mix, kind="stable")
        return Impact(
            images=len(probabilities),
            prediction_shift=float(np.abs(mix - self._mix).sum() / 2),
            classes=tuple(
                ClassShift(self._classes.names[i], float(mix[i]), float(self._mix[i]))
                for i in moved[:CLASSES_SHOWN]
            ),
            confidence=float(confidence.mean()),
            reference_confidence=self._confidence,
            estimated_accuracy=None if estimate is None else float(estimate),
            reference_accuracy=self.accuracy,
        )


def _mix(probabilities: np.ndarray) -> np.ndarray:
    counts = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1])
    return counts / len(probabilities)
