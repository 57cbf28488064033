"""Terms as columns of numbers. Levels and knots are fixed once, so that new data is coded as the old was."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import compress, product, starmap
from math import prod
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine import threads
from sojourn.errors import DataError, ModelError, listed
from sojourn.records.cells import spelled
from sojourn.records.formula import Term, Variable, columns_of
from sojourn.records.large.portions import Excerpt, Rows, rows_in
from sojourn.records.table import LONG_TABLE, Table, folded

MAX_LEVELS = 1_000
MAX_ADDED_COLUMNS = 20_000


class Coding(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a variable becomes parts: a dummy for each of `levels`, a cubic B-spline basis on `knots`, or itself."""

    variable: Variable
    levels: tuple[str, ...] | None = None
    knots: tuple[float, ...] | None = None

    @property
    def part_names(self) -> list[str]:
        if self.levels is not None:
            return [f"{self.variable.expression.columns[0]}[{level}]" for level in self.levels]
        if self.knots is not None:
            return [f"{self.variable.text}[{i}]" for i in range(len(self.knots) - 4)]
        return [self.variable.text]


class Design(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each column is a product of parts, given as (index of the coding, index of its part)."""

    codings: list[Coding]
    columns: list[list[tuple[int, int]]]

    @property
    def names(self) -> list[str]:
        parts = [coding.part_names for coding in self.codings]
        return [":".join(parts[coding][part] for coding, part in column) for column in self.columns]

    @property
    def table_columns(self) -> list[str]:
        return list(dict.fromkeys(name for coding in self.codings for name in coding.variable.expression.columns))

    def is_sound(self) -> bool:
        """Whether a saved one can be applied."""
        parts = [len(coding.part_names) for coding in self.codings]
        knots = [coding.knots for coding in self.codings if coding.knots is not None]
        return (
            all(0 <= at < len(parts) and 0 <= part < parts[at] for column in self.columns for at, part in column)
            and all(len(own) >= 8 and own[0] == own[3] < own[-4] == own[-1] and min(np.diff(own)) >= 0 for own in knots)
            and all(coding.variable.expression.columns for coding in self.codings)
        )

    def matrix(self, table: Table, rows: Rows, length: int) -> Floats:
        """The (length, columns) matrix, in Fortran order. No used cell of `rows` may be empty."""
        return stacked(self.values(table, rows, length), length)

    def values(self, table: Table, rows: Rows, length: int) -> list[np.ndarray]:
        """The columns of the `matrix`, as numbers or truth values. They may be the table's own."""
        used = sorted({coding for column in self.columns for coding, _ in column})
        mapped: Any = threads.each if length > LONG_TABLE else map
        values = dict(zip(used, mapped(lambda index: _values(self.codings[index], table, rows), used), strict=True))

        def factor(index: int, part: int) -> Any:
            coding, value = self.codings[index], values[index]
            return value == part if coding.levels else value[:, part] if coding.knots else value

        def product_of(column: list[tuple[int, int]]) -> Any:
            return reduce(np.multiply, starmap(factor, column)) if column else np.ones(length, bool)

        return list(mapped(product_of, self.columns))


def stacked(columns: Sequence[np.ndarray], length: int) -> Floats:
    """As a (length, columns) matrix in Fortran order."""
    matrix = np.empty((length, len(columns)), order="F")
    mapped: Any = threads.each if length > LONG_TABLE else map
    list(mapped(lambda position: np.copyto(matrix[:, position], columns[position]), range(len(columns))))
    return matrix


class Sighting(NamedTuple):
    """What some rows show of a variable."""

    excerpt: Excerpt | None  # None for plain numbers
    votes: int  # the number of rows if they look like categories, and minus that if not

    @classmethod
    def of(cls, variable: Variable, table: Table, rows: Rows) -> "Sighting":
        expression = variable.expression
        if expression.spline_columns:
            return cls(Excerpt.of_all(table, expression.columns, rows), 0)
        column = expression.columns[0]
        if not expression.is_factor and (variable.computed or not (table.is_text(column) or table.is_factor(column))):
            return cls(None, 0 if variable.computed or table.is_blank(column) else -len(table))
        excerpt = Excerpt.of_distinct(table, [column], rows_in(column, rows), MAX_LEVELS + 1)
        return cls(excerpt, len(table) if expression.is_factor or table.is_factor(column) else -len(table))


def variables_of(terms: Iterable[Term]) -> list[Variable]:
    return list(dict.fromkeys(each for term in terms for each in term))


def coding_of(variable: Variable, sightings: Sequence[Sighting]) -> Coding:
    """From what each partition shows."""
    excerpts = [each.excerpt for each in sightings if each.excerpt]
    if not excerpts or sum(each.votes for each in sightings) < 0:
        return Coding(variable)
    return _coding(variable, *Excerpt.joined(excerpts))


def learn_design(terms: Sequence[Term], table: Table, rows: Rows) -> Design:
    """Fix the coding of `terms` on `rows`."""
    return design_of(terms, {each: coding_of(each, [Sighting.of(each, table, rows)]) for each in variables_of(terms)})


def width_in(terms: Sequence[Term], sample: Table) -> int:
    """About how many columns the terms make, judged from some rows. The whole table will tell of any fault."""
    try:
        is_filled = ~np.any([np.zeros(len(sample), bool), *map(sample.empty, columns_of(terms))], axis=0)
        return len(learn_design(terms, sample, np.flatnonzero(is_filled)).columns if is_filled.any() else terms)
    except DataError:
        return len(terms)


def design_of(terms: Sequence[Term], known: Mapping[Variable, Coding]) -> Design:
    positions = {variable: i for i, variable in enumerate(variables_of(terms))}
    codings = [known[variable] for variable in positions]
    present = {frozenset(term) for term in [(), *terms]}
    columns: list[list[tuple[int, int]]] = []
    for term in terms:
        choices = []
        for variable in term:
            count = len(codings[positions[variable]].part_names)
            # The first part is left out where the rest of the term already spans it, as R does.
            spanned = count > 1 and frozenset(term) - {variable} in present
            choices.append([(positions[variable], part) for part in range(spanned, count)])
        if len(columns) + prod(map(len, choices)) > len(terms) + MAX_ADDED_COLUMNS:
            raise ModelError(
                f"With {':'.join(variable.text for variable in term)}, factors and splines add more than "
                f"{MAX_ADDED_COLUMNS:,} columns. Merge levels, or ask for fewer interactions."
            )
        columns += [list(parts[::-1]) for parts in product(*choices[::-1])]
    return Design(codings, columns)


def _coding(variable: Variable, table: Table, rows: Rows) -> Coding:
    expression = variable.expression
    column = expression.columns[0]
    if expression.spline_columns:
        values = _computed(variable, table, rows)
        knots = np.unique(np.quantile(values, np.linspace(0, 1, expression.spline_columns - 1))).tolist()
        if len(knots) < 2:
            raise DataError(f"{table.name}: {variable.text} needs a column that varies. Remove the term.")
        return Coding(variable, knots=(*knots[:1] * 3, *knots, *knots[-1:] * 3))
    codes, levels = table.labels(column)
    levels = list(compress(levels, np.bincount(_picked(codes, rows_in(column, rows)) + 1)[1:].tolist()))
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{table.name}: {column} has {len(levels):,} different values ({listed(levels, 3)}), and a factor may "
            f"have {MAX_LEVELS:,}. If it is an identifier, leave it out; otherwise merge its levels."
        )
    if not expression.is_factor:
        _refuse_other_case(table, column, levels)
    if expression.reference is not None:
        if (reference := spelled(expression.reference)) not in levels:
            raise DataError(f"{table.name}: {variable.text} names a reference that is not among {listed(levels)}.")
        levels.sort(key=lambda level: level != reference)
    return Coding(variable, tuple(levels))


