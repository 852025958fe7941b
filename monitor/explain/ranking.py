"""The order of suspects, which holds steady from one refit to the next."""

from collections.abc import Sequence

from monitor.explain.selection import INCUMBENCY
from monitor.explain.table import ConceptTable
from rules import Antecedent, Rulebook, antecedent_frequencies, rank_antecedents
from rules.frequency import rise


def steady_ranking(
    rulebook: Rulebook, table: ConceptTable, previous: Sequence[str]
) -> list[Antecedent]:
    """Rank as `rank_antecedents` does, but the `previous` first stays so unless clearly beaten.

    Predictions come last, since they only narrow a rule.
    """
    tables = table.window, table.reference
    now, before = (antecedent_frequencies(rulebook, rows) for rows in tables)
    names = [column.name for column in table.columns]
    ranked = rank_antecedents(rulebook, *tables)
    causes = [a for a in ranked if table.columns[a.concept].source != "prediction"]
    if incumbent := next((a for a in causes if a.text(names) in previous[:1]), None):
        rival = causes[0]
        ours, theirs = (now[a] - before[a] for a in (incumbent, rival))
        if ours == theirs:
            ours, theirs = (rise(a, *tables) for a in (incumbent, rival))
        if INCUMBENCY * ours >= theirs:
            causes.insert(0, incumbent)
    return list(dict.fromkeys(causes + ranked))
