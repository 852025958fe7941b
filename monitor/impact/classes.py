"""Labels as users write them, matched to the model's outputs."""

from collections.abc import Iterable, Sequence

import numpy as np

from connectors.errors import InputError
from connectors.record import as_number

UNKNOWN = -1


class Classes:
    """A label is a class's name in any letter case, its number, or a yes/no for two classes.

    >>> Classes(["Car", "Truck"]).numbers(["Truck", "car", "1.0", "no", "-1", "bus", None])
    array([ 1,  0,  1,  0,  0, -1, -1])
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_name = {name.casefold(): i for i, name in enumerate(names)}
        self._by_name |= {name: i for i, name in enumerate(names)}
        values = np.array([as_number(name) for name in names])
        # Classes that are named by numbers are found by those numbers, not by their places.
        places = np.arange(len(names)) if np.isnan(values).all() else values
        self._by_value = {value: i for i, value in enumerate(places.tolist())}
        if places.tolist() == [0, 1]:
            self._by_value[-1] = 0

    def number(self, label: str | None) -> int:
        if label is None:
            return UNKNOWN
        named = self._by_name.get(label, self._by_name.get(label.casefold()))
        return self._by_value.get(as_number(label), UNKNOWN) if named is None else named

    def numbers(self, labels: Iterable[str | None]) -> np.ndarray:
        return np.fromiter(map(self.number, labels), dtype=int)

    def named(self, labels: Sequence[str]) -> set[str]:
        """Return the names of these classes, as the model has them."""
        for label in labels:
            if self.number(label) == UNKNOWN:
                some = ", ".join(self.names[:10])
                raise InputError(f"--watch-classes: {label!r} is not one of the classes ({some})")
        return {self.names[number] for number in self.numbers(labels)}
