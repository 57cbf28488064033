"""Guessing which columns say who, when and what happened."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Ints
from sojourn.drafts.survey import Field, Survey, words_of
from sojourn.errors import DataError, listed

_MOST_KINDS_OF_EVENT = 6


class Guess(NamedTuple):
    """With no `event`, the rows are visits."""

    time: Field
    subject: Field | None
    owners: Ints  # each row's subject, or -1
    event: Field | None = None
    entry: Field | None = None
    origin: Field | None = None

    @property
    def names(self) -> list[str]:
        return [each.name for each in self if isinstance(each, Field)]


def guess_roles(survey: Survey, subject: str | None, time: str | None, event: str | None) -> Guess:
    """The user may have named some of the columns."""
    who = survey.named(subject) if subject else _subject(survey)
    owners = survey.table.subjects(who.name) if who else np.arange(len(survey.table))
    events = [survey.named(event)] if event else [each for each in survey.ranked("event") if _could_be_event(each)]
    times = [survey.named(time)] if time else _times(survey)
    if events and (span := _span(survey, times if time else None)):
        entry, stop = span
        if stop.kind == "date" and not entry.varies_within(owners):
            return Guess(stop, who, owners, events[0], origin=entry)
        return Guess(stop, who, owners, events[0], entry)
    clock = _visit_time(times + ([] if time else _lesser_times(survey)), owners) if who and not event else None
    if clock and not (events and _are_units_of_a_cluster(clock, events[0], owners)):
        return Guess(clock, who, owners)
    if not times or not events:
        wanted = "time" if not times else "event"
        raise DataError(
            f"{survey.table.name}: no column is plainly the {wanted}. Name it with --{wanted}; for a table of visits, "
            f"give --subject and --time. The columns are {listed(survey.table.columns, 30)}."
        )
    clock, outcome = max(((each, other) for each in times for other in events), key=_merit)
    return Guess(clock, who, owners, outcome, origin=_first_date(survey, clock))


def _subject(survey: Survey) -> Field | None:
    """Of several ids, the one with most values: the others are those of centres or families."""
    named = [each for each in survey.ranked("subject") if each.suggests("subject") > 1.5 and each.distinct > 1]
    named = [each for each in named if each.kind != "date" and not each.suggests("row")]
    return max(named, key=lambda each: each.distinct, default=None)


def _could_be_event(field: Field) -> bool:
    return field.kind != "date" and 2 <= field.distinct <= _MOST_KINDS_OF_EVENT


def _times(survey: Survey) -> list[Field]:
    """Durations, or else dates, the latest first."""
    named = [each for each in survey.ranked("time") if each.kind == "number" and not each.suggests("usual")]
    dates = [each for each in survey.fields if each.kind == "date" and each.filled.mean() > 0.9]
    return [each for each in named if each.distinct > 2] or sorted(dates, key=lambda each: -np.nanmean(each.values))[:1]


def _lesser_times(survey: Survey) -> list[Field]:
    dates = [each for each in survey.fields if each.kind == "date"]
    others = [
        *survey.ranked("time"),
        *survey.ranked("visit"),
        *(each for each in survey.fields if "age" in words_of(each.name)),
    ]
    return dates + [each for each in others if each.kind == "number"]


def _span(survey: Survey, stops: list[Field] | None) -> tuple[Field, Field] | None:
    for entry in survey.ranked("entry"):
        for stop in stops or survey.ranked("stop") + _times(survey):
            both = entry.filled & stop.filled
            is_ordered = both.mean() > 0.9 and (entry.values < stop.values)[both].mean() > 0.9
            if entry.kind == stop.kind != "text" and is_ordered:
                return entry, stop
    return None


def _visit_time(candidates: list[Field], owners: Ints) -> Field | None:
    """The first column that tells most of a subject's rows apart."""
    for each in candidates:
        order = np.lexsort((each.values, owners))
        follows = np.diff(owners[order]) == 0
        if follows.sum() > owners.max() / 5 and (np.diff(each.values[order])[follows] > 0).mean() > 0.8:
            return each
    return None


def _are_units_of_a_cluster(time: Field, event: Field, owners: Ints) -> bool:
    """Such as two eyes: each row has its own follow-up, so even the shortest may end in an event."""
    order = np.lexsort((time.values, owners))
    firsts = order[np.diff(owners[order], prepend=-2) != 0]
    if time.kind == "date" or event.distinct > 2 or not event.varies_within(owners):
        return False
    return bool(
        np.mean(time.values[firsts] > 0) > 0.9 and np.mean(event.values[firsts] == np.nanmax(event.values)) > 0.1
    )


def _merit(pair: tuple[Field, Field]) -> float:
    """A time and an event that begin alike, as os_months and os_status do, belong together."""
    time, event = pair
    alike = time.name[0].casefold() == event.name[0].casefold()
    return time.suggests("time") + event.suggests("event") + 0.3 * alike


def _first_date(survey: Survey, time: Field) -> Field | None:
    if time.kind != "date":
        return None
    dates = [each for each in survey.fields if each.kind == "date" and each.name != time.name]
    earlier = [each for each in dates if np.mean(each.values <= time.values) > 0.9]
    return min(earlier, key=lambda each: (each.suggests("birth"), np.nanmean(each.values)), default=None)
