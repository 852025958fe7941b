"""Symbolic rules on plain arrays.

A concept table has one row per image and one column per concept: 1 for true, 0 for false and NaN
for unknown. The names exported here are the public library.
"""

from rules.extractors.contrast import ContrastExtractor
from rules.extractors.tree import TreeExtractor
from rules.frequency import antecedent_frequencies, rank_antecedents
from rules.rulebook import Antecedent, Rule, Rulebook

__all__ = [
    "Antecedent",
    "ContrastExtractor",
    "Rule",
    "Rulebook",
    "TreeExtractor",
    "antecedent_frequencies",
    "rank_antecedents",
]
