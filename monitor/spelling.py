"""The stream's concepts in the reference's letter case, so that a re-saved table is no drift."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from connectors.record import Value
from monitor.observation import Batch, Observations, objects


class Spelling:
    def __init__(self, reference: Observations) -> None:
        values: dict[str, set[str]] = defaultdict(set)
        for row in reference.concepts:
            for name, value in row.items():
                values[name].update([value] if isinstance(value, str) else [])
        self._names = _by_folded(values)
        self._values = {name: _by_folded(texts) for name, texts in values.items()}

    def apply(self, batch: Batch) -> Batch:
        concepts = objects(map(self._row, batch.observations.concepts))
        return replace(batch, observations=replace(batch.observations, concepts=concepts))

    def _row(self, row: dict[str, Value]) -> dict[str, Value]:
        spelled = {}
        for written, value in row.items():
            name = self._names.get(written.casefold(), written)
            if isinstance(value, str) and name in self._values:
                value = self._values[name].get(value.casefold(), value)
            spelled[name] = value
        return spelled


def _by_folded(texts: Iterable[str]) -> dict[str, str]:
    """Texts that the reference tells apart by case alone stay as they are written."""
    spellings = defaultdict(list)
    for text in texts:
        spellings[text.casefold()].append(text)
    return {folded: found[0] for folded, found in spellings.items() if len(found) == 1}
