"""What each column of a table holds, and what its name suggests."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.errors import DataError
from sojourn.records.table import Table

_UNITS = "(day|week|month|year|yr|mo|hour)s?"
# Words of a column's name, from the surest sign of each role to the least sure.
_SIGNS = {
    "subject": ["id|u?subjid|(p|pt|pat|patient|subject)(id|num|no|nr)|mrn|patnr", "patient|subject|subj|person|pat|pt"],
    "row": ["rownames?|unnamed|obs|index|row|enum|seq"],
    "entry": ["t?start|entry|begin|enter|time1|t0"],
    "stop": ["t?stop|exit|end|time2|t1"],
    "time": [
        "(fu|surv|os)?time|aval|lenfol|tt[erp]",
        f"{_UNITS}|duration|t|fu|follow.*|(?!pro).*time|.*days|.*months|.*years",
    ],
    "visit": ["visit|date|wave"],
    "event": [
        "(fu)?stat(us)?|event|dead|death|died|delta|cens.*|cnsr",
        ".*stat(us)?|outcome|relapse|recur.*|fail.*|os",
    ],
    "censored": ["censor(ed|ing)?|cnsr|alive"],
    "state": ["state"],
    "birth": ["birth|born|dob|birthdate"],
    "group": ["inst(itution)?|cent(er|re)|site|hospital|clinic|litter|family"],
    "usual": ["treat.*|trt|arm|rx|group|drug|therapy", "age|sex|gender|female|male"],
}
DEATHS = ("dead", "death", "died", "deceased")


@dataclass(frozen=True)
class Field:
    table: Table
    name: str
    kind: Literal["number", "date", "text"]
    values: Floats  # years for dates, and the level's number for text; NaN where empty

    @cached_property
    def filled(self) -> Bools:
        return ~np.isnan(self.values)

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.values[self.filled]))

    def suggests(self, role: str) -> float:
        return _strength(self.name, role)

    def varies_within(self, subject: Ints) -> bool:
        filled = self.filled & (subject >= 0)
        one = np.empty(subject.max() + 1)
        one[subject[filled]] = self.values[filled]
        return bool((one[subject[filled]] != self.values[filled]).any())


class Survey:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.fields: list[Field] = []
        self.unreadable: dict[str, str] = {}  # why, by name
        self.day_first_is_open = False
        for name in dict.fromkeys(filter(None, table.columns)):
            try:
                self.fields.append(self._field(name))
            except DataError as error:
                where = f"row {table.row_names[error.rows[0]]}" if len(error.rows) else "it"
                self.unreadable[name] = f"{where} cannot be read"

    def named(self, name: str) -> Field:
        """A column that the user chose. If it cannot be read, the error says why."""
        return self._field(self.table.columns[self.table.position(name)])

    def ranked(self, role: str) -> list[Field]:
        """The columns whose names suggest a role, the likeliest first."""
        return sorted((each for each in self.fields if each.suggests(role)), key=lambda each: -each.suggests(role))

    def _field(self, name: str) -> Field:
        table = self.table
        if table.is_date(name):
            try:
                return Field(table, name, "date", table.years(name))
            except DataError:
                years = table.years(name, day_first=True)
                self.day_first_is_open = True
                return Field(table, name, "date", years)
        if table.is_factor(name) or (table.is_text(name) and _strength(name, "subject")):
            codes = table.labels(name).codes
            return Field(table, name, "text", np.where(codes < 0, np.nan, codes))
        return Field(table, name, "number", table.numbers(name))


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).casefold())


def _strength(name: str, role: str) -> float:
    """How strongly a name suggests a role; 0 if not at all. Other words beside the sign weaken it."""
    words = words_of(name)
    for rank, sign in enumerate(_SIGNS[role]):
        if any(re.fullmatch(sign, word) for word in words):
            return 2 - rank + 1 / len(words)
    return 0.0
