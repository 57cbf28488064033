"""Rows at risk on (entry, time], checked and sorted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints, numbered
from sojourn.engine.kernel import kernel
from sojourn.errors import DataError, counted, listed
from sojourn.records.sources import Source
from sojourn.records.times import TIME_TOLERANCE, Merges, merged_times


class Roles(NamedTuple):
    """The columns that play each part."""

    time: str
    events: Sequence[str]
    entry: str | None = None
    subject: str | None = None
    strata: Sequence[str] = ()
    weights: str | None = None
    offset: str | None = None
    cluster: str | None = None
    outcomes: str = "recurrent"
    origin: str | None = None
    day_first: bool | None = None

    @property
    def columns(self) -> list[str]:
        others = (self.entry, self.subject, self.weights, self.offset, self.cluster, self.origin)
        return [self.time, *self.events, *self.strata, *filter(None, others)]


@dataclass(frozen=True)
class Spells:
    """Rows in order of stratum and then of stop. Every field has the rows on its last axis."""

    rows: Ints  # in the user's table
    entry: Floats  # -inf if at risk from the start, time 0 included
    stop: Floats
    events: Bools  # (outcomes, rows)
    stratum: Ints
    subject: Ints  # from 0, without gaps
    cluster: Ints  # from 0
    weight: Floats
    offset: Floats
    earlier: Ints  # (outcomes, rows): the subject's events before this row, if they were asked for
    latest: Floats  # (outcomes, rows): the time of the last of those, or 0
    at_risk: Bools  # (outcomes, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> "Spells":
        return Spells(*(getattr(self, field.name)[..., rows] for field in fields(self)))

    @property
    def start(self) -> Floats:
        return np.where(np.isfinite(self.entry), self.entry, 0.0)

    @cached_property
    def subject_weights(self) -> Floats:
        """Each subject's mean weight. Their sum is the n of the objective."""
        if (self.weight == 1).all():
            return np.ones(self.subject.max(initial=-1) + 1)
        return np.bincount(self.subject, self.weight) / np.maximum(np.bincount(self.subject), 1)

    @property
    def subject_events(self) -> Floats:
        return np.bincount(self.subject, self.events.sum(axis=0)).astype(float)

    @property
    def first_rows(self) -> Ints:
        """A row of the table for each subject."""
        rows = np.empty(len(self.subject_weights), int)
        rows[self.subject] = self.rows
        return rows


class Omissions(NamedTuple):
    """Counts of rows, which add over partitions."""

    rows: int
    kept: int
    reasons: Counter[str]

    def require_rows(self, name: str) -> None:
        if not self.kept:
            raise DataError(f"{name} has no complete row{': it has ' + self._account if self.reasons else ''}.")

    def notes(self, name: str) -> list[str]:
        self.require_rows(name)
        return [f"Left out {self.rows - self.kept:,} of {self.rows:,} rows: {self._account}."] * bool(self.reasons)

    @property
    def _account(self) -> str:
        return listed((f"{counted(count, 'row')} where {why}" for why, count in self.reasons.items()), quote="")


class Reading(NamedTuple):
    spells: Spells
    strata: list[str]
    omissions: Omissions


def incomplete_rows(source: Source, roles: Roles, empty_cells: Mapping[str, Bools], subject: Ints) -> dict[str, Bools]:
    """By the reason for leaving them out."""
    empty = {
        column: cells
        for role in roles.columns
        if role != roles.subject
        for column, cells in source.holding(role).gaps([role]).items()
    }
    empty |= {roles.subject: subject < 0} if roles.subject and subject.min(initial=0) < 0 else {}
    reasons = {f"{column} is empty": cells for column, cells in (empty | dict(empty_cells)).items()}
    return reasons | (
        {f"{roles.weights} is 0": number_column(source, roles.weights, 1.0) == 0} if roles.weights else {}
    )


def complete_rows(reasons: Mapping[str, Bools], size: int) -> Ints:
    return np.flatnonzero(~np.any(list(reasons.values()), axis=0)) if reasons else np.arange(size)


