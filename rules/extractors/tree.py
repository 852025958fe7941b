"""One rule per leaf of a decision tree (Basci et al., 2025)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.tree import DecisionTreeClassifier

from rules.extractors.base import Draft, Extractor, column_owners
from rules.rulebook import Antecedent


class TreeExtractor(Extractor):
    """An entropy tree with balanced classes, read as rules, the heaviest leaf first.

    Args:
        max_depth: The most antecedents in a rule.
        min_support: The fewest training rows in a leaf.
        min_gain: Splits that lower the whole table's entropy by fewer bits are pruned. By default
            it is the cost of naming a concept, spread over the rows; 0 keeps the paper's full tree.
        attributes: For each column, the attribute that it is a state of, as `WEDD.attributes_`. A
            rule that names a state then leaves out the states that it has ruled out before.

    >>> table = np.array([[1, 0], [1, 1], [0, 0], [0, 1]] * 5)
    >>> tree = TreeExtractor().fit(table, ["man", "woman", "woman", "woman"] * 5)
    >>> [rule.text(["Beard", "Lipstick"]) for rule in tree.rulebook_.rules][0]
    'Beard ∧ ¬Lipstick → man'
    """

    def __init__(
        self,
        max_depth: int = 5,
        min_support: int = 1,
        min_gain: float | None = None,
        attributes: ArrayLike | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_support = min_support
        self.min_gain = min_gain
        self.attributes = attributes

    def _extract(self, table: np.ndarray, labels: np.ndarray) -> list[Draft]:
        # Filling gaps with the commoner value keeps the tree from splitting on the gaps themselves.
        commoner = (table == 1).sum(axis=0) > (table == 0).sum(axis=0)
        # Once classes are balanced, a rare one makes the table worth fewer rows (Kish's formula).
        rows = len(labels) / np.mean(self._row_weights(labels) ** 2)
        naming = np.log2(table.shape[1]) / rows
        tree = DecisionTreeClassifier(
            criterion="entropy",
            class_weight="balanced",
            max_depth=self.max_depth,
            min_samples_leaf=self.min_support,
            # Above zero, or rounding in the class weights splits leaves that are already pure.
            ccp_alpha=max(naming if self.min_gain is None else self.min_gain, 1e-9),
            random_state=0,
        ).fit(np.where(np.isnan(table), commoner, table), labels)
        nodes = tree.tree_
        leaves = sorted(_leaves(nodes), key=lambda leaf: -nodes.weighted_n_node_samples[leaf[0]])
        owners = column_owners(self.attributes, table)
        drafts = []
        for node, path in leaves:
            named = {owners[a.concept] for a in path if not a.negated}
            needed = tuple(a for a in path if not (a.negated and owners[a.concept] in named))
            drafts.append((needed, int(nodes.value[node].argmax())))
        return drafts


def _leaves(
    nodes: Any, node: int = 0, path: tuple[Antecedent, ...] = ()
) -> Iterator[tuple[int, tuple[Antecedent, ...]]]:
    if nodes.children_left[node] < 0:
        yield node, path
        return
    concept = int(nodes.feature[node])
    yield from _leaves(nodes, nodes.children_right[node], (*path, Antecedent(concept)))
    yield from _leaves(nodes, nodes.children_left[node], (*path, Antecedent(concept, negated=True)))
