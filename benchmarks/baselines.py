"""Methods that SEMTRA is compared with, and that the product does not use."""

import numpy as np
from scipy.stats import entropy

from rules import WEDD, Antecedent
from rules.discretise import split_entropy
from rules.extractors.base import Draft, Extractor
from rules.rulebook import conjunction


class EqualWidth(WEDD):
    def _cuts(self, values, labels, classes, depth):
        return list(np.linspace(values.min(), values.max(), 2**depth + 1)[1:-1])


class EqualFrequency(WEDD):
    def _cuts(self, values, labels, classes, depth):
        return list(np.unique(np.quantile(values, np.linspace(0, 1, 2**depth + 1)[1:-1])))


class MDLP(WEDD):
    """Fayyad and Irani's entropy cuts and stopping rule, under WEDD's depth and bin limits."""

    def _cuts(self, values, labels, classes, depth):
        if not depth or len(values) < 2 * self.min_bin:
            return []
        candidates = np.unique(np.sort(values)[self.min_bin : len(values) - self.min_bin + 1])
        after = split_entropy(values, labels, classes, candidates) * np.log2(classes)
        cut = candidates[after.argmin()]
        sides = (values < cut, values >= cut)
        parts = (labels, *(labels[side] for side in sides))
        (k, k1, k2) = (len(set(part)) for part in parts)
        (h, h1, h2) = (entropy(np.bincount(part), base=2) for part in parts)
        cost = np.log2(len(values) - 1) + np.log2(3.0**k - 2) - (k * h - k1 * h1 - k2 * h2)
        if h - after.min() <= cost / len(values):
            return []
        left, right = (self._cuts(values[s], labels[s], classes, depth - 1) for s in sides)
        return [*left, cut, *right]


class SeparateAndConquer(Extractor):
    """Per class: grow a rule by FOIL's gain until it is confident, remove its rows, and repeat."""

    def __init__(self, min_confidence=0.84, min_support=18, max_depth=5):
        self.min_confidence = min_confidence
        self.min_support = min_support
        self.max_depth = max_depth

    def _row_weights(self, labels):
        return np.ones(len(labels))

    def _extract(self, table, labels) -> list[Draft]:
        drafts = []
        for label in range(len(self.classes_)):
            rows, ours = table, labels == label
            while rule := self._grow(rows, ours):
                drafts.append((rule, label))
                left = ~ours | (conjunction(rule, rows) != 1)
                rows, ours = rows[left], ours[left]
        return drafts

    def _grow(self, rows, ours):
        rule = ()
        while len(rule) < self.max_depth and ours.any():
            support, total = rows[ours].sum(axis=0), rows.sum(axis=0)
            gain = support * np.log((support + 1e-9) / (total * ours.mean() + 1e-9))
            best = int(np.where(support >= self.min_support, gain, -np.inf).argmax())
            if support[best] < self.min_support:
                break
            rule += (Antecedent(best),)
            if support[best] >= self.min_confidence * total[best]:
                return rule
            rows, ours = rows[rows[:, best] == 1], ours[rows[:, best] == 1]
        return None
