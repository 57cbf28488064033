"""Subjects to simulate or predict for: a table as for fitting, in which only the covariates are required."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats
from sojourn.errors import DataError
from sojourn.jump.graph import BLANK, Graph
from sojourn.jump.visits import Roles, Visits, read_visits
from sojourn.records.reading import read_table
from sojourn.records.table import Table
from sojourn.records.times import checked_times


def read_subjects(data: Any, graph: Graph, roles: Roles, covariates: list[str]) -> Visits:
    """`data` may also be a number of subjects. With no subject column each row is a subject; with no time, it is 0."""
    if isinstance(data, int | np.integer):
        if data < 1 or covariates:
            raise DataError(
                f"Give a table of subjects{' with their covariates' if covariates else ', or their number'}."
            )
        table = Table("the data", [], pl.DataFrame().to_series, range(data))
    else:
        table = read_table(data, [roles.subject, roles.time, *covariates, *(node.name for node in graph.nodes)])
    if roles.time not in table or (roles.origin not in (None, *table.columns) and not table.is_date(roles.time)):
        roles = roles._replace(origin=None)
    table = table.with_default(roles.subject, np.arange(1, len(table) + 1))
    visits = read_visits(table.with_default(roles.time, np.zeros(len(table))), graph, roles, covariates)
    for column, rows in visits.sources.items():
        lacking = visits.rows[(rows < 0) & visits.is_first]
        visits.table.refuse(lacking, column, " in the subject's first row", "Fill it in, or remove the row.")
    return visits


def distinct_times(times: Any) -> Floats:
    """In order."""
    return np.unique(checked_times(times))


def with_times(visits: Visits, times: Floats) -> tuple[Visits, Bools]:
    """Give each subject a row at each of `times` from their first row on; return also which rows are at such times."""
    # How many of the times fall from each row on, before the subject's next row.
    ahead = np.searchsorted(times, visits.time)
    following = np.where(np.roll(visits.is_first, -1), len(times), np.roll(ahead, -1))
    coincides = np.append(times, np.inf)[ahead] == visits.time
    lengths = following - ahead + ~coincides
    origin = np.repeat(np.arange(len(visits)), lengths)
    position = np.arange(len(origin)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    wanted = (position > 0) | coincides[origin]
    expanded = visits.take(origin)
    time = np.where(
        wanted, times[np.minimum((ahead + coincides - 1)[origin] + position, len(times) - 1)], expanded.time
    )
    return replace(expanded, time=time, codes=np.where(position > 0, BLANK, expanded.codes)), wanted
