"""A Cox loss with very many event times, taken a stretch of time at once so that the work stays in the cache.

Without late entry, all that a stretch needs from later rows is one sum for each column.
"""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import each, slices
from sojourn.hazards.grids import RiskSets, gather_nested
from sojourn.hazards.losses import CoxFitted, Fitted
from sojourn.hazards.shares import Shares
from sojourn.records.features import Dense, Features, Rows

Sums = TypeVar("Sums")

_LEAST_SLOTS = 50_000
_CELLS_A_STRETCH = 250_000


def suits_stretches(fitted: Fitted, features: Features, rows: Rows) -> bool:
    if not (isinstance(fitted, CoxFitted) and isinstance(fitted.shares, Shares) and isinstance(rows, slice)):
        return False
    grid = fitted.loss.grid
    is_simple = isinstance(grid, RiskSets) and grid.is_nested and len(grid.starts) == 2
    return is_simple and len(grid) > _LEAST_SLOTS and isinstance(features, Dense)


def in_stretches(
    work: Callable[[CoxFitted, Floats, slice], Sums],
    fitted: Any,
    features: Features,
    terms: Ints,
    rows: Any,
    ends: Ints,
) -> Iterator[Sums]:
    """Yield work(the stretch's own `fitted`, its columns, its share of `ends`). `ends` are slots where one may end."""
    last, risk, _ = (
        fitted.loss.grid.last,
        fitted.shares.risk,
        (fitted.roots, fitted.inverse),
    )  # cached before threads ask
    shares = slices(len(ends), max(1, len(ends) * max(1_000, _CELLS_A_STRETCH // max(len(terms), 1)) // len(risk)))
    slot_edges = np.r_[0, [ends[share.stop - 1] + 1 for share in shares]].astype(last.dtype)
    own_rows = [slice(*pair) for pair in pairwise(np.searchsorted(last, slot_edges).tolist())]

    def columns(own: slice) -> Floats:
        return features.block(terms, slice(rows.start + own.start, rows.start + own.stop))

    sums = np.array(list(each(lambda own: np.dot(columns(own), risk[own]), own_rows)))
    later = np.cumsum(np.vstack([sums[1:], np.zeros(len(terms))])[::-1], axis=0)[::-1]

    def run(index: int) -> Sums:
        slots = slice(int(slot_edges[index]), int(slot_edges[index + 1]))
        return work(_cut(fitted, own_rows[index], slots, later[index]), columns(own_rows[index]), shares[index])

    return each(run, range(len(shares)))


class _Shares(NamedTuple):
    risk: Floats
    last: Ints
    inverse: Floats
    later: Floats

    def means(self, values: Floats) -> Floats:
        sums = np.empty((len(values), len(self.inverse)))
        sums[:, 0] = 0  # in case this is the empty slot, and no row stops in it
        gather_nested(values, self.risk, self.last, np.array([0, len(self.inverse)]), sums)
        sums += self.later[:, None]
        sums *= self.inverse
        return sums


def _cut(fitted: Any, rows: slice, slots: slice, later: Floats) -> CoxFitted:
    """Enough of `fitted` for `between` and `drift` on some of its slots."""
    own, loss, shares = copy(fitted), copy(fitted.loss), fitted.shares
    own.loss, own.hazard, own.roots, own.inverse = (
        loss,
        fitted.hazard[slots],
        fitted.roots[slots],
        fitted.inverse[slots],
    )
    own.shares = _Shares(shares.risk[rows], loss.grid.last[rows] - np.uint32(slots.start), shares.inverse[slots], later)
    if len(loss.ties):
        first, end = np.searchsorted(loss.ties, np.array([slots.start, slots.stop], loss.ties.dtype))
        tied = slice(loss.tie_starts[first], loss.tie_starts[end])
        own.tie_sums, own.tied_shares = fitted.tie_sums[:, first:end], fitted.tied_shares[tied]
        loss.ties, loss.tie_of = loss.ties[first:end] - slots.start, loss.tie_of[tied] - first
        loss.tied_rows = loss.tied_rows[tied] - rows.start
    return own