def read_spells(
    source: Source, roles: Roles, empty_cells: Mapping[str, Bools], ranked: bool = False, merges: Merges | None = None
) -> Reading:
    """Check the rows and leave out the incomplete ones. `ranked` asks for the counts of earlier events."""
    size = len(source)
    subject = source.holding(roles.subject).subjects(roles.subject) if roles.subject else np.arange(size)
    entry, stop = read_times(source, roles)
    flags = np.array([_event_flags(source, column) for column in roles.events])
    weight, offset = (number_column(source, *each) for each in ((roles.weights, 1.0), (roles.offset, 0.0)))
    stratum, strata = read_strata(source, roles.strata)
    cluster = source.holding(roles.cluster).labels(roles.cluster).codes if roles.cluster else subject
    if roles.weights:
        remedy = "Give weights of 0 or more."
        source.holding(roles.weights).refuse(np.flatnonzero(weight < 0), roles.weights, ", which is negative", remedy)
    reasons = incomplete_rows(source, roles, empty_cells, subject)
    kept = complete_rows(reasons, size)

    events = flags == 1
    earlier: Ints = np.broadcast_to(0, events.shape)
    latest = np.broadcast_to(0.0, events.shape)
    if is_counted := roles.subject and (ranked or roles.outcomes != "recurrent"):
        earlier, latest = earlier_events(subject, stop, events)
    at_risk = _at_risk(source, roles, events, earlier)
    rows, entry, stop = merged_times(kept, entry, stop, merges)
    if roles.entry and (brief := entry >= stop).any():
        _refuse_instant_events(source, roles, rows[brief & events[:, rows].any(axis=0)])
        reasons[f"{roles.time} equals {roles.entry}"] = brief
        rows, entry, stop = rows[~brief], entry[~brief], stop[~brief]
    if len(strata) > 1:
        order = np.argsort(stratum[rows].astype(np.min_scalar_type(len(strata))), kind="stable")
        rows, entry, stop = rows[order], entry[order], stop[order]

    def sorted_or(values: np.ndarray, is_given: object) -> np.ndarray:
        return values.take(rows, axis=-1) if is_given else values[..., : len(rows)]

    has_repeats = roles.subject and subject.max(initial=-1) + 1 < size
    subject = subject[rows] if roles.subject else rows
    subject = subject if len(rows) == size else numbered(subject)[1]
    spells = Spells(
        rows,
        entry,
        stop,
        (events & at_risk).take(rows, axis=1),
        sorted_or(stratum, roles.strata),
        subject,
        numbered(cluster[rows])[1] if roles.cluster else subject,
        sorted_or(weight, roles.weights),
        sorted_or(offset, roles.offset),
        sorted_or(earlier, is_counted),
        sorted_or(latest, is_counted),
        sorted_or(at_risk, is_counted),
    )
    if has_repeats:
        _refuse_overlaps(source, roles, spells)
    counts = Counter({why: int(cells.sum()) for why, cells in reasons.items()})
    return Reading(spells, strata, Omissions(size, len(rows), +counts))


def read_times(source: Source, roles: Roles) -> tuple[Floats, Floats]:
    """Each row's entry and time, counted from its origin. Dates become years."""
    table = source.holding(roles.time)
    is_dated = table.is_date(roles.time)

    def read(column: str) -> Floats:
        own = source.holding(column)
        if column != roles.time and own.is_date(column) != is_dated and not own.empty(column).all():
            own.refuse_unlike(roles.time, column)
        return own.years(column, roles.day_first) if is_dated else own.numbers(column)

    stop = read(roles.time)
    entry = np.full(len(stop), -np.inf) if roles.entry is None else read(roles.entry)
    if roles.origin or is_dated:
        origin = read(roles.origin) if roles.origin else _first_entries(source, roles, entry)
        entry, stop = entry if roles.entry is None else entry - origin, stop - origin
    begin = roles.entry or roles.origin
    if begin is None:
        table.refuse(np.flatnonzero(stop < 0), roles.time, ", which is negative", "Count time from the start.")
    elif len(early := np.flatnonzero(entry - stop > TIME_TOLERANCE * np.abs(stop) if roles.entry else stop < 0)):
        cause = f", before its {begin} of {source.holding(begin).cell(begin, early[0])}"
        table.refuse(early, roles.time, cause, f"A row is at risk from {begin} to {roles.time}: correct one of them.")
    return entry, stop


def _first_entries(source: Source, roles: Roles, entry: Floats) -> Floats:
    if roles.entry is None or roles.subject is None:
        raise DataError(
            f"{source.holding(roles.time).name}: {roles.time} holds dates, so the model must say when time begins. "
            "Name the column of each subject's first date as origin."
        )
    subject = source.holding(roles.subject).subjects(roles.subject)
    first = np.full(subject.max(initial=0) + 2, np.nan)
    np.fmin.at(first, subject, entry)
    return first[subject]


def number_column(source: Source, column: str | None, default: float) -> Floats:
    return np.full(len(source), default) if column is None else source.holding(column).numbers(column)


