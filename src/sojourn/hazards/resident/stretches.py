"""A Cox loss with very many event times, taken a stretch of time at once so that the work stays in the cache.

Without late entry, all that a stretch needs from later rows is one sum for each column.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import each, slices
from sojourn.hazards.resident.losses import CoxFitted, Fitted
from sojourn.hazards.resident.shares import Shares
from sojourn.hazards.slots.grids import RiskSets
from sojourn.hazards.slots.profiles import Risks, Sums
from sojourn.hazards.slots.running import add_by_group, gather_nested
from sojourn.records.features import Dense, Features, Rows

Found = TypeVar("Found")

_LEAST_SLOTS = 50_000
_CELLS_A_STRETCH = 250_000


def suits_stretches(fitted: Fitted, features: Features, rows: Rows) -> bool:
    if not (isinstance(fitted, CoxFitted) and isinstance(fitted.shares, Shares) and isinstance(rows, slice)):
        return False
    grid = fitted.loss.grid
    is_simple = isinstance(grid, RiskSets) and grid.is_nested and len(grid.starts) == 2
    return is_simple and len(grid) > _LEAST_SLOTS and isinstance(features, Dense)


def in_stretches(
    work: Callable[[Risks, Sums, slice], Found],
    fitted: Any,
    features: Features,
    terms: Ints,
    rows: Any,
    ends: Ints,
) -> Iterator[Found]:
    """Yield work(the stretch's own profile, its sums, its share of `ends`). `ends` are slots where one may end."""
    loss, profile, first_rows, risk = fitted.loss, fitted.profile, fitted.loss.grid.first_rows, fitted.shares.risk
    _ = profile.inverse  # cached before threads ask
    shares = slices(len(ends), max(1, len(ends) * max(1_000, _CELLS_A_STRETCH // max(len(terms), 1)) // len(risk)))
    slot_edges = np.r_[0, [ends[share.stop - 1] + 1 for share in shares]]
    own_rows = [slice(*pair) for pair in pairwise(first_rows[slot_edges].tolist())]

    def columns(own: slice) -> Floats:
        return features.block(terms, slice(rows.start + own.start, rows.start + own.stop))

    sums = np.array(list(each(lambda own: np.dot(columns(own), risk[own]), own_rows)))
    later = np.cumsum(np.vstack([sums[1:], np.zeros(len(terms))])[::-1], axis=0)[::-1]

    def run(index: int) -> Found:
        slots, own = slice(int(slot_edges[index]), int(slot_edges[index + 1])), own_rows[index]
        values, means = columns(own), np.empty((len(terms), slots.stop - slots.start))
        starts = np.array([-(slots.start > 0), means.shape[1]])
        gather_nested(values, risk[own], first_rows[slots.start : slots.stop + 1] - own.start, starts, means)
        means += later[index][:, None]
        means *= fitted.shares.inverse[slots]
        within, of_ties = profile.within(slots), None
        if within.ties is not None:
            tied = slice(*np.searchsorted(loss.tied_rows, [own.start, own.stop]))
            of_ties, ties = np.zeros((len(terms), len(within.ties.slots))), loss.tie_of[tied]
            add_by_group(values, loss.tied_rows[tied] - own.start, fitted.tied_shares[tied], ties - ties[:1], of_ties)
        return work(within, Sums(means, of_ties), shares[index])

    return each(run, range(len(shares)))
