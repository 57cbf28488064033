"""Each row's share of the total risk in each slot: share[r, u] = exp(log_risk[r]) / the sum over the rows at risk."""

import numpy as np

from sojourn.arrays import Floats, Ints, ones
from sojourn.engine.kernel import kernel
from sojourn.engine.lanes import WIDTH, any_above, exp, lane_of, load, log, maximum, repeat, store
from sojourn.hazards.slots.grids import Grid

MOST_GROWTH = 1e7  # of rounding error, through cancellation in running sums


class Shares:
    """By running sums, which are fast. `is_accurate` turns false once they have lost too many digits."""

    def __init__(self, grid: Grid, log_risk: Floats, needed: Ints) -> None:
        """`needed` lists the slots that have events."""
        self.grid = grid
        risk, self.inverse, logs = np.empty(len(log_risk) + WIDTH), np.empty(len(grid)), np.empty(len(needed) + WIDTH)
        self.risk, self.log_totals = risk[: len(log_risk)], logs[: len(needed)]
        self.top = _relative_risks(log_risk, risk)
        totals, growth = grid.gather(ones(len(log_risk)), self.risk)
        self.totals = totals[0]
        self.is_accurate = _invert(self.totals, needed, self.top, self.inverse, logs) and growth < MOST_GROWTH

    def of(self, rows: Ints, slots: Ints) -> Floats:
        return self.risk.take(rows) * self.inverse.take(slots)

    def means(self, values: Floats) -> Floats:
        """sum_r share[r, u] * values[:, r]."""
        sums, _ = self.grid.gather(values, self.risk)
        sums *= self.inverse
        return sums

    def allot(self, values: Floats) -> Floats:
        """sum_u share[r, u] * values[:, u]."""
        sums, subtracted = self.grid.spread(values * self.inverse, self.risk, is_spare=True)
        self.is_accurate &= subtracted < MOST_GROWTH
        return sums


class CarefulShares:
    """The same for risks of any spread, with no subtraction, at several times the cost.

    Each row's slots are a few nodes of a binary tree, and a slot's risk set is the rows of the nodes above it.
    """

    def __init__(self, grid: Grid, log_risk: Floats, needed: Ints) -> None:
        from scipy.sparse import csr_array

        size = len(grid)
        rows, nodes = _covering_nodes(grid.first.astype(int) + 1 + size, grid.last.astype(int) + 1 + size)
        tops = np.full(2 * size, -1e300)
        np.maximum.at(tops, nodes, log_risk[rows])
        self._down = csr_array((np.exp(log_risk[rows] - tops[nodes]), (nodes, rows)), (2 * size, len(log_risk)))
        above = (np.arange(size) + size)[:, None] >> np.arange(size.bit_length() + 1)  # node 0 holds no row
        slot_tops = tops[above].max(axis=1)
        factors = np.exp(tops[above] - slot_tops[:, None])
        totals = np.maximum((factors * self._down.sum(axis=1)[above]).sum(axis=1), 1.0)
        pointers = np.arange(size + 1) * above.shape[1]
        self._up = csr_array(((factors / totals[:, None]).ravel(), above.ravel(), pointers), (size, 2 * size))
        self._log_risk, self._log_totals = log_risk, slot_tops + np.log(totals)
        self.log_totals = self._log_totals[needed]

    def of(self, rows: Ints, slots: Ints) -> Floats:
        return np.exp(self._log_risk[rows] - self._log_totals[slots])

    def means(self, values: Floats) -> Floats:
        return np.ascontiguousarray((self._up @ (self._down @ values.T)).T)

    def allot(self, values: Floats) -> Floats:
        return np.ascontiguousarray((self._down.T @ (self._up.T @ values.T)).T)


def _covering_nodes(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """The fewest nodes that cover the leaves from low up to high, as (row, node) pairs. Node n has 2n and 2n + 1."""
    rows = np.arange(len(low))
    found = [(rows[:0], rows[:0])]
    while len(rows := rows[(is_open := low < high)]):
        low, high = low[is_open], high[is_open]
        found += [(rows[low % 2 == 1], low[low % 2 == 1]), (rows[high % 2 == 1], high[high % 2 == 1] - 1)]
        low, high = (low + 1) // 2, high // 2
    return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])


@kernel
def _relative_risks(log_risk: Floats, risk: Floats) -> float:
    """Fill `risk`, which is WIDTH longer, with exp(log_risk - top), and return top: the largest log risk."""
    rows, tops = len(log_risk) // WIDTH, repeat(-1e300)
    for i in range(WIDTH):  # the last lanes are filled up
        risk[rows * WIDTH + i] = log_risk[rows * WIDTH + i] if rows * WIDTH + i < len(log_risk) else -1e300
    for row in range(rows + 1):
        tops = maximum(tops, load(log_risk if row < rows else risk, row))
    top = -1e300
    for lane in range(WIDTH):
        top = max(top, lane_of(tops, lane))
    for row in range(rows + 1):
        store(risk, row, exp(load(log_risk if row < rows else risk, row) - top))
    return top


@kernel
def _invert(totals: Floats, needed: Ints, top: float, inverse: Floats, logs: Floats) -> bool:
    """Fill in 1 / totals, and log(totals) + top of the `needed` ones. Say if those are numbers far from underflow."""
    is_sound = True
    for u in range(len(totals)):
        inverse[u] = 1 / max(totals[u], 1e-300)
    for i in range(len(needed)):
        logs[i] = totals[np.uint64(needed[i])]
    for i in range(len(needed), len(logs)):
        logs[i] = 1.0
    for row in range(len(logs) // WIDTH):
        is_sound &= not any_above(1e-200, load(logs, row))
        store(logs, row, log(maximum(load(logs, row), 1e-300)) + top)
    return is_sound
