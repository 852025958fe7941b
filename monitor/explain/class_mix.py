"""Whether a drift is no more than a change in the mix of classes."""

from dataclasses import dataclass

import numpy as np

# A class has moved if its share of predictions has, by this much and this many standard errors.
MIN_MOVE, MOVE_ERRORS = 0.03, 3.5
# The reference cannot show what more of a class is like unless it has this many of it.
MIN_EXAMPLES = 20
# The new mix has to account for this much of each difference, and for all but this much of it
# unless the rest is within so many standard errors.
MIN_ACCOUNTED, MAX_LEFT, LEFT_ERRORS = 0.5, 0.25, 2
# Severity never falls, so chance must not overturn what the last refit found.
LEFT_ERRORS_AGAIN = 3.5
ROUNDS = 100


@dataclass(frozen=True, eq=False)
class ClassMix:
    risen: np.ndarray
    fallen: np.ndarray
    weights: np.ndarray  # that give the reference the window's mix of predictions

    @classmethod
    def find(
        cls, window: np.ndarray, reference: np.ndarray, contexts: np.ndarray
    ) -> "ClassMix | None":
        """Take both sides' probabilities and the reference's contexts. None if no class rose."""
        classes = np.arange(window.shape[1])
        predicted = reference.argmax(axis=1)[:, None] == classes
        now = np.bincount(window.argmax(axis=1), minlength=len(classes)) / len(window)
        before = predicted.mean(axis=0)
        middle = (now + before) / 2
        error = np.sqrt(middle * (1 - middle) * (1 / len(window) + 1 / len(reference)))
        moved = np.abs(now - before) >= np.maximum(MIN_MOVE, MOVE_ERRORS * error)
        risen, fallen = (classes[moved & side] for side in (now > before, now < before))
        if not len(risen) or predicted[:, risen].sum(axis=0).min() < MIN_EXAMPLES:
            return None
        # More of a class also brings more of its images that are taken for another. This solves
        # for the true classes' ratios (Lipton et al., 2018), with probabilities for labels.
        confusion = predicted.T.astype(np.float32) @ reference / len(reference) + 1e-12
        ratios = np.ones(len(classes))
        for _ in range(ROUNDS):
            ratios *= (now / (confusion @ ratios)) @ confusion / confusion.sum(axis=0)
        # Contexts keep their shares, or one that sways the classifier could pose as a class.
        weights = reference @ ratios + 1e-12
        means = np.bincount(contexts, weights)[contexts] / np.bincount(contexts)[contexts]
        return cls(risen, fallen, weights / means)

    def accounts_for(
        self, now: np.ndarray, before: np.ndarray, rows: np.ndarray, again: bool
    ) -> bool:
        """Judge a figure of each image of the window, and of the reference's `rows`."""
        weights = self.weights[rows][~np.isnan(before)]
        now, before = now[~np.isnan(now)], before[~np.isnan(before)]
        if not len(now) or not len(before):
            return False
        weights = weights / weights.sum()
        difference, left = now.mean() - before.mean(), now.mean() - weights @ before
        error = np.sqrt(
            now.var() / len(now) + np.square(weights) @ np.square(before - weights @ before)
        )
        if again:
            return bool(left <= max(MAX_LEFT * difference, LEFT_ERRORS_AGAIN * error))
        allowed = max(MAX_LEFT * difference, LEFT_ERRORS * error)
        return bool(left <= min(allowed, (1 - MIN_ACCOUNTED) * difference))
