"""Sums over many places, of which a partition has something for only a few."""

from typing import Any

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel


class Scattered:
    """A table, (columns, size), to which values[:, i] is added at places[i]. Adding another one changes this one."""

    def __init__(self, size: int, places: Ints | None, values: Floats) -> None:
        """With no `places`, the values are the table."""
        self._size, self._places, self._values = size, places, values

    @property
    def table(self) -> Floats:
        if self._places is not None:
            table = np.zeros((len(self._values), self._size))
            self._add_to(table)
            self._places, self._values = None, table
        return self._values

    def __add__(self, other: "Scattered") -> "Scattered":
        other._add_to(self.table)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Only sums leave a worker."""
        return Scattered, (self._size, None, self.table)

    def _add_to(self, table: Floats) -> None:
        if self._places is None:
            table += self._values
        else:
            _add_at(self._places.astype(np.uint32, copy=False), np.ascontiguousarray(self._values, float), table)


@kernel
def _add_at(places: Ints, values: Floats, table: Floats) -> None:
    for j in range(len(values)):
        column, sums = values[j], table[j]
        for i in range(len(places)):
            sums[places[i]] += column[i]
