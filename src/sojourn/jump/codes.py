"""A component's column as codes: blank, a state, or a censored set of states."""

from itertools import pairwise

import numpy as np
import polars as pl
from msgspec.structs import replace

from sojourn.arrays import Ints
from sojourn.errors import DataError, listed
from sojourn.jump.component import Component
from sojourn.jump.graph import BLANK, Node
from sojourn.records.cells import YES_NO, as_numbers, loosely, spelled
from sojourn.records.table import Table

_UNKNOWN = -1
_BOUND = r"(?s)^(<=|>=|<|>|≤|≥)?\s*(.+)"


def with_states(component: Component, table: Table) -> Component:
    """Fill in the states that the user left out."""
    if component.states is not None:
        return component
    if component.thresholds:
        bounds = [spelled(float(threshold)) for threshold in component.thresholds]
        between = [f"{low} to {high}" for low, high in pairwise(bounds)]
        return replace(component, states=[f"<={bounds[0]}", *between, f">{bounds[-1]}", *component.terminal])
    codes = {loosely(code) for code in component.censored or ()}
    spellings: dict[str, str] = {}
    for level in table.labels(component.name).levels:
        if loosely(level) not in codes and spellings.setdefault(loosely(level), level) != level:
            raise DataError(
                f'{table.name}: {component.name} has both "{spellings[loosely(level)]}" and "{level}". '
                "List its `states`, to say whether these are one state or two."
            )
    if not spellings:
        raise DataError(f"{table.name}: {component.name} is empty in every row. Check the column, or list `states`.")
    return replace(component, states=list(spellings.values()))


def read_codes(node: Node, table: Table) -> Ints:
    """Each row's code. A cell may differ from a state's name by letter case, as 1.0 does from 1, or by its label."""
    names = [*node.states, *node.censored]
    if node.thresholds is not None and not table.is_text(node.name):
        values = table.numbers(node.name)
        codes = np.where(np.isnan(values), BLANK, 1 + np.searchsorted(node.thresholds, values)).astype(np.int16)
        for code in range(len(node.thresholds) + 1, len(names)):
            codes[values == _number(names[code])] = 1 + code
        return codes
    exactly = {name: 1 + i for i, name in enumerate(names)}
    alike = {loosely(name): code for name, code in exactly.items()}
    if len(alike) < len(exactly):
        alike = {}
    elif {YES_NO.get(name, _number(name)) for name in alike} == {0, 1}:
        by_truth = {YES_NO.get(name, _number(name)): code for name, code in alike.items()}
        alike = {name: by_truth[truth] for name, truth in (YES_NO | {"0": 0, "1": 1}).items()}
    stored = table.codes_by_label(node.name)

    def code_of(cell: str) -> int:
        named = exactly.get(cell) or alike.get(loosely(cell)) or exactly.get(stored.get(cell, cell), _UNKNOWN)
        if node.thresholds is not None and (named == _UNKNOWN or named <= len(node.thresholds) + 1):
            measured = _measured(bounds[cell], node.thresholds)
            return named if measured == _UNKNOWN else measured
        return named

    cells, levels = table.labels(node.name)
    if node.thresholds is not None:
        signs, amounts = pl.Series(levels, dtype=pl.String).str.extract_groups(_BOUND).struct.unnest()
        numbers = as_numbers(amounts, table.decimal_comma)
        bounds = {level: (sign, number) for level, sign, number in zip(levels, signs, numbers, strict=True)}
    codes = np.array([*map(code_of, levels), BLANK], np.int16).take(cells)
    if node.thresholds is None:
        cause = f", which is not one of its states ({listed(names)})"
        remedy = "Correct it, leave the cell empty, or add it to the component's `states` or `censored`."
    else:
        cause = f", which does not settle the state given the thresholds {node.thresholds}"
        remedy = "Write a number, leave the cell empty, or add it to the component's `censored`."
    table.refuse(np.flatnonzero(codes == _UNKNOWN), node.name, cause, remedy)
    return codes


def _measured(bound: tuple[str | None, float | None], thresholds: list[float]) -> int:
    """The code of a number, or of a bound such as ("<", 50) that leaves only one state."""
    sign, value = bound
    if value is None or not np.isfinite(value):
        return _UNKNOWN
    state = int(np.searchsorted(thresholds, value, side="right" if sign == ">" else "left"))
    if sign is None:
        return 1 + state
    extreme = 0 if sign in ("<", "<=", "≤") else len(thresholds)
    return 1 + state if state == extreme else _UNKNOWN


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")
