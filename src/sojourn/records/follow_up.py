"""Build (entry, time] rows from three tables: subjects, dated measurements and dated events."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints
from sojourn.errors import DataError, FitWarning, ModelError, counted
from sojourn.records.cells import condition, folded
from sojourn.records.frames import frame_of
from sojourn.records.linking import linked
from sojourn.records.reading import read_table
from sojourn.records.table import Table

MAX_KINDS = 1_000


class _Records(NamedTuple):
    """The rows of a table of dated records."""

    table: Table
    subject: Ints
    time: Floats


def build_rows(
    subjects: Any,
    measurements: Any = None,
    events: Any = None,
    *,
    subject: str,
    end: str,
    time: str | None = None,
    start: str | None = None,
    variable: str | None = None,
    value: str | None = None,
    event: str = "event",
    terminal: str | Sequence[str] = (),
    day_first: bool | None = None,
) -> Any:
    """A frame with a row for each stretch of a subject's follow-up in which nothing changes.

    subjects: a row each, followed from `start` (or 0) to `end`. `terminal` columns say how follow-up ended: they are
        0 before the last row. Other columns are copied. Dates become years since `start`.
    measurements: `subject`, `time`, and either `variable` and `value` or a column for each variable. A value holds
        from just after its time until the next.
    events: `subject`, `time` and the kind of `event`. Each kind gets a column that is 1 in the row that it ends, and
        a column prior_<kind> that counts those up to the row's entry, including any before follow-up.
    """
    people = read_table(subjects, [subject, end])
    ranks = people.subjects(subject)
    people.refuse(np.flatnonzero(ranks < 0), subject, "", "Give every subject an id.")
    repeated = np.setdiff1d(np.arange(len(people)), np.unique(ranks, return_index=True)[1])
    people.refuse(repeated, subject, ", as in an earlier row", "The table of subjects needs one row for each.")
    if (variable is None) != (value is None):
        raise ModelError("Give both variable and value, or neither if each measurement has its own column.")
    ids, origin = people.ids(subject, np.arange(len(people))), None
    if people.is_date(end):
        if start is None:
            raise ModelError(f"{end} holds dates, so follow-up needs a first date. Name its column as start.")
        origin = people.years(start, day_first)

    def times_in(table: Table, column: str, owners: Ints) -> Floats:
        times = table.numbers(column) if origin is None else table.years(column, day_first) - origin[owners]
        table.refuse(np.flatnonzero(np.isnan(times)), column, "", "Fill it in, or remove the row.")
        return times

    def records(data: Any) -> _Records | None:
        if data is None:
            return None
        if time is None:
            raise ModelError("Name the column that dates the measurements and events as time.")
        table = read_table(data, [subject, time])
        owners = linked(table, subject, ids, "the table of subjects")
        return _Records(table, owners, times_in(table, time, owners))

    everyone = np.arange(len(people))
    first = np.zeros(len(people)) if start is None else times_in(people, start, everyone)
    last = times_in(people, end, everyone)
    people.refuse(
        np.flatnonzero(last <= first), end, ", so there is no follow-up", "Correct it, or remove the subject."
    )
    measured, happened = records(measurements), records(events)
    rows = _Rows(first, last, [each for each in (measured, happened) if each is not None])

    columns: list[tuple[str, Any]] = [(subject, ids.gather(rows.subject)), ("entry", rows.entry), ("time", rows.stop)]
    endings = [terminal] if isinstance(terminal, str) else list(terminal)
    columns += [
        (condition(name)[0], _whole(np.where(rows.is_last, people.flags(name)[rows.subject], 0))) for name in endings
    ]
    columns += [
        (name, _typed(people, name).gather(rows.subject)) for name in _others(people, subject, start, end, *endings)
    ]
    if measured is not None:
        columns += _carried_forward(rows, measured, _others(measured.table, subject, time), variable, value)
    if happened is not None:
        columns += _flagged(rows, happened, event, last)
    seen: set[str] = set()
    for name, _ in columns:
        if folded(name) in seen:
            raise DataError(f'The rows would have two columns named "{name}". Rename it in one of the tables.')
        seen.add(folded(name))
    return frame_of(dict(columns), people.frame_kind)


class _Rows:
    """Follow-up, cut at every record's time. `following[i]` is the first row after each record of the i-th table."""

    def __init__(self, first: Floats, last: Floats, tables: list[_Records]) -> None:
        everyone = np.arange(len(first))
        subject = np.concatenate([everyone, everyone, *(each.subject for each in tables)])
        time = np.concatenate([first, last, *(each.time for each in tables)]).clip(first[subject], last[subject])
        order = (
            pl.DataFrame({"subject": subject, "time": time})
            .select(pl.arg_sort_by("subject", "time"))
            .to_series()
            .to_numpy()
        )
        subject, time = subject[order], time[order]
        is_row = np.r_[(np.diff(time) > 0) & (np.diff(subject) == 0), False]
        self.subject, self.entry, self.stop = subject[is_row], time[is_row], time[1:][is_row[:-1]]
        self.is_last = np.diff(self.subject, append=-1) != 0
        self.first_of_subject = np.searchsorted(self.subject, everyone)[self.subject]
        following = np.empty(len(order), int)
        following[order] = np.cumsum(is_row) - is_row
        ends = np.cumsum([2 * len(first), *(len(each.time) for each in tables)])
        self.following = {id(each): following[ends[i] : ends[i + 1]] for i, each in enumerate(tables)}
        self.first, self.last = first, last


