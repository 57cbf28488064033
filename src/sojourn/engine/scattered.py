"""Sums over many places, of which a partition has something for only a few."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.partitions import Partitions
from sojourn.engine.threads import slices

Part = TypeVar("Part")

_BYTES_A_CELL = 24  # the total, and two more that are on their way from workers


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


def summed_by_place(
    parts: Partitions[Part], work: Callable[[Part], tuple[Ints, Floats]], shape: tuple[int, int], room: float
) -> Iterator[Floats]:
    """The table of this `shape` to which `work` gives places and values: as many of its places at once as fit."""
    for block in slices(shape[1], int(min(shape[1], max(1, room / _BYTES_A_CELL / max(shape[0], 1))))):
        yield parts.total(partial(_within, block, work)).table


def _within(block: slice, work: Callable[[Part], tuple[Ints, Floats]], part: Part) -> Scattered:
    places, values = work(part)
    is_in = (block.start <= places) & (places < block.stop)
    return Scattered(block.stop - block.start, places[is_in] - block.start, values[:, is_in])


@kernel
def _add_at(places: Ints, values: Floats, table: Floats) -> None:
    for j in range(len(values)):
        column, sums = values[j], table[j]
        for i in range(len(places)):
            sums[places[i]] += column[i]
