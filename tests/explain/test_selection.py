"""Which of several rules that cover nearly the same images are chosen."""

import numpy as np
import pytest

from monitor.data.concepts import Column
from monitor.explain.candidates import drift_rule
from monitor.explain.selection import select_rules
from monitor.explain.table import ConceptTable
from rules import Antecedent

ROWS = np.arange(1000)


def chosen(n_hits, order):
    """Each concept holds on the first so many rows of the window, and of the reference."""
    window, reference = np.transpose(list(n_hits.values()))
    table = ConceptTable(
        columns=[Column(name, "property") for name in n_hits],
        window=(ROWS[:, None] < window).astype(np.float32),
        reference=(ROWS[:, None] < reference).astype(np.float32),
        window_digests=ROWS,
        reference_digests=ROWS,
        prompts=None,
    )
    candidates = [drift_rule([Antecedent(column)]) for column in order]
    rules = select_rules(table, candidates, previous=()).rules
    return [table.names[rule.antecedents[0].concept] for rule in rules]


def test_a_wide_rule_does_not_displace_the_strongest():
    assert chosen({"dark": (300, 2), "overcast": (900, 550)}, [0, 1]) == ["dark", "overcast"]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_of_equal_rules_the_earlier_column_wins(order):
    assert chosen({"dark": (300, 2), "harsh": (300, 2)}, order) == ["dark"]
