"""Slots of time in which a baseline is free, and the rows that are at risk in them.

Cox has a slot for each event time, Aalen one for each distinct time, and the sieve one for each piece. Each stratum's
slots follow an empty one, where its time begins.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints, ones
from sojourn.engine.kernel import kernel
from sojourn.hazards.slots.running import (
    accumulated,
    gather_late,
    gather_nested,
    gather_pieces,
    spread_pieces,
    spread_sums,
)


class Stays(NamedTuple):
    """Rows at risk for one outcome. An entry of -inf means from the start, time 0 included."""

    entry: Floats
    stop: Floats
    event: Bools
    stratum: Ints
    weight: Floats
    offset: Floats

    @property
    def start(self) -> Floats:
        return np.where(np.isfinite(self.entry), self.entry, 0.0)


class Axis:
    """Stratum s has the slots from starts[s] to starts[s + 1]."""

    starts: Ints
    times: Floats  # where each slot ends

    def __init__(self, strata: Ints, times: Floats, n_strata: int) -> None:
        """Slots that end at these times, which are sorted by stratum and time, and may repeat."""
        self.starts, ends = np.empty(n_strata + 1, np.int64), np.empty(len(times) + n_strata)
        _list_slots(np.asarray(strata, np.int32), np.asarray(times, float), self.starts, ends)
        self.times = ends if self.starts[-1] == len(ends) else ends[: self.starts[-1]].copy()

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def spans(self) -> Floats:
        """What turns a slot's gathered sum into an integral over time."""
        spans = np.zeros(len(self))
        np.subtract(self.times[1:], self.times[:-1], out=spans[1:], where=np.isfinite(self.times[:-1]))
        spans[self.starts[:-1]] = 0
        return spans


class Grid(Axis, ABC):
    """Row r is at risk in the slots first[r] < u <= last[r]."""

    first: Ints
    last: Ints

    @abstractmethod
    def gather(self, values: Floats, risk: Floats) -> tuple[Floats, float]:
        """Sum risk * values, (columns, rows), over each slot's rows. Also the factor by which rounding errors grew."""

    @abstractmethod
    def spread(self, values: Floats, risk: Floats, is_spare: bool = False) -> tuple[Floats, float]:
        """risk * the sum of values, (columns, slots), over each row's slots. Also the largest number subtracted.

        Values that are spare may be overwritten.
        """


class RiskSets(Grid):
    """Slots in which a row is either at risk or not. The rows are sorted by stratum and stop."""

    def __init__(self, stays: Stays, n_strata: int, every_time: bool, also: Floats | tuple[()] = ()) -> None:
        """Slots end at the event times or, with `every_time`, at all entries and stops and `also` at these times."""
        strata, times = slot_ends(stays, n_strata, every_time, also)
        super().__init__(strata, times, n_strata)
        self.last = locate(self.starts, self.times, stays.stratum, stays.stop)
        self.first, self._late = self.starts[:-1].astype(np.uint32)[stays.stratum], self.starts[:0]
        if len(later := (stays.entry >= times.min(initial=np.inf)).nonzero()[0]):
            self.first[later] = locate(self.starts, self.times, stays.stratum[later], stays.entry[later])
            self._late = later[self.times[self.first[later]] > -np.inf]
        self.is_nested = not len(self._late)
        if self.is_nested:
            self.first_rows = np.bincount(self.last + 1, minlength=len(self) + 1).cumsum()
            return
        # Where everyone has left, a running sum must be exactly 0, and not what rounding leaves of it.
        self._occupied = np.ones(len(self), bool)
        self._occupied[self.starts[:-1]] = False
        if every_time:
            self._occupied &= self.gather(ones(len(self.last)), ones(len(self.last))[0])[0][0] > 0.5

    def gather(self, values: Floats, risk: Floats) -> tuple[Floats, float]:
        out, values = np.empty((len(values), len(self))), np.ascontiguousarray(values, float)
        if self.is_nested:
            gather_nested(values, np.ascontiguousarray(risk), self.first_rows, self.starts, out)
            return out, 1.0
        return out, gather_late(values, risk, self.first, self.last, self._late, self._occupied, out)

    def spread(self, values: Floats, risk: Floats, is_spare: bool = False) -> tuple[Floats, float]:
        out = np.empty((len(values), len(risk)))
        sums = accumulated(self.starts, values, values if is_spare else None)
        return out, spread_sums(sums, risk, self.first, self.last, self._late, out)


