"""A table whose columns are read by their role, and whose errors point into the user's own file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats, Ints
from sojourn.errors import DataError, counted, suggestion
from sojourn.records.cells import TRUTH, YES_NO, as_numbers, as_words, date_readings, spelled, tidy

_MICROSECONDS_A_YEAR = 365.25 * 86_400e6


class Labels(NamedTuple):
    """A column of categories: row i is levels[codes[i]], or empty where the code is -1."""

    codes: Ints
    levels: list[str]


def folded(name: str) -> str:
    """The form in which names that differ only by case or stray spaces are equal."""
    return name.strip().casefold()


class Table:
    """Named columns, converted only when a model asks for them.

    `row_names` are the rows' numbers as the user knows them. `frame_kind` is the kind of frame to give back.
    """

    def __init__(
        self,
        name: str,
        columns: list[str],
        fetch: Callable[[int], pl.Series],
        row_names: Sequence[Any],
        *,
        frame_kind: str = "pandas",
        decimal_comma: bool = False,
    ) -> None:
        self.name = name
        self.columns = columns
        self.row_names = row_names
        self.frame_kind = frame_kind
        self._fetch = fetch
        self.decimal_comma = decimal_comma
        self._subject: str | None = None
        self._fetched: dict[int, pl.Series] = {}
        self._values: dict[str, tuple[pl.Series, Ints | None]] = {}
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, column in enumerate(columns):
            self._positions[folded(column)].append(position)

    def __len__(self) -> int:
        return len(self.row_names)

    def __contains__(self, column: str) -> bool:
        return folded(column) in self._positions

    def position(self, column: str) -> int:
        """Find a column by its exact name, or else by another letter case."""
        alike = self._positions.get(folded(column), [])
        found = [position for position in alike if self.columns[position] == column] or alike
        if not found:
            raise DataError(f'{self.name} has no column "{column}". {suggestion(column, self.columns, "columns")}')
        if len(found) > 1:
            raise DataError(f'{self.name} has {len(found)} columns named "{column}". Rename all but one.')
        return found[0]

    def require(self, columns: Iterable[str]) -> None:
        for column in columns:
            self.position(column)

    def place(self, row: int) -> str:
        """Name a row for the start of a message: its file, its number and, once known, its subject."""
        subject = self.cell(self._subject, row) if self._subject else ""
        return f"{self.name}, row {self.row_names[row]}" + (f", subject {subject}" if subject else "")

    def cell(self, column: str, row: int) -> str:
        """A cell as the user wrote it."""
        value = self._raw(column)[int(row)]
        return "" if value is None or value != value else spelled(value).strip().removesuffix(" 00:00:00")

    def refuse(self, rows: Ints, column: str, cause: str, remedy: str) -> None:
        """Raise an error about `column` in the first of `rows`, if there are any."""
        if len(rows):
            cell = self.cell(column, rows[0])
            shown = f'"{cell}"' if cell else "empty"
            others = f" The same goes for {counted(len(rows) - 1, 'other row')}." if len(rows) > 1 else ""
            raise DataError(f"{self.place(rows[0])}: {column} is {shown}{cause}.{others} {remedy}")

    def empty(self, column: str) -> Bools:
        return self._typed(column).is_null().to_numpy()

    def is_text(self, column: str) -> bool:
        return self._read(column)[0].dtype == pl.String

    def is_factor(self, column: str) -> bool:
        """Whether a covariate holds categories. Mostly numbers means numbers, so that a stray word is an error."""
        values, spellings = self._read(column)
        if values.dtype != pl.String:
            return False
        if self._raw(column).dtype in (pl.Categorical, pl.Enum):
            return True
        like_numbers = values.str.contains(r"^[<>=~ ]*[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?%?$")
        like_numbers = like_numbers if spellings is None else like_numbers.gather(spellings)
        return 2 * int(like_numbers.sum()) < like_numbers.count()

    def is_date(self, column: str) -> bool:
        values = self._typed(column)
        if values.dtype == pl.String:
            return any(True for _ in date_readings(values.drop_nulls().head(1), None))
        return values.dtype in (pl.Date, pl.Datetime)

    def numbers(self, column: str, remedy: str = "Correct it, or leave the cell empty.") -> Floats:
        """Finite numbers, with NaN for empty cells. The array may be the user's own: do not write to it."""
        values = self._typed(column)
        if values.dtype == pl.String:
            read = as_numbers(values, self.decimal_comma)
            self.refuse(_unread(values, read), column, ", which is not a plain number", remedy)
            values = read
        elif not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
            raise DataError(f"{self.name}: {column} holds values of type {values.dtype}. Convert them to numbers.")
        numbers = values.cast(pl.Float64).to_numpy()
        self.refuse(np.flatnonzero(np.isinf(numbers)), column, ", which is not finite", remedy)
        return numbers

    def plain_numbers(self, columns: Sequence[str]) -> Floats | None:
        """The (rows, columns) matrix, if every cell is text that spells a finite number. Fast for many columns."""
        cells = [self._fetch(self.position(column)) for column in columns]
        if self.decimal_comma or any(each.dtype != pl.String for each in cells):
            return None
        numbers = pl.concat(cells, rechunk=False).cast(pl.Float64, strict=False).to_numpy()
        return numbers.reshape(len(columns), -1).T if np.isfinite(numbers).all() else None

    def flags(self, column: str) -> Floats:
        """Numbers, where yes and true are 1, and no and false are 0."""
        values = self._typed(column)
        if values.dtype != pl.String:
            return self.numbers(column)
        read = as_words(values, YES_NO).fill_null(as_numbers(values, self.decimal_comma))
        self.refuse(_unread(values, read), column, "", "Write 1, yes or true for an event; 0, no or false for none.")
        return read.to_numpy()

    def years(self, column: str, day_first: bool | None = None) -> Floats:
        """Dates, as years of 365.25 days since 1970."""
        dates = self._typed(column)
        if dates.dtype == pl.String:
            dates = self._dates(column, dates, day_first)
        return dates.cast(pl.Datetime("us")).dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_A_YEAR

    def labels(self, column: str) -> Labels:
        """Categories, in order of value if all are numbers, and of code point otherwise."""
        values, spellings = self._read(column)
        filled = values.is_not_null().to_numpy()
        levels, places = np.unique(values.drop_nulls().to_numpy(), return_inverse=True)
        codes = np.full(len(values), -1, np.int32)
        codes[filled] = places
        return Labels(codes if spellings is None else codes[spellings], [spelled(level) for level in levels.tolist()])

    def subjects(self, column: str) -> Ints:
        """Number the subjects from 0 in order of their ids, with -1 for empty. Later errors name the subject."""
        self._subject = column
        ids = self._raw(column)
        if ids.dtype.is_integer() and not ids.null_count() and ids.is_sorted():
            return np.cumsum(np.diff(ids.to_numpy(), prepend=ids.to_numpy()[:1]) != 0)
        ids = ids.cast(pl.Float64).fill_nan(None) if ids.dtype.is_float() else ids
        if not ids.dtype.is_numeric():
            ids = tidy(ids)
            whole = ids.cast(pl.Int64, strict=False)
            # Ids that are plainly whole numbers sort as numbers, so that a file and its frame give the same folds.
            ids = whole if whole.cast(pl.String).equals(ids) else ids
        return ids.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1

    def values(self, column: str, rows: Ints) -> pl.Series:
        return self._typed(column).gather(rows)

    def with_default(self, column: str, values: pl.Series) -> "Table":
        """This table, with `values` for a column that it lacks."""
        if column in self:
            return self

        def fetch(position: int) -> pl.Series:
            return self._fetch(position) if position < len(self.columns) else values

        options: dict[str, Any] = {"frame_kind": self.frame_kind, "decimal_comma": self.decimal_comma}
        return Table(self.name, [*self.columns, column], fetch, self.row_names, **options)

    def ids(self, column: str, rows: Ints) -> pl.Series:
        """The subjects of `rows`, as the user wrote them."""
        ids = self._raw(column).gather(rows)
        return ids if ids.dtype.is_numeric() else tidy(ids)

    def _raw(self, column: str) -> pl.Series:
        position = self.position(column)
        if position not in self._fetched:
            self._fetched[position] = self._fetch(position)
        return self._fetched[position]

    def _typed(self, column: str) -> pl.Series:
        """A column as numbers if every cell is one, and otherwise as tidy text or dates; empty cells are null."""
        values, spellings = self._read(column)
        return values if spellings is None else values.gather(spellings)

    def _read(self, column: str) -> tuple[pl.Series, Ints | None]:
        """Typed values: of each row, or of each distinct spelling along with each row's spelling."""
        if column not in self._values:
            raw, spellings = self._raw(column), None
            values = raw.cast(pl.Float64, strict=False) if raw.dtype == pl.String else raw
            if raw.dtype in (pl.Categorical, pl.Enum) or values.null_count() > raw.null_count():
                distinct = raw.drop_nulls().unique().cast(pl.String)
                spellings = raw.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(distinct)).to_numpy()
                values = tidy(distinct.extend_constant(None, 1))
                if raw.dtype == pl.String:
                    values = self._numbers_or_text(values)
            self._values[column] = values.fill_nan(None) if values.dtype.is_float() else values, spellings
        return self._values[column]

    def _numbers_or_text(self, text: pl.Series) -> pl.Series:
        for values in (as_numbers(text, self.decimal_comma), as_words(text, TRUTH) > 0):
            if values.null_count() == text.null_count():
                return values
        return text

    def _dates(self, column: str, text: pl.Series, day_first: bool | None) -> pl.Series:
        readings = sorted(date_readings(text, day_first), key=pl.Series.null_count)
        unread = _unread(text, readings[0]) if readings else np.flatnonzero(~self.empty(column))
        self.refuse(unread, column, ", which is not a date in this column's spelling", "Write dates as 2024-01-31.")
        for other in readings[1:]:
            if other.null_count() == text.null_count():
                differ = (other != readings[0]).arg_true().to_numpy()[:1]
                cause = ", and no row shows whether the day or the month comes first"
                self.refuse(differ, column, cause, "Set day_first to true or false.")
        return readings[0]


def _unread(text: pl.Series, read: pl.Series) -> Ints:
    return (read.is_null() & text.is_not_null()).arg_true().to_numpy()
