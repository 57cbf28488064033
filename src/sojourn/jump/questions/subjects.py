"""The subjects that a question is about, and the long table that answers it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.errors import DataError, ModelError
from sojourn.jump import evidence
from sojourn.jump.description import Description
from sojourn.jump.preparation import Reader, cohort_of
from sojourn.jump.questions.answering import Answerer
from sojourn.jump.questions.intervals import with_bounds
from sojourn.jump.questions.timeline import Query
from sojourn.jump.schedule import distinct_times, read_subjects
from sojourn.jump.state import JumpState
from sojourn.jump.visits import Visits
from sojourn.records.column import Labels
from sojourn.records.reading import read_table


class Subjects:
    def __init__(self, answerer: Answerer, visits: Visits, weights: str | None = None) -> None:
        """`weights` is their column, if the table has it."""
        self.answerer, self.state, self.visits = answerer, answerer.state, visits
        self._weights = weights if weights and weights in visits.table else None
        self.cohort = cohort_of(self.state.rates, visits, self._weights)[0]
        self.last_rows = evidence.history_ends(visits)
        self.begins, self.ends = visits.time[visits.starts[:-1]], visits.time[self.last_rows]

    @classmethod
    def read(cls, model: Description, state: JumpState, data: Any, weights: str | None = None) -> "Subjects":
        rates = state.rates
        visits = read_subjects(data, rates.table_graph, model._roles, rates.blueprint.features.table_columns)
        visits = evidence.with_future(visits, rates.table_graph, model.measured_at_death)
        return cls(Answerer.of(model, state), rates.product.combined(visits) if rates.product else visits, weights)

    @classmethod
    def as_fitted(cls, model: Description, state: JumpState, data: Any) -> "Subjects":
        """Rows that a fit would leave out are left out, where `read` would refuse them."""
        visits = Reader.like(model, state.rates).visits(read_table(data, model._columns))
        return cls(Answerer.of(model, state), visits, model.weights)

    def as_at_first_rows(self) -> "Subjects":
        visits = replace(self.visits, codes=self.visits.codes * self.visits.is_first)
        return Subjects(self.answerer, visits, self._weights)

    def later_times(self, times: Any, ahead: Any) -> Floats:
        """(subjects, times), none of them before the end of the subject's history."""
        if (times is None) == (ahead is None):
            raise ModelError(
                "Give either `times`, on the time column's scale, or `ahead` of each subject's last visit."
            )
        found = (
            self.ends[:, None] + distinct_times(ahead)
            if times is None
            else np.tile(distinct_times(times), (len(self.ends), 1))
        )
        if len(early := np.flatnonzero(found[:, 0] < self.ends)):
            row = self.last_rows[early[0]]
            raise DataError(
                f"{self.visits.table.place(self.visits.rows[row])}: the history runs to {self.visits.when(row)}, so "
                f"{found[early[0], 0]:g} is not in the future. Ask about later times, or `ahead` of the last visit; "
                "for times inside a history, use `posterior`."
            )
        return found

    def future(self, times: Floats, looks_back: bool, closed: tuple[int, ...] = ()) -> Query:
        """A query whose first mark is the end of the history. Rows before the last certain one add nothing."""
        cohort, is_certain = self.cohort, np.ones(len(self.visits), bool)
        for node, cells in zip(self.state.rates.graph.nodes, cohort.codes, strict=True):
            is_certain &= ((node.settled != 0) & (node.settled == np.arange(node.n_codes)))[cells]
        rows = np.arange(len(is_certain))
        is_certain &= rows <= self.visits.spread(self.last_rows)
        firsts = np.maximum(np.maximum.reduceat(rows * is_certain, cohort.starts[:-1]), cohort.starts[:-1])
        return Query(cohort.from_rows(firsts), self.ends, np.column_stack([self.ends, times]), looks_back, closed)

    def throughout(self, times: Floats) -> Query:
        """A query whose first mark is the first row. Earlier times are moved up to it."""
        marks = np.maximum(np.column_stack([self.begins, times]), self.begins[:, None])
        return Query(self.cohort, self.ends, marks, looks_back=True)

    def table(
        self,
        times: Floats | None,
        labels: Mapping[str, Labels],
        values: Mapping[str, Floats],
        keep: Bools | None = None,
    ) -> dict[str, Any]:
        """Columns with a row for each subject, time and label. Each of `values` is stacked as `estimate` gives it."""
        n_subjects, n_times, n_labels = shape = next(iter(values.values())).shape[1:]
        rows: Any = slice(None) if keep is None else np.broadcast_to(keep, shape).ravel()
        visits, roles = self.visits, self.visits.roles
        firsts = np.repeat(visits.first_rows, n_times * n_labels)[rows]
        columns: dict[str, Any] = {roles.subject: visits.table.ids(roles.subject, firsts)}
        if times is not None:
            columns[roles.time] = np.repeat(times, n_labels)[rows]
        columns |= {
            name: each._replace(codes=np.tile(each.codes, n_subjects * n_times)[rows]) for name, each in labels.items()
        }
        return columns | with_bounds({name: stack.reshape(len(stack), -1)[:, rows] for name, stack in values.items()})
