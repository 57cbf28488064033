"""Rows whose features move, over the slots in which they are at risk: the sweeps, on all threads."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.lanes import WIDTH
from sojourn.engine.threads import each, slices, total
from sojourn.hazards.moving import sweeps
from sojourn.hazards.moving.dosage import Dosage
from sojourn.hazards.moving.sweeps import Course, Effects
from sojourn.hazards.moving.tree import Tree

Found = TypeVar("Found")

_ROWS_A_CUT = 5_000
_PIECES_A_TASK = 20_000
_PIECES_A_NODE = 10  # a task adds up a tree of its own, which must be little beside its work
_CELLS_A_TASK = 4_000_000


class Timeline:
    def __init__(self, dosage: Dosage, subject: Ints, first: Ints, last: Ints, times: Floats) -> None:
        """Row r is at risk in the slots first[r] < u <= last[r], which end at `times`."""
        self.dosage, self.tree, self.length = dosage, Tree(times), len(subject)
        subject, first, last = (np.array(own, np.int64) for own in (subject, first, last))
        cuts = each(
            lambda some: sweeps.cut(dosage, subject[some], first[some], last[some], times),
            slices(self.length, _ROWS_A_CUT),
        )
        counts, ends, moving = zip(*cuts, strict=True)
        starts = np.r_[0, np.cumsum(np.concatenate(counts))]
        self.last, self.pieces, self.pairs = last, int(starts[-1]), int((last - first).sum())
        self.distinct = sum(moving)  # as `pairs` of a row and a slot, but a piece in which nothing moves counts once
        self.course = Course(
            dosage, subject, first, starts, np.concatenate(ends), times, self.tree.points, self.tree.reaches
        )
        shares = slices(self.pieces, max(_PIECES_A_TASK, _PIECES_A_NODE * len(self.tree)))
        edges = [*np.searchsorted(starts, [share.start for share in shares]).tolist(), self.length]
        self.tasks = [slice(*pair) for pair in pairwise(edges)]
        self.columns_at_once = max(4, _CELLS_A_TASK // max(len(self.tree) * WIDTH, self.length // 4))

    def effects(self, base: Floats, coef: Floats, references: Floats) -> Effects:
        """Risks of exp(base + features @ coef), in each slot's unit of exp(its reference)."""
        return Effects(base, self.dosage.placed(coef), self.tree.levels(references))

    def gather(self, effects: Effects, fixed: Floats | None = None, moving: Ints | None = None) -> Floats:
        """(columns, slots): the total risk, and its products with `fixed`, (columns, rows), and some features."""
        columns = np.empty((0, self.length)) if fixed is None else fixed
        wanted = np.empty(0, int) if moving is None else self._places(moving, 1 + len(columns), 0)
        width = 1 + len(columns) + (0 if moving is None else len(moving))

        def work(rows: slice) -> Floats:
            out = np.zeros((len(self.tree), width, WIDTH))
            sweeps.gather(self.course, effects, rows.start, np.array(columns[:, rows].T, order="C"), wanted, out)
            return out

        return self.tree.down(total(work, self.tasks), effects.levels)

    def spread(self, effects: Effects, values: Floats) -> tuple[Floats, Floats]:
        """Each row's sum of risk * `values`, (columns, slots); and the total of the first with each feature."""
        weights, out = self.tree.up(values, effects.levels), np.empty((self.length, len(values)))

        def work(rows: slice) -> Floats:
            totals = np.zeros(len(self.dosage.columns))
            sweeps.spread(self.course, effects, rows.start, weights, totals, out[rows])
            return totals

        totals = total(work, self.tasks)
        return np.ascontiguousarray(out.T), totals[self.dosage.columns >= 0]

    def products(
        self,
        effects: Effects,
        values: Floats,
        moving: Ints,
        pairs: Literal["none", "squares", "all"],
        use: Callable[[slice, Floats, Floats], Found],
    ) -> Iterator[Found]:
        """For a few rows at a time, yield use(the rows, their sums of risk * `values` * each of some features, and the
        total of the same with `pairs` of those features). `values` are by slot."""
        weights, wanted = self.tree.up(values[None], effects.levels), self._places(moving, 0, -1)

        def work(rows: slice) -> Found:
            sums = np.zeros((rows.stop - rows.start, len(moving)))
            gram = np.zeros(({"none": 0, "squares": 1, "all": len(moving)}[pairs], len(moving)))
            sweeps.products(self.course, effects, rows.start, weights, wanted, gram, sums)
            return use(rows, sums, gram + gram.T - np.diag(np.diag(gram)) if pairs == "all" else gram)

        size = _CELLS_A_TASK // max(len(moving), 1)
        tasks = [(task.start, some) for task in self.tasks for some in slices(task.stop - task.start, size)]
        return each(work, [slice(start + some.start, start + some.stop) for start, some in tasks])

    def _places(self, moving: Ints, first: int, filler: int) -> Ints:
        numbers = np.full(self.dosage.width, filler)
        numbers[moving] = first + np.arange(len(moving))
        return np.asarray(self.dosage.placed(numbers, filler))
