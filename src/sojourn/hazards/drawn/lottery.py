"""Random members of risk sets."""

import numpy as np

from sojourn.arrays import Bools, Ints, ones
from sojourn.engine.kernel import kernel
from sojourn.engine.random import streams, uniform
from sojourn.hazards.resident.losses import RowLoss


class Lottery:
    """Draws from the risk sets of a loss's events.

    Rows are in order of their last slot, so those at risk in a slot lie in one range, among rows that enter later.
    """

    def __init__(self, loss: RowLoss) -> None:
        self.loss, grid, slots = loss, loss.grid, loss.event_slots
        earliest_entries = np.minimum.accumulate(grid.first[::-1])[::-1]
        self._ranges = np.searchsorted(grid.last, slots), np.searchsorted(earliest_entries, slots)
        self._sizes = np.rint(grid.gather(ones(loss.length), ones(loss.length)[0])[0][0, slots]).astype(int)

    def draw(self, events: Ints, count: int, source: np.random.Generator, with_own: bool) -> tuple[Ints, Ints]:
        """`count` rows for each of these events, or its whole risk set if that is no larger; and where each's begin.

        They are drawn evenly and with replacement, except that `with_own` puts the event's row first.
        """
        starts = np.r_[0, np.cumsum(np.minimum(self._sizes[events], count))]
        low, high, own = (values[events] for values in (*self._ranges, self.loss.event_rows))
        grid, is_whole = self.loss.grid, self.is_whole(events, count)
        return _draw(grid.first, grid.last, own, low, high, is_whole, with_own, starts, streams(source, 1)), starts

    def is_whole(self, events: Ints, count: int) -> Bools:
        return self._sizes[events] <= count


@kernel
def _draw(
    first: Ints,
    last: Ints,
    own: Ints,
    low: Ints,
    high: Ints,
    is_whole: Bools,
    with_own: bool,
    starts: Ints,
    state: Ints,
) -> Ints:
    out = np.empty(starts[-1], np.int64)
    for event in range(len(own)):
        slot, filled, row = last[own[event]], starts[event], low[event] - 1
        if with_own:
            out[filled] = own[event]
            filled += 1
        while filled < starts[event + 1]:
            row = row + 1 if is_whole[event] else low[event] + int(uniform(state, 0) * (high[event] - low[event]))
            if first[row] < slot and not (with_own and row == own[event]):
                out[filled] = row
                filled += 1
    return out
