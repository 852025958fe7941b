"""What a baseline keeps of its lens."""

from dataclasses import asdict, dataclass

import numpy as np

from monitor.archive import Tree
from monitor.lens.prompts import Prompts


@dataclass(frozen=True, eq=False)
class FittedLens:
    model: str
    fingerprint: np.ndarray  # its embeddings of some fixed patterns
    prompts: Prompts

    def to_tree(self) -> Tree:
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: Tree) -> "FittedLens":
        return cls(tree["model"], tree["fingerprint"], Prompts(**tree["prompts"]))
