"""The search for short reducts that meet a confidence and a support (SEMTRA's Eq. 15)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rules.granules import UNKNOWN, Granules

# Pairs of an attribute and its state, sorted.
Conditions = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class ReductSearch:
    """Rules for one class. Each granule in which the class leads is a seed, and grows a rule."""

    granules: Granules
    label: int
    class_weights: np.ndarray
    min_confidence: float
    min_support: int
    max_depth: int

    def rules(self) -> list[Conditions]:
        """Return irreducible rules, each of which covers rows that the ones before it do not."""
        ours = self.granules.counts[:, self.label]
        totals = self.granules.counts @ self.class_weights
        uncovered, kept = ours.copy(), []
        for _, seed, attributes in sorted(self._grow(ours, totals), key=lambda found: -found[0]):
            if not uncovered[seed]:
                continue
            discerns = self.granules.discernibility(seed)
            # Drop each attribute that the rest can do without.
            for attribute in attributes.copy():
                rest = [other for other in attributes if other != attribute]
                alike = ~discerns[:, rest].any(axis=1)
                if rest and self._is_confident(ours @ alike, totals @ alike):
                    attributes = rest
            alike = ~discerns[:, attributes].any(axis=1)
            # A rule that adds only a few rows would mostly repeat the others.
            if 2 * (uncovered @ alike) >= self.min_support:
                uncovered[alike] = 0
                signature = self.granules.signatures[seed]
                kept.append(
                    tuple((attribute, int(signature[attribute])) for attribute in attributes)
                )
        return kept

    def _is_confident(self, support: np.ndarray, total: np.ndarray) -> np.ndarray:
        return support * self.class_weights[self.label] >= self.min_confidence * total - 1e-9

    def _grow(self, ours: np.ndarray, totals: np.ndarray) -> Iterator[tuple[float, int, list[int]]]:
        """Yield the support, a seed and the attributes of each rule that some seed grows into.

        A seed adds the attribute that best discerns it from the other classes (by FOIL's gain).
        Seeds with the same conditions so far share the counting, which keeps the search linear.
        """
        signatures = self.granules.signatures
        width = int(signatures.max()) + 2  # a slot per state, and the first for unknown
        slots = signatures + 1 + np.arange(signatures.shape[1], dtype=np.int32) * width
        seeds = np.flatnonzero(
            (self.granules.counts * self.class_weights).argmax(axis=1) == self.label
        )
        members: dict[Conditions, np.ndarray] = {(): np.arange(len(signatures), dtype=np.int32)}
        growing: dict[Conditions, list[np.ndarray]] = {(): [seeds]}
        finished: set[Conditions] = set()
        for depth in range(1, self.max_depth + 1):
            parents, members = members, {}
            level, growing = growing, defaultdict(list)
            for conditions, parts in level.items():
                inside, seeds = parents.pop(conditions), np.concatenate(parts)
                support, total = (
                    np.bincount(
                        slots[inside].ravel(),
                        np.repeat(weights[inside], slots.shape[1]),
                        slots.shape[1] * width,
                    )
                    for weights in (ours, totals)
                )
                usable = (support >= self.min_support) & (
                    np.arange(len(support)) % width != UNKNOWN + 1
                )
                usable[[attribute * width + state + 1 for attribute, state in conditions]] = False
                done = usable & self._is_confident(support, total)
                before = ours[inside].sum() / totals[inside].sum()
                gain = support * np.log((support + 1e-9) / (total * before + 1e-9))
                # Any attribute that finishes the rule beats all that do not.
                merit = np.where(usable & (depth < self.max_depth), gain, -np.inf)
                merit = np.where(done, 1e9 + support, merit)
                choices = slots[seeds, merit[slots[seeds]].argmax(axis=1)]
                for slot in np.unique(choices[merit[choices] > -np.inf]).tolist():
                    attribute, state = slot // width, slot % width - 1
                    longer = tuple(sorted((*conditions, (attribute, state))))
                    theirs = seeds[choices == slot]
                    if not done[slot]:
                        growing[longer].append(theirs)
                        if longer not in members:
                            members[longer] = inside[signatures[inside, attribute] == state]
                    elif longer not in finished:
                        finished.add(longer)
                        yield support[slot], int(theirs[0]), [attribute for attribute, _ in longer]