def read_strata(source: Source, columns: Sequence[str]) -> tuple[Ints, list[str]]:
    """Number the combinations of the columns' levels, and name them."""
    codes: Ints = np.zeros(len(source), np.int32)
    names = [""]
    for position, column in enumerate(columns):
        own, levels = source.holding(column).labels(column)
        if not position and own.min(initial=0) >= 0 and np.bincount(own, minlength=len(levels)).all():
            codes, names = own, levels
            continue
        levels = ["", *levels]
        found, codes = numbered(codes * np.int64(len(levels)) + own + 1)
        names = [
            names[code // len(levels)] + ", " * (position > 0) + levels[code % len(levels)] for code in found.tolist()
        ]
    return codes.astype(np.int32, copy=False), names


def in_gap_time(spells: Spells, outcome: int, merges: Merges | None = None) -> tuple[Spells, Ints]:
    """The rows with time counted from the subject's last event, sorted again, and the order that did it."""
    origin = spells.latest[outcome]
    order, entry, stop = merged_times(np.arange(len(spells)), spells.start - origin, spells.stop - origin, merges)
    by_stratum = np.argsort(spells.stratum[order], kind="stable")
    return replace(spells.take(order[by_stratum]), entry=entry[by_stratum], stop=stop[by_stratum]), order[by_stratum]


def earlier_events(subject: Ints, stop: Floats, events: Bools) -> tuple[Ints, Floats]:
    """For each outcome and row, count the subject's events in rows that stop earlier, and find the last one's time."""
    order = np.lexsort((stop, subject))
    before: Ints = np.cumsum(events[:, order], axis=1) - events[:, order]
    new_subject = np.r_[True, np.diff(subject[order]) != 0]
    new_time = new_subject | np.r_[True, np.diff(stop[order]) != 0]
    first, first_tied = (np.flatnonzero(new)[np.cumsum(new) - 1] for new in (new_subject, new_time))
    earlier = np.empty(events.shape, np.int32)
    earlier[:, order] = before[:, first_tied] - before[:, first]
    latest = np.empty(events.shape)
    for own, ended, count in zip(latest, events[:, order], before[:, first_tied], strict=True):
        own[order] = np.r_[0.0, stop[order][ended]][count]
    return earlier, np.where(earlier > 0, latest, 0.0)


def _event_flags(source: Source, column: str) -> Floats:
    table = source.holding(column)
    flags = table.flags(column)
    if len(odd := np.flatnonzero((flags != 0) & (flags != 1) & ~np.isnan(flags))):
        is_one_two = np.isin(flags[~np.isnan(flags)], (1, 2)).all()
        remedy = (
            "The column seems to be coded 1/2. Name" if is_one_two else "Write 1 for an event and 0 for none, or name"
        )
        remedy += f' the value that is the event, as in event = "{column} == {flags[odd[0]]:g}".'
        table.refuse(odd, column, ", which is neither 0 nor 1", remedy)
    return flags


def _at_risk(source: Source, roles: Roles, events: Bools, earlier: Ints) -> Bools:
    if roles.outcomes != "competing":
        return earlier == 0 if roles.outcomes == "first" else np.ones(events.shape, bool)
    if len(both := np.flatnonzero(events.sum(axis=0) > 1)):
        first, second = (roles.events[k] for k in np.flatnonzero(events[:, both[0]])[:2])
        remedy = 'Competing events exclude each other: keep the one that came first, or set outcomes = "first".'
        source.holding(first).refuse(both, first, f", and so is {second}", remedy)
    return np.tile(~earlier.any(axis=0), (len(events), 1))


def _refuse_instant_events(source: Source, roles: Roles, rows: Ints) -> None:
    cause = f", the same as its {roles.entry}, so the row's event has no time at risk"
    source.holding(roles.time).refuse(np.sort(rows), roles.time, cause, "Move the entry a little earlier.")


def _refuse_overlaps(source: Source, roles: Roles, spells: Spells) -> None:
    later, sooner = _first_overlap(spells.subject, spells.stratum, spells.entry, spells.stop)
    if later >= 0:
        assert roles.subject is not None
        table = source.holding(roles.subject)
        spans = [f"({spells.start[row]:g}, {spells.stop[row]:g}]" for row in (later, sooner)]
        remedy = f"Correct {roles.entry} or {roles.time}" if roles.entry else "Name the column of entry times as entry"
        raise DataError(
            f"{table.place(int(spells.rows[later]))}: the row is at risk on {spans[0]}, which overlaps the subject's "
            f"row {table.row_names[spells.rows[sooner]]} on {spans[1]}. {remedy}; if the rows are different units, "
            f"such as two eyes or a litter, give {roles.subject} as cluster instead of subject.",
            rows=spells.rows[[later]],
        )


@kernel
def _first_overlap(subject: Ints, stratum: Ints, entry: Floats, stop: Floats) -> tuple[int, int]:
    """Two rows of a subject and stratum that overlap, or -1. The rows are sorted as in `Spells`."""
    latest = np.empty(len(subject), np.int64)
    for row in range(len(subject)):
        latest[row] = -1
    for row in range(len(subject)):
        other = latest[subject[row]]
        if other >= 0 and stratum[other] == stratum[row] and entry[row] < stop[other]:
            return row, other
        latest[subject[row]] = row
    return -1, -1