def _refuse_other_case(table: Table, column: str, levels: list[str]) -> None:
    """The level "Male" beside "male" is a slip, but the genotypes "Aa" and "AA" are not: only the user can say."""
    first_spelling: dict[str, str] = {}
    for level in levels:
        if (other := first_spelling.setdefault(folded(level), level)) != level:
            codes, everything = table.labels(column)
            table.refuse(
                np.flatnonzero(codes == everything.index(level))[:1],
                column,
                f' here and "{other}" elsewhere',
                f"Spell them alike or, if they are different levels, write C({column}) in the formula.",
            )


def _values(coding: Coding, table: Table, rows: Rows) -> np.ndarray:
    """A factor's codes, a spline's basis or a number, for each row."""
    if coding.levels is not None:
        column = coding.variable.expression.columns[0]
        codes, levels = table.labels(column)
        known = {folded(level): i for i, level in enumerate(coding.levels)}
        known |= {level: i for i, level in enumerate(coding.levels)}
        recoded = np.array([known.get(level, known.get(folded(level), -1)) for level in levels] + [-1], np.int16)
        used = rows_in(column, rows)
        values: np.ndarray = recoded.take(_picked(codes, used))
        if -1 in recoded[:-1]:
            remedy = f"Use one of {listed(coding.levels)}, or fit again with this level."
            table.refuse(used[values < 0], column, ", a level that the fit has not seen", remedy)
        return values
    values = _computed(coding.variable, table, rows)
    if coding.knots is None:
        return values
    from scipy.interpolate import BSpline

    return BSpline.design_matrix(np.clip(values, coding.knots[0], coding.knots[-1]), coding.knots, 3).toarray()


def _picked(values: np.ndarray, rows: Ints) -> np.ndarray:
    """With no copy, if the rows are the whole table in order."""
    return values if len(rows) == len(values) > 3_000 and (rows[1:] > rows[:-1]).all() else values.take(rows)


def _computed(variable: Variable, table: Table, rows: Rows) -> Floats:
    def numbers(column: str) -> Floats:
        remedy = f"Correct it or leave the cell empty; if the column holds categories, write C({column})."
        return _picked(table.numbers(column, remedy), rows_in(column, rows))

    if not variable.computed:
        return numbers(variable.text)
    with np.errstate(all="ignore"):
        values: Floats = variable.expression.compute(numbers)
    column = variable.expression.columns[0]
    bad = rows_in(column, rows)[~np.isfinite(values)]
    table.refuse(bad, column, f", so {variable.text} is not a finite number", "Correct it, or change the formula.")
    return values