def _carried_forward(
    rows: _Rows, records: _Records, others: list[str], variable: str | None, value: str | None
) -> list[tuple[str, pl.Series]]:
    table, following = records.table, rows.following[id(records)]
    in_time = records.time < rows.last[records.subject]

    def carried(values: pl.Series, chosen: Any) -> pl.Series:
        """Of several values before a row, the latest holds; of those at one time, the last in the table."""
        used = np.flatnonzero(chosen & in_time & values.is_not_null().to_numpy())
        used = used[np.argsort(records.time[used], kind="stable")]
        latest = np.full(len(rows.subject), -1)
        np.maximum.at(latest, following[used], np.arange(len(used)))
        since = np.maximum.accumulate(np.where(latest >= 0, np.arange(len(latest)), -1))
        source = np.where(since >= rows.first_of_subject, latest[since], -1)
        return values.gather(used).extend_constant(None, 1).gather(source)

    if variable is None or value is None:
        return [(name, carried(_typed(table, name), True)) for name in others]
    codes, names = _kinds(table, variable)
    values = _typed(table, value)
    return [(name, carried(values, codes == code)) for code, name in enumerate(names)]


def _flagged(rows: _Rows, records: _Records, column: str, last: Floats) -> list[tuple[str, Ints]]:
    table, following, size = records.table, rows.following[id(records)], len(rows.subject)
    codes, names = _kinds(table, column)
    is_new = (
        pl.DataFrame([records.subject, records.time, codes])
        .select(pl.struct(pl.all()).is_first_distinct())
        .to_series()
        .to_numpy()
    )
    is_late, is_early = records.time > last[records.subject], records.time <= rows.first[records.subject]
    for doubtful, what in (
        (~is_new, "repeat an earlier row and count once"),
        (is_late, "come after the end of follow-up and are in no row"),
    ):
        if len(found := np.flatnonzero(doubtful)):
            message = f"Of the events, {counted(len(found), 'row')} {what}; the first is {table.place(int(found[0]))}."
            warnings.warn(message, FitWarning, stacklevel=3)
    flags, priors = [], []
    for code, name in enumerate(names):
        own = is_new & ~is_late & (codes == code)
        ended, before = (
            np.bincount(following[own & ~is_early] - 1, minlength=size),
            np.bincount(following[own & is_early], minlength=size),
        )
        earlier = np.cumsum(ended) - ended
        flags.append((name, ended.astype(np.int8)))
        priors.append((f"prior_{name}", earlier + (before - earlier)[rows.first_of_subject]))
    return flags + priors


def _kinds(table: Table, column: str) -> tuple[Ints, list[str]]:
    codes, names = table.labels(column)
    table.refuse(np.flatnonzero(codes < 0), column, "", "Fill it in, or remove the row.")
    if len(names) > MAX_KINDS:
        raise DataError(f"{table.name}: {column} has {len(names):,} values, and may have {MAX_KINDS:,}. Group them.")
    return codes, names


def _others(table: Table, *taken: str | None) -> list[str]:
    used = {table.position(name) for name in taken if name}
    return [name for position, name in enumerate(table.columns) if name and position not in used]


def _typed(table: Table, column: str) -> pl.Series:
    """Numbers where the column holds nothing else, and otherwise its text."""
    values = table.values(column, np.arange(len(table)))
    if values.dtype.is_numeric() or table.codes_by_label(column):
        return values
    try:
        return pl.Series(table.numbers(column)).fill_nan(None)
    except DataError:
        return values.cast(pl.String)


def _whole(flags: Floats) -> Any:
    return flags if (flags % 1 != 0).any() else flags.astype(int)
