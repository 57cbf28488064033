"""The states and jumps that a column of visits seems to have."""

import re
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Ints
from sojourn.drafts.roles import Guess
from sojourn.drafts.survey import DEATHS, Field
from sojourn.jump.possible import closure
from sojourn.records.cells import folded

_UNKNOWN = re.compile(r"9?9[89]|-9+|unknown")
_USUAL_REFERENCES = ("alive", "well", "healthy", "none", "normal", "absent", "no", "negative")
_LEAST_DIRECT = 10  # changes, for a jump that other jumps could explain


class Course(NamedTuple):
    field: Field
    states: list[str]
    unknown: list[str]  # codes for a state that was not found out
    threshold: float | None
    terminal: Bools
    jumps: Bools  # (from, to)
    events: list[Bools]  # for each jump, the rows that it was next seen after

    @classmethod
    def of(cls, field: Field, guess: Guess, order: Ints, threshold: float | None = None) -> "Course":
        """`order` sorts the rows by subject and time."""
        if threshold is None:
            codes, levels = field.table.labels(field.name)
        else:
            codes, levels = np.where(field.filled, field.values > threshold, -1), ["low", "high"]
        spellings = {folded(level): level for level in reversed(levels)}
        unknown = [level for key, level in spellings.items() if _UNKNOWN.fullmatch(key) and len(spellings) > 2]
        states = [level for level in levels if spellings[folded(level)] == level and level not in unknown]
        states.sort(key=lambda state: (folded(state) not in _USUAL_REFERENCES) + (folded(state) in DEATHS))
        places = {folded(state): i for i, state in enumerate(states)}
        codes = np.array([*(places.get(folded(level), -1) for level in levels), -1])[codes]

        seen = order[codes[order] >= 0]
        follows = np.diff(guess.owners[seen]) == 0
        earlier, later = seen[:-1][follows], seen[1:][follows]
        counts = np.zeros((len(states), len(states)), int)
        np.add.at(counts, (codes[earlier], codes[later]), 1)
        is_dead = np.array([folded(state) in DEATHS for state in states])
        terminal = (counts.sum(axis=1) == 0) & ((counts.sum(axis=0) >= 3) | is_dead)
        np.fill_diagonal(counts, 0)
        jumps = _jumps(counts, terminal, is_ordered=field.kind == "number")
        events = []
        for source, target in np.argwhere(jumps):
            events.append(np.zeros(len(codes), bool))
            events[-1][earlier[(codes[earlier] == source) & (codes[later] == target)]] = True
        return cls(field, states, unknown, threshold, terminal, jumps, events)

    @property
    def fewest_events(self) -> int:
        return min((int(each.sum()) for each in self.events), default=0)


def _jumps(counts: Ints, terminal: Bools, is_ordered: bool) -> Bools:
    """The fewest that explain the changes. Between visits, a grade that seems skipped was usually passed through."""
    distances = np.abs(np.subtract.outer(*[np.arange(len(counts))] * 2))
    jumps = (counts >= _LEAST_DIRECT) & (terminal | (not is_ordered))
    jumps |= (counts > 0) & (distances == 1) & is_ordered
    for source, target in sorted(np.argwhere(counts).tolist(), key=lambda pair: -counts[pair[0], pair[1]]):
        jumps[source, target] |= not closure(jumps)[source, target]
    return jumps
