"""The features of time: a dummy for each piece, and for each smooth baseline its log and that log's derivatives.

Under smooth baselines the generators at different times do not commute. Each cell is crossed by two steps of constant
rates, which make the commutator-free Magnus method of order four. With D1 and D2 a baseline's integrals over the
cell's halves, the first step takes 7/6 D1 - 1/6 D2 and the second the rest. That share is bent at third order, so as
to stay within (0, 1) however steep the baseline is. A timed jump has a step of its own, with the rate at its time.
"""

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.baselines.base import Curve
from sojourn.jump.exact.blocks import Block
from sojourn.jump.exact.cutting import Steps
from sojourn.jump.exact.layout import INSTANT


class Clock:
    """A table with a column for each cell of time."""

    def __init__(self, dummies: Floats, smooth: list[tuple[Ints, Curve, Curve]], half: Floats) -> None:
        self._dummies, self._smooth, self._half = dummies, smooth, half

    @classmethod
    def of(cls, block: Block, steps: Steps, breaks: Floats) -> tuple["Clock", Steps]:
        """The clock, and the steps with its cells. Under smooth baselines each distinct step has a cell of its own."""
        if not block.smooth:
            return cls(block.dummies(np.append(breaks, np.inf)), [], np.empty(0)), steps
        spans, span_of = np.unique(steps.begin + 1j * steps.duration, return_inverse=True)
        is_instant = spans.imag == 0
        begin, half, instants = spans.real[~is_instant], spans.imag[~is_instant], spans.real[is_instant]
        place = np.where(is_instant, np.cumsum(is_instant), np.cumsum(~is_instant)) - 1
        cells = place[span_of] + len(begin) * np.where(is_instant[span_of], INSTANT, steps.cell)
        dummies = block.dummies(np.concatenate([begin + half, begin + half, instants]))
        starts = np.concatenate([begin, begin + half])
        smooth = [
            (indices, baseline.integral(starts, starts + np.tile(half, 2)), baseline.log_rate(instants))
            for baseline, indices in block.smooth
        ]
        return cls(dummies, smooth, half), steps._replace(cell=cells.astype(steps.cell.dtype))

    def table(self, parameters: Floats) -> Floats:
        """(features, cells)."""
        if not self._smooth:
            return self._dummies
        n_spans, n_cells = len(self._half), self._dummies.shape[1]
        sizes = [len(self._dummies), *(indices.size + len(indices) for indices, _, _ in self._smooth)]
        table = np.empty((sum(sizes), n_cells))
        table[: sizes[0]], *families = self._dummies, *np.split(table, np.cumsum(sizes)[:-1])[1:]
        for (indices, integral, log_rate), rows in zip(self._smooth, families, strict=True):
            rows = rows.reshape(len(indices), -1, n_cells)
            rows[:, 0, 2 * n_spans :], rows[:, 1:, 2 * n_spans :] = log_rate(parameters[indices])
            _split(*integral(parameters[indices]), self._half, rows[..., :n_spans], rows[..., n_spans : 2 * n_spans])
        return table


def _split(halves: Floats, derivatives: Floats, duration: Floats, first: Floats, second: Floats) -> None:
    """Write each step's log rate, followed by that log's derivatives."""
    count = len(duration)
    early, late = halves[:, :count] + 1e-200, halves[:, count:] + 1e-200
    by_early, by_late = derivatives[..., :count], derivatives[..., count:]
    # With f = early / whole, the first step's share is f + 2/3 f (1 - f) (2 f - 1): its slope is 4/3 at f = 1/2.
    for out, own, other, by_own, by_other in (
        (first, early, late, by_early, by_late),
        (second, late, early, by_late, by_early),
    ):
        whole = own + other
        share = own / whole
        factor = 1 / 3 + share * (2 - 4 / 3 * share)
        np.log(own * factor / duration, out=out[:, 0])
        bend = (2 - 8 / 3 * share) / (factor * whole)
        out[:, 1:] = (1 / own + bend * (1 - share))[:, None] * by_own - (bend * share)[:, None] * by_other
