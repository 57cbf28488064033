"""A component's column as codes: blank, a state, or a censored set of states."""

import re
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Ints
from sojourn.errors import DataError, listed
from sojourn.jump.component import Component
from sojourn.jump.graph import BLANK, Node
from sojourn.records.cells import spelled
from sojourn.records.table import Table, folded

_UNKNOWN = -1
_BOUND = re.compile(r"(<=|>=|<|>|\N{LESS-THAN OR EQUAL TO}|\N{GREATER-THAN OR EQUAL TO})?\s*(.+)", re.DOTALL)


def with_states(component: Component, table: Table) -> Component:
    """Fill in the states that the user left out."""
    if component.states is not None:
        return component
    if component.thresholds:
        bounds = [spelled(float(threshold)) for threshold in component.thresholds]
        between = [f"{low} to {high}" for low, high in pairwise(bounds)]
        return replace(component, states=[f"<={bounds[0]}", *between, f">{bounds[-1]}", *component.terminal])
    codes = {_loosely(code) for code in component.censored or ()}
    spellings: dict[str, str] = {}
    for level in table.labels(component.name).levels:
        if _loosely(level) not in codes and spellings.setdefault(_loosely(level), level) != level:
            raise DataError(
                f'{table.name}: {component.name} has both "{spellings[_loosely(level)]}" and "{level}". '
                "List its `states`, to say whether these are one state or two."
            )
    if not spellings:
        raise DataError(f"{table.name}: {component.name} is empty in every row. Check the column, or list `states`.")
    return replace(component, states=list(spellings.values()))


def read_codes(node: Node, table: Table) -> Ints:
    """Each row's code. A cell may differ from a state's name by letter case, or as 1.0 does from 1."""
    names = [*node.states, *node.censored]
    if node.thresholds is not None and not table.is_text(node.name):
        values = table.numbers(node.name)
        codes = np.where(np.isnan(values), BLANK, 1 + np.searchsorted(node.thresholds, values)).astype(np.int16)
        for code in range(len(node.thresholds) + 1, len(names)):
            codes[values == _number(names[code])] = 1 + code
        return codes
    exactly = {name: 1 + i for i, name in enumerate(names)}
    loosely = {_loosely(name): code for name, code in exactly.items()}
    if len(loosely) < len(exactly):
        loosely = {}

    def code_of(cell: str) -> int:
        named = exactly.get(cell) or loosely.get(_loosely(cell), _UNKNOWN)
        if node.thresholds is not None and (named == _UNKNOWN or named <= len(node.thresholds) + 1):
            measured = _measured(cell.replace(",", ".") if table.decimal_comma else cell, node.thresholds)
            return named if measured == _UNKNOWN else measured
        return named

    cells, levels = table.labels(node.name)
    codes = np.array([*map(code_of, levels), BLANK], np.int16)[cells]
    if node.thresholds is None:
        cause = f", which is not one of its states ({listed(names)})"
        remedy = "Correct it, leave the cell empty, or add it to the component's `states` or `censored`."
    else:
        cause = f", which does not settle the state given the thresholds {node.thresholds}"
        remedy = "Write a number, leave the cell empty, or add it to the component's `censored`."
    table.refuse(np.flatnonzero(codes == _UNKNOWN), node.name, cause, remedy)
    return codes


def _measured(cell: str, thresholds: list[float]) -> int:
    """The code of a number, or of a bound such as "<50" that leaves only one state."""
    match = _BOUND.fullmatch(cell)
    if not match or not np.isfinite(value := _number(match[2])):
        return _UNKNOWN
    state = int(np.searchsorted(thresholds, value, side="right" if match[1] == ">" else "left"))
    if match[1] is None:
        return 1 + state
    extreme = 0 if match[1] in ("<", "<=", "\N{LESS-THAN OR EQUAL TO}") else len(thresholds)
    return 1 + state if state == extreme else _UNKNOWN


def _loosely(name: str) -> str:
    number = _number(name)
    return spelled(number) if np.isfinite(number) else folded(name)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")
