"""The numbers that inference needs of the records, with nothing left of the table."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.graph import Graph


class Cohort(NamedTuple):
    starts: Ints  # (subjects + 1,)
    time: Floats  # (rows,)
    codes: Ints  # (components, rows)
    entered: Bools  # (components, rows) whether the row times an entry to the state that it shows
    features: Floats  # (rows, features)
    weights: Floats  # (subjects,)

    @property
    def n_subjects(self) -> int:
        return len(self.starts) - 1

    @property
    def span(self) -> tuple[float, float]:
        return float(self.time[self.starts[:-1]].min()), float(self.time[self.starts[1:] - 1].max())

    def known(self, graph: Graph) -> list[int]:
        """The components whose whole path the rows give."""
        return [i for i, node in enumerate(graph.nodes) if node.fully_timed and self.codes[i].all()]

    def subset(self, subjects: Ints) -> "Cohort":
        return self.from_rows(self.starts[subjects], subjects)

    def from_rows(self, firsts: Ints, subjects: Ints | slice = slice(None)) -> "Cohort":
        """The subjects' records from these rows on."""
        lengths = self.starts[1:][subjects] - firsts
        starts = np.append(0, np.cumsum(lengths))
        rows = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
        return self._rows(starts, rows, subjects)

    def runs(self, rows: int) -> list[slice]:
        """Runs of subjects with about this many rows each."""
        marks = np.linspace(0, len(self.time), -(-len(self.time) // rows) + 1)
        return [slice(*bounds) for bounds in pairwise(np.unique(np.searchsorted(self.starts, marks)).tolist())]

    def run(self, subjects: slice) -> "Cohort":
        starts = self.starts[subjects.start : subjects.stop + 1]
        return self._rows(starts - starts[0], slice(starts[0], starts[-1]), subjects)

    def _rows(self, starts: Ints, rows: Ints | slice, subjects: Ints | slice) -> "Cohort":
        codes: Any
        entered: Any
        codes, entered = (
            each[:, rows] if isinstance(rows, slice) else each.take(rows, axis=1) for each in (self.codes, self.entered)
        )
        return Cohort(starts, self.time[rows], codes, entered, self.features[rows], self.weights[subjects])
