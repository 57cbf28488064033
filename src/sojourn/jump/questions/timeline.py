"""Records with extra rows, called marks, at the times that a question asks about."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import BLANK, Graph


class Expected(NamedTuple):
    """(subjects, marks, ...) at each mark; the sums run from the subject's first mark."""

    states: Floats  # the chance of each outcome
    stays: Floats  # the time spent in each outcome
    jumps: Floats  # the number of each transition
    loglik: Floats  # (subjects,)


Measure = Callable[[Expected], Floats]  # to (subjects, marks, values)


class Query(NamedTuple):
    cohort: Cohort  # the histories, and after them rows that only change covariates
    ends: Floats  # (subjects,) of the histories
    marks: Floats  # (subjects, marks), in order and not before the subject's first row
    looks_back: bool  # whether to use the rows after a mark, and to give stays and jumps
    closed: tuple[int, ...] = ()  # transitions that cannot happen after the history

    def run(self, subjects: slice) -> "Query":
        return self._replace(cohort=self.cohort.run(subjects), ends=self.ends[subjects], marks=self.marks[subjects])


class Timeline(NamedTuple):
    cohort: Cohort  # its last feature is 1 during the history, and 0 after it
    marks: Ints  # (subjects, marks) rows
    is_future: Bools  # (rows,) whether the time up to the row is after the history
    last_states: Ints  # (subjects, components) where the history ends in death, and else -1
    since_death: Floats  # (subjects, marks), negative for the living

    @classmethod
    def of(cls, query: Query, graph: Graph) -> "Timeline":
        """The marks of the dead stand at the time of death."""
        cohort, ends, times = query[:3]
        lengths, last_codes = np.diff(cohort.starts), cohort.codes[:, cohort.starts[1:] - 1]
        is_terminal = np.array(
            [node.flagged(node.terminal)[cells] for node, cells in zip(graph.nodes, last_codes, strict=True)]
        )
        died = np.where(is_terminal.any(axis=0), ends, np.inf)[:, None]
        since_death, times = np.maximum(times - died, -1.0), np.minimum(times, died)

        earlier = np.stack(
            [np.add.reduceat(cohort.time <= np.repeat(each, lengths), cohort.starts[:-1]) for each in times.T], 1
        )
        marks = cohort.starts[:-1, None] + earlier + np.arange(times.size).reshape(times.shape)
        is_own = np.ones(len(cohort.time) + times.size, bool)
        is_own[marks] = False
        source = np.cumsum(is_own) - 1
        time = cohort.time[source]
        time[marks] = times
        end_of_row = np.repeat(ends, lengths + times.shape[1])
        expanded = Cohort(
            starts=cohort.starts + times.shape[1] * np.arange(len(cohort.starts)),
            time=time,
            codes=np.where(is_own, cohort.codes.take(source, axis=1), BLANK),
            entered=cohort.entered.take(source, axis=1) & is_own,
            features=np.column_stack([cohort.features[source], time < end_of_row]),
            weights=cohort.weights,
        )
        return cls(expanded, marks, time > end_of_row, np.where(is_terminal, last_codes - 1, -1).T, since_death)

    def with_deaths(self, expected: Expected, outcomes_of_dead: Ints) -> Expected:
        """Put the dead in their terminal outcomes, given as (views, subjects)."""
        subject, mark = np.nonzero(self.since_death >= 0)
        expected.states[subject, mark] = 0.0
        for outcome in outcomes_of_dead[:, subject]:
            expected.states[subject, mark, outcome] = 1.0
            if expected.stays.size:
                expected.stays[subject, mark, outcome] += self.since_death[subject, mark] - np.maximum(
                    self.since_death[subject, 0], 0
                )
        return expected
