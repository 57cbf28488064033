"""Coefficients that change over time or over repeated events, and the rows that each of their bins sees."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.baselines.piecewise import MAX_PIECES, check_cuts, choose_cuts
from sojourn.errors import DataError, ModelError
from sojourn.hazards.slots.grids import Stays
from sojourn.records.features import Features, Rows, count_of, listed_rows
from sojourn.records.spells import Spells, in_gap_time
from sojourn.records.times import Merges
from sojourn.results.result import Row
from sojourn.settings import Choice

_EVENTS_A_PIECE = 20
_EVENTS_A_RANK = 10


class OverTime(Choice, frozen=True):
    """A coefficient for each piece (start, end] of time.

    Give the `cuts`, or a number of `pieces` that share the events equally; with neither, there is a piece for every
    20 events, up to 20 pieces. Every term varies unless `terms` lists some.
    """

    cuts: Sequence[float] | None = None
    pieces: int | None = None
    terms: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_cuts("OverTime", self.cuts, self.pieces)

    def bins(self, times: Floats, outcomes: int) -> "Bins":
        """For events at these times."""
        pieces = self.pieces or int(np.clip(len(times) // (_EVENTS_A_PIECE * outcomes), 1, 20))
        bins = Bins(choose_cuts(self.cuts, pieces, times).tolist())
        for empty in np.flatnonzero(np.bincount(np.searchsorted(bins.cuts, times), minlength=len(bins)) == 0):
            start, end = bins.label(int(empty)).values()
            raise DataError(
                f"OverTime: the piece ({start:g}, {'end' if end is None else format(end, 'g')}] has no events; they "
                f"fall between {times.min():g} and {times.max():g}. Remove a cut, or give pieces instead of cuts."
            )
        return bins


class OverEvents(Choice, frozen=True):
    """A coefficient and a baseline for a subject's first event, its second, and so on up to `ranks`.

    Later events are pooled with the last rank, which by default is the last with 10 events. With `clock = "gap"`, time
    begins again at each event. Every term varies unless `terms` lists some.
    """

    ranks: int | None = None
    terms: Sequence[str] | None = None
    clock: Literal["total", "gap"] = "total"

    def __post_init__(self) -> None:
        if self.ranks is not None and not (isinstance(self.ranks, int | np.integer) and 1 <= self.ranks <= MAX_PIECES):
            raise ModelError(f"OverEvents has ranks = {self.ranks!r}. Give a whole number from 1 to {MAX_PIECES}.")

    def bins(self, earlier: Ints) -> "Bins":
        """For events that follow these numbers of the subject's earlier ones."""
        enough = np.flatnonzero(np.bincount(earlier) >= _EVENTS_A_RANK)
        ranks = self.ranks or min(int(enough.max(initial=0)) + 1, MAX_PIECES)
        for empty in np.flatnonzero(np.bincount(np.minimum(earlier, ranks - 1), minlength=ranks) == 0):
            raise DataError(f"OverEvents: rank {empty + 1} has no events. Set ranks to {max(empty, 1)} or fewer.")
        return Bins([], ranks, self.clock == "gap")


class Cell(NamedTuple):
    """The rows at risk for one outcome in one bin, with their times cut to it."""

    outcome: int
    bin: int
    rows: Rows
    stays: Stays


class Block(NamedTuple):
    """A cell's rows, as some of those that share a baseline."""

    bin: int
    rows: Rows  # of the features
    within: slice  # its place among those that share

    def columns(self, features: Features, terms: Ints, length: int) -> Floats:
        """(terms, all `length` rows): the covariates are 0 in the rows of other bins."""
        columns, (start, stop) = features.block(terms, self.rows), (self.within.start, self.within.stop)
        return columns if stop - start == length else np.pad(columns, ((0, 0), (start, length - stop)))


class Bins:
    """Pieces of time between `cuts`, or else `ranks` of events."""

    def __init__(self, cuts: Sequence[float] = (), ranks: int = 0, gap_time: bool = False) -> None:
        self.cuts, self.ranks, self.gap_time = list(cuts), ranks, gap_time
        self.merges: dict[int, Merges] = {}  # of each outcome's gap times, where the rows are in partitions

    def __len__(self) -> int:
        return self.ranks or len(self.cuts) + 1

    def limits(self, index: int) -> tuple[float, float]:
        edges = [-np.inf, *self.cuts, np.inf]
        return (-np.inf, np.inf) if self.ranks else (edges[index], edges[index + 1])

    def label(self, index: int) -> Row:
        if self.ranks:
            return {"rank": int(index) + 1}
        return {"start": [0.0, *self.cuts][index], "end": [*self.cuts, None][index]}

    def cells(self, spells: Spells, outcome: int, kept: Bools | None = None) -> Iterator[Cell]:
        """One outcome's cells, among the `kept` rows."""
        at_risk = spells.at_risk[outcome] if kept is None else spells.at_risk[outcome] & kept
        order = None
        if self.gap_time:
            spells, order = in_gap_time(spells, outcome, self.merges.get(outcome))
            at_risk = at_risk[order]
        for index in range(len(self)):
            low, high = self.limits(index)
            chosen = at_risk & (spells.stop > low) & (spells.entry < high) if self.cuts else at_risk
            if self.ranks:
                chosen = chosen & (np.minimum(spells.earlier[outcome], self.ranks - 1) == index)
            rows = _compact(chosen)
            entry, stop, event = spells.entry[rows], spells.stop[rows], spells.events[outcome][rows]
            if self.cuts:
                entry, stop, event = np.maximum(entry, low), np.minimum(stop, high), event & (stop <= high)
            stays = Stays(entry, stop, event, spells.stratum[rows], spells.weight[rows], spells.offset[rows])
            yield Cell(outcome, index, rows if order is None else order[rows], stays)

    def grouped(
        self, spells: Spells, outcome: int, groups: list[list[int]], kept: Bools | None = None
    ) -> Iterator[tuple[list[Block], Stays]]:
        """The cells of each run of bins, joined."""
        remaining = self.cells(spells, outcome, kept)
        for group in groups:
            cells = list(islice(remaining, len(group)))
            ends = np.cumsum([0] + [count_of(cell.rows) for cell in cells]).tolist()
            blocks = [Block(cell.bin, cell.rows, slice(*ends[i : i + 2])) for i, cell in enumerate(cells)]
            yield blocks, Stays._make(map(joined, zip(*(cell.stays for cell in cells), strict=True)))


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def rows_of(blocks: list[Block]) -> Ints:
    return joined([listed_rows(block.rows) for block in blocks])


def _compact(chosen: Bools) -> slice | Ints:
    count, first = int(np.count_nonzero(chosen)), int(chosen.argmax())
    return slice(first, first + count) if chosen[first : first + count].all() else np.flatnonzero(chosen)


def event_times(spells: Spells, bins: Bins) -> Floats:
    """When the events of all outcomes happen, on the bins' clock."""
    clocks = (
        in_gap_time(spells, k, bins.merges.get(k))[0] if bins.gap_time else spells for k in range(len(spells.events))
    )
    return np.concatenate([each.stop[each.events[k]] for k, each in enumerate(clocks)])
