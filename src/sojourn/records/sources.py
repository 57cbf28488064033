"""What `fit(X, y)` was given: a table, or a matrix with the outcomes beside it."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Ints
from sojourn.errors import DataError, ModelError, listed, suggestion
from sojourn.records.cells import folded_columns
from sojourn.records.design import Coding, Design, learn_design, stacked
from sojourn.records.formula import Formula, Term, columns_of, columns_removed, parse_formula, uses_rest
from sojourn.records.reading import read_table
from sojourn.records.table import Table, folded

SAMPLE_WEIGHT = "sample_weight"
_MANY_COLUMNS = 30
_ID_NAME = re.compile(
    r"(?i:(.*[_. ])?(id|mrn|ssn)|id[_. ].*|p(at)?id|patient|subject|rownames?|unnamed: 0)|.*[a-z]I[dD]"
)


@dataclass(frozen=True)
class Source:
    """`tables` hold the named columns, and the first that has a name wins. The last holds the covariates."""

    tables: list[Table]
    given: Any  # X itself
    is_matrix: bool
    y_roles: dict[str, str]  # the roles that the fields of a structured y play
    prescriptions: Any = None

    @classmethod
    def open(cls, X: Any, y: Any = None, sample_weight: Any = None, wanted: Collection[str] = ()) -> "Source":
        X, prescriptions = X if isinstance(X, tuple) and len(X) == 2 else (X, None)
        is_matrix = is_a_matrix(X)
        if is_matrix:
            X = _as_matrix(X)
        tables = [Table("X", [], lambda _: pl.Series(), range(X.shape[0])) if is_matrix else read_table(X, wanted)]
        y_roles: dict[str, str] = {}
        if isinstance(y, np.ndarray | list | tuple) or getattr(y, "ndim", 2) == 1:
            y_roles = _roles_in(y)
            y = pl.DataFrame({name: np.ascontiguousarray(y[name]) for name in y_roles.values()})
        weights = None if sample_weight is None else pl.DataFrame({SAMPLE_WEIGHT: np.asarray(sample_weight)})
        for name, beside in (("y", y), (SAMPLE_WEIGHT, weights)):
            if beside is not None:
                tables.insert(0, table := read_table(beside, wanted))
                table.name = name
                if len(table) != len(tables[-1]):
                    raise DataError(f"X has {len(tables[-1]):,} rows and {name} has {len(table):,}. Give as many.")
        return cls(tables, X, is_matrix, y_roles, prescriptions)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, column: str) -> bool:
        return any(column in table for table in self.tables)

    @property
    def table(self) -> Table:
        return self.tables[-1]

    def holding(self, column: str) -> Table:
        named = [table for table in self.tables if table.columns and table.name != SAMPLE_WEIGHT]
        if not named and column not in self:
            raise DataError(f'X is a matrix, so it has no column "{column}". Give y as a frame that has it.')
        return next((table for table in self.tables if column in table), None) or (named or self.tables)[-1]


class Covariates:
    """The covariates of a source: a matrix as it stands, or a formula's terms."""

    def __init__(self, source: Source, terms: Sequence[Term]) -> None:
        self.source, self.terms = source, terms
        self._columns = columns_of(terms)
        self._plain = source.given if source.is_matrix else self._numeric_frame()

    @classmethod
    def from_formula(cls, source: Source, formula: Formula, taken: Collection[str]) -> "Covariates":
        """A dot stands for every column that is not `taken`. So does no formula, when y is given."""
        if source.is_matrix:
            if formula not in (None, "."):
                raise ModelError("covariates names columns, but X is a matrix. Give a frame, or leave covariates out.")
            return cls(source, [])
        formula = "." if formula is None and any(table.name == "y" for table in source.tables[:-1]) else formula
        if not uses_rest(formula):
            return cls(source, parse_formula(formula))
        others = folded_columns(taken)
        rest = [name for name in source.table.columns if name and folded(name) not in others]
        covariates = cls(source, parse_formula(formula, rest))
        for name in columns_removed(str(formula)):
            if name not in source.table.columns and folded(name) not in others:
                hint = suggestion(name, rest, "columns")
                raise DataError(f'{source.table.name} has no column "{name}" for the formula to leave out. {hint}')
        covariates._refuse_identifiers(str(formula))
        return covariates

    @classmethod
    def from_design(cls, source: Source, design: Design | None, width: int) -> "Covariates":
        """The covariates that a fit with `width` columns needs."""
        if design is None and not source.is_matrix:
            raise DataError("The model was fitted on a matrix. Give a matrix here too.")
        if source.is_matrix and source.given.shape[1] != width:
            raise DataError(f"X has {source.given.shape[1]:,} columns, and the model was fitted on {width:,}.")
        terms = [] if design is None or source.is_matrix else [(coding.variable,) for coding in design.codings]
        return cls(source, terms)

    def empty_cells(self) -> dict[str, Bools]:
        """Of the columns that have any."""
        if self._plain is None:
            self.source.table.require(self._columns)
            return self.source.table.gaps(self._columns)
        return {}

    def design(self, rows: Ints) -> Design | None:
        if self.source.is_matrix:
            return None
        if self._plain is None:
            return learn_design(self.terms, self.source.table, rows)
        return Design([Coding(term[0]) for term in self.terms], [[(i, 0)] for i in range(len(self.terms))])

    def values(self, design: Design | None, rows: Ints) -> tuple[Any, Ints]:
        """A dense or sparse matrix or a list of columns, and where in it `rows` are. What is at hand is not copied."""
        if self.source.is_matrix or design is None:
            return self._plain, rows
        if self._plain is not None:
            columns = [[(i, 0)] for i in range(len(design.codings))]
            if design.columns == columns and design.names == self._columns:
                return self._plain, rows
        places = np.arange(len(rows))
        if len(rows) == len(self.source):  # the table's own order is the quickest to read in
            rows, places = places, rows
        return design.values(self.source.table, rows, len(rows)) or np.empty((len(rows), 0)), places

    def _numeric_frame(self) -> Any:
        """Plain columns of numbers with no empty cell are taken in one piece, which matters when there are many."""
        frame, columns = self.source.given, self._columns
        if len(columns) < _MANY_COLUMNS or any(len(term) > 1 or term[0].computed for term in self.terms):
            return None
        names = self.source.table.columns
        if len(set(names)) < len(names) or not set(columns) <= set(names):
            return None
        if isinstance(frame, pl.DataFrame):
            chosen = frame[columns]
            matrix = chosen.to_numpy() if all(kind.is_numeric() for kind in set(chosen.dtypes)) else None
        elif (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
            kinds = dict(zip(names, frame.dtypes.tolist(), strict=True))
            is_plain = all(isinstance(kinds[name], np.dtype) and kinds[name].kind in "iufb" for name in columns)
            matrix = frame.set_axis(names, axis=1)[columns].to_numpy(float) if is_plain else None
        else:
            matrix = self.source.table.plain_numbers(columns)
        return None if matrix is None or not np.isfinite(matrix.sum()) else _as_matrix(matrix)

    def _refuse_identifiers(self, formula: str) -> None:
        table, columns = self.source.table, self._columns
        if self._plain is not None:
            whole = (self._plain[:5] % 1 == 0).all(axis=0) & np.diff(np.sort(self._plain[:20], 0), axis=0).all(axis=0)
            columns = [name for name, maybe in zip(columns, whole, strict=True) if maybe or _ID_NAME.fullmatch(name)]
        if suspects := [name for name in columns if _is_identifier(table, name) and not _names(formula, name)]:
            raise DataError(
                f'{table.name}: covariates = "." would use {listed(suspects)}, which looks like an identifier. Name it '
                f'as the subject, or write ". - {suspects[0]}" to leave it out, or ". + {suspects[0]}" to keep it.'
            )


def is_a_matrix(X: Any) -> bool:
    """The type is asked, since a pandas frame is slow to say that it lacks an attribute."""
    return isinstance(X, np.ndarray | list) or hasattr(type(X), "tocsr")


def matrix_of(values: Any, rows: Ints | None = None) -> Any:
    """What `Covariates.values` gives, or some `rows` of it, as a matrix whose rows can be picked."""
    if isinstance(values, list):
        columns = values if rows is None else [column.take(rows) for column in values]
        return stacked(columns, len(columns[0]))
    matrix = values if isinstance(values, np.ndarray) else values.tocsr()
    return matrix if rows is None else matrix[rows]


def _names(formula: str, column: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(column)}(?![\w.])", formula) is not None


def _is_identifier(table: Table, column: str) -> bool:
    """Whether a column is named like an id, or numbers the rows, or is text that seldom repeats."""
    named = _ID_NAME.fullmatch(column) is not None
    if table.is_factor(column):
        return len(table.labels(column).levels) > (10 if named else max(20, len(table) / 2))
    values = table.numbers(column)
    if (values[:100] % 1 > 0).any():
        return False
    distinct = len(np.unique(values))
    return distinct > 10 if named else distinct == len(table) >= 20 and np.ptp(values) == len(table) - 1


def _as_matrix(X: Any) -> Any:
    try:
        matrix = (X if X.format in ("csr", "csc") else X.tocsr()) if hasattr(X, "tocsr") else np.asarray(X, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"X is not a matrix of numbers ({error}). Give a frame if it has text columns.") from None
    if matrix.ndim != 2:
        raise DataError(f"X has the shape {matrix.shape}. Give a row for each record and a column for each covariate.")
    return matrix


def _roles_in(y: Any) -> dict[str, str]:
    names = getattr(getattr(y, "dtype", None), "names", None) or ()
    if len(names) not in (2, 3) or y.ndim != 1:
        raise DataError(
            "y must be a structured array with the fields (event, time) or (event, entry, time), as scikit-survival's "
            "Surv makes, or a frame with the columns that the settings name."
        )
    return dict(zip(("event", "time") if len(names) == 2 else ("event", "entry", "time"), names, strict=True))
