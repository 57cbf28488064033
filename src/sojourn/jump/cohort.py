"""The numbers that inference needs of the records, with nothing left of the table."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.graph import Graph


class Cohort(NamedTuple):
    starts: Ints  # (subjects + 1,)
    time: Floats  # (rows,)
    codes: Ints  # (components, rows)
    entered: Bools  # (components, rows) whether the row times an entry to the state that it shows
    features: Floats  # (rows, features)

    @property
    def n_subjects(self) -> int:
        return len(self.starts) - 1

    def known(self, graph: Graph) -> list[int]:
        """The components whose whole path the rows give."""
        return [i for i, node in enumerate(graph.nodes) if node.fully_timed and self.codes[i].all()]

    def subset(self, subjects: Ints) -> "Cohort":
        lengths = np.diff(self.starts)[subjects]
        starts = np.append(0, np.cumsum(lengths))
        return self._rows(starts, np.arange(starts[-1]) + np.repeat(self.starts[subjects] - starts[:-1], lengths))

    def parts(self, rows: int) -> list["Cohort"]:
        """Runs of whole subjects, of about this many rows each."""
        marks = np.linspace(0, len(self.time), -(-len(self.time) // rows) + 1)
        bounds = np.unique(np.searchsorted(self.starts, marks)).tolist()
        runs = (self.starts[first : last + 1] for first, last in pairwise(bounds))
        return [self._rows(starts - starts[0], slice(starts[0], starts[-1])) for starts in runs]

    def _rows(self, starts: Ints, rows: Ints | slice) -> "Cohort":
        return Cohort(starts, self.time[rows], self.codes[:, rows], self.entered[:, rows], self.features[rows])
