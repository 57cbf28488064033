"""Compiled sums between rows and slots of time. `first`, `last` and `starts` are as in `grids.py`."""

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.lanes import WIDTH, lane_of, load, store, sums_from

_STRETCH = 1_024  # rows whose running sums stay in the first cache


def accumulated(starts: Ints, values: Floats, out: Floats | None = None) -> Floats:
    """Running sums of values, (columns, slots), that begin again in each stratum."""
    out = np.empty(values.shape) if out is None else out
    _accumulate(starts, values, out)
    return out


@kernel
def _accumulate(starts: Ints, values: Floats, out: Floats) -> None:
    for j in range(len(values)):
        column, sums = values[j], out[j]
        for stratum in range(len(starts) - 1):
            running = 0.0
            for u in range(np.uint64(starts[stratum]), np.uint64(starts[stratum + 1])):
                running += column[u]
                sums[u] = running


@kernel
def add_by_group(values: Floats, rows: Ints, factors: Floats, groups: Ints, out: Floats) -> None:
    """out[:, groups[i]] += values[:, rows[i]] * factors[i]."""
    for j in range(len(values)):
        column, sums = values[j], out[j]
        for i in range(len(rows)):
            sums[np.uint64(groups[i])] += column[np.uint64(rows[i])] * factors[i]


@kernel
def gather_nested(values: Floats, risk: Floats, first_rows: Ints, starts: Ints, out: Floats) -> None:
    """With no late entry, slot u holds its stratum's rows from first_rows[u] on. An empty slot at -1 is passed over."""
    sums = np.empty(_STRETCH + 1)
    for j in range(len(values)):
        for stratum in range(len(starts) - 1):
            empty, slot, running = starts[stratum], starts[stratum + 1] - 1, 0.0
            end = first_rows[slot + 1]
            while slot > empty:
                begin = max(first_rows[empty + 1], end - _STRETCH)
                rows, sums[np.uint64(end - begin)] = (end - begin) // WIDTH, running
                for i in range(end - 1, begin + rows * WIDTH - 1, -1):
                    running += values[j, np.uint64(i)] * risk[np.uint64(i)]
                    sums[np.uint64(i - begin)] = running
                if rows:
                    column, factors = values[j, begin:end], risk[begin:end]
                    for row in range(rows - 1, -1, -1):
                        own = sums_from(load(column, row) * load(factors, row))
                        store(sums, row, own + running)
                        running += lane_of(own, 0)
                while slot > empty and first_rows[np.uint64(slot)] >= begin:
                    out[j, np.uint64(slot)] = sums[np.uint64(first_rows[np.uint64(slot)] - begin)]
                    slot -= 1
                end = begin
            if empty >= 0:
                out[j, empty] = 0.0


@kernel
def gather_late(
    values: Floats, risk: Floats, first: Ints, last: Ints, late: Ints, occupied: Bools, out: Floats
) -> float:
    growth = 1.0
    for j in range(len(values)):
        column, sums = values[j], out[j]
        for u in range(len(sums)):
            sums[u] = 0.0
        running, slot = 0.0, last[0] if len(last) else np.uint32(0)
        for row in range(len(risk)):  # `last` is sorted, so each slot's sum builds up in a register
            running = running * (last[row] == slot) + column[row] * risk[row]
            slot = last[row]
            sums[slot] = running
        peak = 0.0
        for row in late:
            sums[first[row]] -= column[row] * risk[row]
            peak = max(peak, abs(column[row] * risk[row]))
        running, least = 0.0, np.inf
        for u in range(len(sums) - 1, -1, -1):
            running = running + sums[u] if occupied[u] else 0.0
            sums[u] = running
        if len(late) and len(values) == 1:
            for u in range(len(sums)):
                if occupied[u]:
                    peak, least = max(peak, sums[u]), min(least, sums[u])
            growth = peak / least if least > 0 else np.inf
    return growth


@kernel
def spread_sums(sums: Floats, risk: Floats, first: Ints, last: Ints, late: Ints, out: Floats) -> float:
    largest = 0.0
    for j in range(len(sums)):
        column, target = sums[j], out[j]
        for row in range(len(risk)):
            target[row] = risk[row] * column[last[row]]
        for row in late:
            largest = max(largest, abs(risk[row] * column[first[row]]))
            target[row] = risk[row] * (column[last[row]] - column[first[row]])
    return largest


@kernel
def gather_pieces(
    values: Floats, risk: Floats, first: Ints, last: Ints, start: Floats, stop: Floats, ends: Floats, out: Floats
) -> None:
    for j in range(len(values)):
        column, sums = values[j], out[j]
        for row in range(len(risk)):
            mass, since = column[row] * risk[row], start[row]
            for u in range(first[row] + 1, last[row]):
                sums[u] += mass * (ends[u] - since)
                since = ends[u]
            sums[last[row]] += mass * (stop[row] - since)


@kernel
def spread_pieces(
    values: Floats, risk: Floats, first: Ints, last: Ints, start: Floats, stop: Floats, ends: Floats, out: Floats
) -> None:
    for j in range(len(values)):
        rates, target = values[j], out[j]
        for row in range(len(risk)):
            total, since = 0.0, start[row]
            for u in range(first[row] + 1, last[row]):
                total += rates[u] * (ends[u] - since)
                since = ends[u]
            target[row] = risk[row] * (total + rates[last[row]] * (stop[row] - since))
