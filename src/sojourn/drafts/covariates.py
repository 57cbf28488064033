"""Which columns are safe as the covariates of a first fit. The choice never looks at the size of an effect."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.drafts.page import Page, formula_of
from sojourn.drafts.survey import Field, Survey
from sojourn.errors import counted, listed

EVENTS_A_TERM = 10

_MOST_LEVELS = 10
_MOST_EMPTY = 0.1
_LEAST_EVENTS_A_LEVEL = 2
_RANK_ROWS = 20_000


class Candidates:
    """Columns that no role has taken, less those that would spoil a fit."""

    def __init__(self, survey: Survey, taken: Collection[str]) -> None:
        self.fields = [each for each in survey.fields if each.name not in taken]
        self._left_out: dict[str, list[str]] = defaultdict(list)
        for name, why in survey.unreadable.items():
            self._left_out[why].append(name)
        for each in list(self.fields):
            if objection := _objection(each):
                self.leave_out([each], objection)

    def leave_out(self, fields: Sequence[Field], why: str) -> None:
        names = dict.fromkeys(each.name for each in fields)
        self._left_out[why] += names
        self.fields = [each for each in self.fields if each.name not in names]

    def narrow(self, events: Sequence[Bools], most_terms: int) -> None:
        """Keep what the data can bear: `events` marks the rows of each kind of event that gets its own effects."""
        kept: list[Floats] = [np.ones(len(events[0]))]
        complete = kept[0] > 0
        for each in sorted(self.fields, key=lambda each: -each.suggests("usual")):
            columns = _columns(each)
            together = complete & each.filled
            if together.mean() < 1 - _MOST_EMPTY:
                self.leave_out([each], "too many empty cells")
            elif len(kept) - 1 + len(columns) > most_terms:
                self.leave_out([each], f"a first fit takes only {counted(most_terms, 'term')} for this many events")
            elif any(_is_thin(each, rows & together) for rows in events):
                self.leave_out([each], "a level has hardly any events")
            elif _are_collinear([*kept, *columns], together):
                self.leave_out([each], "determined by the other covariates")
            else:
                kept, complete = kept + columns, together

    def write(self, page: Page, formula: str | None = None) -> None:
        if self.fields:
            remark = "a * b adds an interaction, C(x) makes a factor, and log(x) and bs(x, df=4) bend a number"
            page.set("covariates", formula or formula_of([each.name for each in self.fields]), remark)
        else:
            page.offer("covariates", "age + sex")
        for why, names in self._left_out.items():
            if names:
                page.comment(f"Left out ({why}): {listed(names, 30, quote='')}")


def _objection(field: Field) -> str | None:
    if field.distinct < 2:
        return "only one value"
    if field.kind == "date":
        return "dates"
    counts_rows = field.distinct >= 20 and (np.diff(field.values) == 1).all()
    if field.suggests("row") or field.suggests("subject") > 2 or counts_rows:
        return "identifiers"
    if field.suggests("group"):
        return "better as strata or cluster"
    if field.kind == "text" and field.distinct > _MOST_LEVELS:
        return "too many levels"
    if (field.suggests("time") or field.suggests("event") or field.suggests("stop")) and not field.suggests("usual"):
        return "may be known only later"
    return None


def _columns(field: Field) -> list[Floats]:
    if field.kind == "number":
        return [field.values]
    return [1.0 * (field.values == level) for level in np.unique(field.values[field.filled])[1:]]


def _is_thin(field: Field, events: Bools) -> bool:
    """Whether an effect would be infinite, or nearly so."""
    values = field.values[events]
    if field.kind == "number":
        ends = np.nanmin(field.values), np.nanmax(field.values)
        return min(int(np.count_nonzero(values != end)) for end in ends) < _LEAST_EVENTS_A_LEVEL
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) < field.distinct or counts.min() < _LEAST_EVENTS_A_LEVEL


def _are_collinear(columns: list[Floats], rows: Bools) -> bool:
    sample = np.flatnonzero(rows)[:: max(1, len(rows) // _RANK_ROWS)]
    matrix = np.array([column[sample] for column in columns]).T
    matrix /= np.maximum(np.abs(matrix).max(axis=0), 1e-300)
    return bool(np.linalg.matrix_rank(matrix, rtol=1e-7) < len(columns))
