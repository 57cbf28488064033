"""A table of visits as checked arrays: one row for each subject and time, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats, Ints
from sojourn.errors import DataError, counted
from sojourn.jump.codes import read_codes
from sojourn.jump.graph import BLANK, Graph
from sojourn.records.large.regrouping import draws_of
from sojourn.records.table import Table


class Roles(NamedTuple):
    """The columns that say who and when, and how to read them."""

    subject: str
    time: str
    origin: str | None
    day_first: bool | None


class NoUsableRows(DataError):
    """A fault of a table, but not of one of its partitions."""

    def __init__(self, message: str, omitted: Ints | int = 0) -> None:
        super().__init__(message)
        self.omitted = omitted


@dataclass(frozen=True)
class Visits:
    table: Table
    roles: Roles
    owners: Ints  # the subject of each of the table's rows, or -1
    subject: Ints  # increasing
    time: Floats
    codes: Ints  # (components, rows)
    rows: Ints  # in the table
    sources: dict[str, Ints]  # for each covariate column, the table's row whose value holds; -1 if none does
    omitted: Ints | int = 0  # for each covariate column, the rows and subjects left out for lack of it

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def is_first(self) -> Bools:
        is_first = np.ones(len(self), bool)
        np.not_equal(self.subject[1:], self.subject[:-1], out=is_first[1:])
        return is_first

    @cached_property
    def starts(self) -> Ints:
        """Each subject's first row, and then the number of rows."""
        return np.append(np.flatnonzero(self.is_first), len(self))

    @property
    def first_rows(self) -> Ints:
        """Each subject's, in the table."""
        return self.rows[self.starts[:-1]]

    @cached_property
    def ids(self) -> pl.Series:
        return self.table.ids(self.roles.subject, self.first_rows)

    @cached_property
    def draws(self) -> Floats:
        return draws_of(self.ids)

    def spread(self, by_subject: np.ndarray) -> np.ndarray:
        return np.repeat(by_subject, np.diff(self.starts), axis=0)

    def where(self, keep: Bools) -> "Visits":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, index: Ints) -> "Visits":
        return replace(
            self,
            subject=self.subject[index],
            time=self.time[index],
            codes=self.codes.take(index, axis=1),
            rows=self.rows[index],
            sources={column: rows[index] for column, rows in self.sources.items()},
        )

    def latest(self, holds: Bools) -> Ints:
        """For each row, its subject's latest row so far where `holds`; -1 if there is none."""
        latest = np.maximum.accumulate(np.where(holds | self.is_first, np.arange(len(self)), -1))
        return np.where(holds[latest], latest, -1)

    def of_subjects(self, column: str, values: Floats) -> Floats:
        """Each subject's one value in a column, given its `values` in the table's rows, with NaN for empty."""
        lowest = np.full(self.owners.max() + 2, np.nan)
        np.fmin.at(lowest, self.owners, values)
        firsts = self.starts[:-1]
        found = lowest[self.subject[firsts]]
        self.table.refuse(self.rows[firsts[np.isnan(found)]], column, " in all of this subject's rows", "Fill it in.")
        differing = np.flatnonzero((values > lowest[self.owners]) & (self.owners >= 0))
        self.table.refuse(
            differing, column, ", but differs in another row of this subject", "Give each subject one value."
        )
        return found

    def labels_of_subjects(self, column: str) -> Ints:
        """The code of each subject's one label in a column."""
        codes = self.table.labels(column).codes
        return self.of_subjects(column, np.where(codes < 0, np.nan, codes)).astype(int)

    def when(self, row: int) -> str:
        return f"{self.roles.time} = {self.table.cell(self.roles.time, self.rows[row])}"


def read_visits(table: Table, graph: Graph, roles: Roles, covariates: Sequence[str]) -> Visits:
    """Order and merge the rows, and carry covariates forward. A component may have no column."""
    table.require([roles.subject, roles.time, *covariates])
    table.read_ahead([*(node.name for node in graph.nodes), roles.time, *covariates], roles.subject)
    subject = table.subjects(roles.subject)
    is_dated = table.is_date(roles.time)
    time = table.years(roles.time, roles.day_first) if is_dated else table.numbers(roles.time, "Correct it.")
    blank = np.full(len(table), BLANK, np.int16)
    codes = np.stack([read_codes(node, table) if node.name in table else blank for node in graph.nodes])
    rows = np.arange(len(table))
    sources = {
        column: np.where(empty, -1, rows) if (empty := table.empty(column)).any() else rows for column in covariates
    }
    visits = Visits(table, roles, subject, subject, time.copy(), codes, rows, sources)

    placed = (subject >= 0) & ~np.isnan(time)
    if not placed.all():
        for column, missing in ((roles.subject, subject < 0), (roles.time, np.isnan(time))):
            lost = np.flatnonzero(missing & codes.any(axis=0))
            table.refuse(lost, column, ", but the row shows a state", "Fill it in, or remove the row.")
        visits = visits.where(placed)
    if not len(visits):
        raise NoUsableRows(
            f"{table.name} has no rows with both a subject and a time. Check that it is the right table."
        )
    visits = _merged(_ordered(visits), graph)
    if is_dated or roles.origin:
        visits = replace(visits, time=visits.time - visits.spread(_origins(visits, is_dated)))
    return replace(visits, sources={column: _carried(visits, rows) for column, rows in visits.sources.items()})