class Pieces(Grid):
    """Slots between `edges`, in which a row counts for the time that it spends there. The rows come in any order."""

    def __init__(self, stays: Stays, n_strata: int, edges: Floats) -> None:
        self.starts = np.arange(n_strata + 1) * len(edges)
        self.times = np.tile(edges, n_strata)
        self._start, self._stop = np.maximum(stays.entry, edges[0]), stays.stop
        base = stays.stratum * len(edges)
        self.first = (base + np.searchsorted(edges[1:-1], self._start, side="right")).astype(np.uint32)
        self.last = (base + np.searchsorted(edges[1:-1], stays.stop) + 1).astype(np.uint32)
        self.spans = np.ones(len(self))
        self.lengths = np.tile(np.diff(edges, prepend=edges[0]), n_strata)

    def gather(self, values: Floats, risk: Floats) -> tuple[Floats, float]:
        out = np.zeros((len(values), len(self)))
        gather_pieces(values, risk, self.first, self.last, self._start, self._stop, self.times, out)
        return out, 1.0

    def spread(self, values: Floats, risk: Floats, is_spare: bool = False) -> tuple[Floats, float]:
        out = np.empty((len(values), len(risk)))
        spread_pieces(values, risk, self.first, self.last, self._start, self._stop, self.times, out)
        return out, 0.0


def slot_ends(stays: Stays, n_strata: int, every_time: bool, also: Floats | tuple[()] = ()) -> tuple[Ints, Floats]:
    """The strata and times of `RiskSets`, in order."""
    if not every_time:
        events = stays.event.nonzero()[0]
        return stays.stratum[events], stays.stop[events]
    strata = np.concatenate([stays.stratum, stays.stratum, np.arange(n_strata, dtype=np.int32).repeat(len(also))])
    return by_stratum(strata, np.concatenate([stays.start, stays.stop, np.tile(also, n_strata)]), n_strata)


def by_stratum(strata: Ints, times: Floats, n_strata: int) -> tuple[Ints, Floats]:
    """Sort by stratum and time. `times` may be overwritten."""
    if n_strata == 1:
        times.sort()
        return strata, times
    order = np.lexsort((times, strata))
    return strata[order], times[order]


@kernel
def _list_slots(strata: Ints, times: Floats, starts: Ints, ends: Floats) -> None:
    count, i = 0, 0
    for stratum in range(len(starts) - 1):
        starts[stratum], ends[count], count = count, -np.inf, count + 1
        while i < len(times) and strata[i] == stratum:
            ends[count] = times[i]
            count, i = count + (times[i] != ends[count - 1]), i + 1
    starts[-1] = count


@kernel
def locate(starts: Ints, slot_times: Floats, strata: Ints, times: Floats) -> Ints:
    """The last slot of each stratum that ends by each time, or else its empty first slot. Fastest on sorted times."""
    out = np.empty(len(times), np.uint32)
    found = 0
    for i in range(len(times)):
        low, high, time = starts[strata[i]], starts[strata[i] + 1], times[i]
        if low <= found < high - 2 and slot_times[found] <= time < slot_times[found + 2]:
            found += slot_times[found + 1] <= time
        else:
            found, count = low, high - low if time > -np.inf else 1
            while count > 1:
                half = count // 2
                found += half * (slot_times[found + half] <= time)
                count -= half
        out[i] = found
    return out