def with_covariates(visits: Visits) -> Visits:
    """Leave out the rows before a covariate's first value, and count them."""
    lacking = {column: is_lacking for column, rows in visits.sources.items() if (is_lacking := rows < 0).any()}
    if not lacking:
        return visits
    omitted = np.zeros((len(visits.sources), 2), int)
    for counts, column in zip(omitted, visits.sources, strict=True):
        if column in lacking:
            counts[:] = np.count_nonzero(lacking[column]), np.count_nonzero(lacking[column][visits.starts[1:] - 1])
    for column in (column for column, is_lacking in lacking.items() if is_lacking.all()):
        raise NoUsableRows(f"{visits.table.name}: {column} is empty in every row. Remove it from the formula.", omitted)
    return replace(visits.where(~np.logical_or.reduce(list(lacking.values()))), omitted=omitted)


def omission_notes(covariates: Sequence[str], omitted: Ints | int) -> list[str]:
    return [
        f"Left out {counted(rows, 'row')} before the subject's first value of {column}"
        + (f", including all those of {counted(subjects, 'subject')}." if subjects else ".")
        for column, (rows, subjects) in zip(covariates, np.broadcast_to(omitted, (len(covariates), 2)), strict=True)
        if rows
    ]


def _ordered(visits: Visits) -> Visits:
    subject, time = visits.subject, visits.time
    if ((subject[1:] > subject[:-1]) | ((subject[1:] == subject[:-1]) & (time[1:] >= time[:-1]))).all():
        return visits
    keys = pl.DataFrame({"subject": subject, "time": time})
    return visits.take(keys.select(pl.arg_sort_by("subject", "time", maintain_order=True)).to_series().to_numpy())


def _merged(visits: Visits, graph: Graph) -> Visits:
    """Make one row of those that share a subject and a time."""
    opens = visits.is_first.copy()
    opens[1:] |= visits.time[1:] != visits.time[:-1]
    if opens.all():
        return visits
    table, firsts, group = visits.table, np.flatnonzero(opens), np.cumsum(opens) - 1

    def speaker(column: str, values: np.ndarray, filled: Bools) -> Ints:
        """A row of each group that has the column's value."""
        chosen = np.maximum(np.maximum.reduceat(np.where(filled, np.arange(len(visits)), -1), firsts), firsts)
        if len(conflicts := np.flatnonzero(filled & (values != values[chosen[group]]))):
            row, other = conflicts[0], visits.rows[chosen[group[conflicts[0]]]]
            rival = f'"{table.cell(column, other)}" at the same time in row {table.row_names[other]}'
            cause = f" at {visits.when(row)}, but {rival}"
            table.refuse(visits.rows[conflicts], column, cause, "Keep one of the two rows, or correct a time.")
        return chosen

    def values_of(column: str) -> np.ndarray:
        return (table.labels(column).codes if table.is_text(column) else table.numbers(column))[visits.rows]

    shown = zip(graph.nodes, visits.codes, strict=True)
    return replace(
        visits.take(firsts),
        codes=np.stack([codes[speaker(node.name, codes, codes != BLANK)] for node, codes in shown]),
        sources={name: rows[speaker(name, values_of(name), rows >= 0)] for name, rows in visits.sources.items()},
    )


def _origins(visits: Visits, is_dated: bool) -> Floats:
    """Each subject's time 0."""
    table, (_, time, origin, day_first) = visits.table, visits.roles
    firsts = visits.starts[:-1]
    if origin is None:
        filled = np.logical_or.reduce([visits.codes.any(axis=0), *(rows >= 0 for rows in visits.sources.values())])
        return np.nan_to_num(np.fmin.reduceat(np.where(filled, visits.time, np.nan), firsts))
    if table.is_date(origin) != is_dated:
        table.refuse_unlike(time, origin)
    return visits.of_subjects(origin, table.years(origin, day_first) if is_dated else table.numbers(origin))


def _carried(visits: Visits, rows: Ints) -> Ints:
    if (filled := rows >= 0).all():
        return rows
    latest = visits.latest(filled)
    return np.where(latest >= 0, rows[latest], -1)
