"""A table whose columns are read by their role, and whose errors point into the user's own file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine import threads
from sojourn.errors import DataError, counted, suggestion
from sojourn.records.cells import (
    LIKE_NUMBER,
    YES_NO,
    are_categories,
    as_numbers,
    as_words,
    condition,
    doubt_about,
    folded,
    spelled,
    tidy,
)
from sojourn.records.column import Cells, Column, Labels, series_of
from sojourn.records.dates import EARLIEST_DATE, LIKE_DATE, date_readings, typed_dates
from sojourn.records.ids import number_subjects

LONG_TABLE = 50_000  # rows, from which threads pay

_MICROSECONDS_A_YEAR = 365.25 * 86_400e6


class Table:
    """Named columns, converted only when a model asks for them. A name may be a condition, such as "status == 2".

    row_names: the rows' numbers as the user knows them.
    frame_kind: the kind of frame to give back.
    written: fetches a column as its text, where `fetch` has made numbers of it.
    value_labels: by a column's position, the label of each code.
    """

    def __init__(
        self,
        name: str,
        columns: list[str],
        fetch: Callable[[int], Cells],
        row_names: Sequence[Any],
        *,
        frame_kind: str = "pandas",
        decimal_comma: bool = False,
        written: Callable[[int], pl.Series] | None = None,
        value_labels: Mapping[int, Mapping[str, str]] | None = None,
    ) -> None:
        self.name = name
        self.columns = columns
        self.row_names = row_names
        self.frame_kind = frame_kind
        self._cells = fetch
        self.decimal_comma = decimal_comma
        self._written = written
        self.value_labels = value_labels or {}
        self._subject: str | None = None
        self._fetched: dict[int, Cells] = {}
        self._raw: dict[int, pl.Series] = {}
        self._columns: dict[str, Column] = {}
        self._labels: dict[str, Labels] = {}
        self._subjects: dict[str, Ints] = {}
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, column in enumerate(columns):
            self._positions[folded(column)].append(position)

    def __len__(self) -> int:
        return len(self.row_names)

    def __contains__(self, column: str) -> bool:
        return folded(self._meant(column)[0]) in self._positions

    def position(self, column: str) -> int:
        """Find a column by its exact name, or else by another letter case."""
        if len(alike := self._positions.get(folded(column), [])) == 1:
            return alike[0]
        column = self._meant(column)[0]
        alike = self._positions.get(folded(column), [])
        found = [position for position in alike if self.columns[position] == column] or alike
        if not found:
            raise DataError(self.lacks(column), column=column)
        if len(found) > 1:
            raise DataError(
                f'{self.name} has {len(found)} columns named "{column}". Rename all but one.', column=column
            )
        return found[0]

    def lacks(self, column: str) -> str:
        return f'{self.name} has no column "{column}". {suggestion(column, filter(None, self.columns), "columns")}'

    def require(self, columns: Iterable[str]) -> None:
        for column in columns:
            self.position(column)

    def read_ahead(self, columns: Iterable[str], subject: str | None) -> None:
        """Convert a long table's columns side by side. Any fault waits until its column is asked for."""

        def read(column: str) -> None:
            with suppress(DataError):
                if column == subject:
                    self._numbered(column)
                elif self.is_text(column):
                    self.labels(column)

        if len(self) > LONG_TABLE:
            list(threads.each(read, list(dict.fromkeys(filter(None, [subject, *columns])))))

    def place(self, row: int) -> str:
        """Name a row for the start of a message: its file, its number and, once known, its subject."""
        subject = _shown(self.ids(self._subject, np.array([row]))[0]) if self._subject else ""
        return f"{self.name}, row {self.row_names[row]}" + (f", subject {subject}" if subject else "")

    def cell(self, column: str, row: int) -> str:
        """A cell as the user knows it."""
        text = _shown(self.as_written(column)[int(row)])
        return self.value_labels.get(self.position(column), {}).get(text) or text

    def refuse(self, rows: Ints, column: str, cause: str, remedy: str) -> None:
        """Raise an error about `column` in the first of `rows`, if there are any."""
        if len(rows):
            cell = self.cell(column, rows[0])
            shown = f'"{cell[:200]}"' if cell else "empty"
            others = f" The same goes for {counted(len(rows) - 1, 'other row')}." if len(rows) > 1 else ""
            message = f"{self.place(rows[0])}: {self._meant(column)[0]} is {shown}{cause}.{others} {remedy}"
            raise DataError(message + self._aside(rows[0]), rows=rows, column=column)

    def refuse_unlike(self, time: str, other: str) -> NoReturn:
        raise DataError(f"{self.name}: one of {time} and {other} holds dates and the other does not. Make them alike.")

    def empty(self, column: str) -> Bools:
        gaps = self._read(column).gaps()
        return np.zeros(len(self), bool) if gaps is None else gaps

    def gaps(self, columns: Iterable[str]) -> dict[str, Bools]:
        """Which rows are empty, in each of the columns that has such rows."""
        return {column: gaps for column in columns if (gaps := self._read(column).gaps()) is not None}

    def is_blank(self, column: str) -> bool:
        gaps = self._read(column).gaps()
        return not len(self) if gaps is None else bool(gaps.all())

    def is_text(self, column: str) -> bool:
        """Whether a column has no numbers to give."""
        read = self._read(column)
        return read.holds_text and _coded(read) is None

    def is_factor(self, column: str) -> bool:
        """Whether a covariate holds categories. Mostly numbers means numbers, so that a stray word is an error."""
        read = self._read(column)
        if read.is_categorical or not read.holds_text:
            return read.is_categorical
        if are_categories(read.words or read.values.filter(read.values.str.contains(LIKE_NUMBER))):
            return True
        like_numbers = read.by_row(lambda values: values.str.contains(LIKE_NUMBER))
        return 2 * int(like_numbers.sum()) < like_numbers.count()

    def is_date(self, column: str) -> bool:
        read = self._read(column)
        if read.numbers is not None and len(self) and read.numbers[0] < EARLIEST_DATE:
            return False
        if read.holds_text:
            first = read.by_row().drop_nulls().head(5)
            return 2 * int(first.str.replace(r"(\d)T", "$1 ").str.contains(LIKE_DATE).sum()) > len(first)
        return typed_dates(read.values) is not None

    def numbers(self, column: str, remedy: str = "Correct it, or leave the cell empty.") -> Floats:
        """Finite numbers, with NaN for empty cells. The array may be the user's own: do not write to it."""
        read = self._read(column)
        if read.numbers is not None:
            return read.numbers
        kind, values = read.values.dtype, read.values
        if kind == pl.String:
            values = as_numbers(read.values, self.decimal_comma)
            if values.count() < read.values.count() and (coded := _coded(read)) is not None:
                values = coded
            if len(unread := self._unread(read, values)):
                what = "a date, not a number" if self.is_date(column) else "not a plain number"
                self.refuse(unread, column, f", which is {what}{doubt_about(self.cell(column, unread[0]))}", remedy)
        elif not (kind.is_numeric() or kind in (pl.Boolean, pl.Null)):
            held = "dates" if self.is_date(column) else f"values of type {kind}"
            raise DataError(f"{self.name}: {column} holds {held}. Convert them to numbers.", column=column)
        numbers = read.by_row(lambda _: values.cast(pl.Float64)).to_numpy()
        self.refuse(np.flatnonzero(np.isinf(numbers)), column, ", which is not finite", remedy)
        return numbers

    def plain_numbers(self, columns: Sequence[str]) -> Floats | None:
        """The (rows, columns) matrix, if every cell of a file is plainly a finite number. Fast for many columns."""
        positions = [self.position(column) for column in columns]
        cells = [self._fetch(position) for position in positions]
        kinds = {each.dtype for each in cells}
        if self.decimal_comma or self.value_labels or not all(kind == pl.String or kind.is_numeric() for kind in kinds):
            return None
        if not len(self) or any(each.dtype == pl.String and (each[0] or "")[:1].isalpha() for each in cells[:50]):
            return None
        numbers = np.empty((len(columns), len(self)))

        def fill(own: list[int]) -> None:
            """An empty cell or a word becomes NaN."""
            joined = pl.concat([cells[i] for i in own], rechunk=False).cast(pl.Float64, strict=False)
            numbers[own] = joined.to_numpy().reshape(len(own), -1)

        alike = [[i for i, each in enumerate(cells) if each.dtype == kind] for kind in kinds]
        list(threads.each(fill, [[i] for i in range(len(cells))]) if len(self) > LONG_TABLE else map(fill, alike))
        return numbers.T if np.isfinite(numbers.sum()) else None

    def flags(self, column: str) -> Floats:
        """Numbers, where yes and true are 1, and no and false are 0."""
        read = self._read(column)
        if not read.holds_text:
            return self.numbers(column)
        values = as_words(read.values, YES_NO).fill_null(as_numbers(read.values, self.decimal_comma))
        if len(unread := self._unread(read, values)):
            if _coded(read) is not None:
                return self.numbers(column)
            remedy = "Write 1, yes or true for an event; 0, no or false for none. Or name the value that is the event"
            self.refuse(unread, column, "", f'{remedy}, as in "{column} == {self.cell(column, unread[0])[:200]}".')
        return read.by_row(lambda _: values).to_numpy()

    def years(self, column: str, day_first: bool | None = None) -> Floats:
        """Dates, as years of 365.25 days since 1970."""
        read = self._read(column)
        dates = self._dates(column, day_first) if read.holds_text else typed_dates(read.values)
        if dates is None:
            self.refuse(np.flatnonzero(~self.empty(column)), column, ", which is not a date", "Write it as 2024-01-31.")
            return np.full(len(self), np.nan)
        microseconds = dates.cast(pl.Datetime("us")).dt.epoch("us").cast(pl.Float64)
        return read.by_row(lambda _: microseconds).to_numpy() / _MICROSECONDS_A_YEAR

    def labels(self, column: str) -> Labels:
        """Categories, in order of value if all are numbers, and of code point otherwise."""
        if column not in self._labels:
            self._labels[column] = self._read(column).labels()
        return self._labels[column]

    def codes_by_label(self, column: str) -> dict[str, str]:
        """What a file with value labels stores for each level."""
        return self._read(column).codes_by_label()

    def subjects(self, column: str) -> Ints:
        """Number the subjects from 0 in order of their ids, with -1 for empty. Later errors name the subject."""
        subjects = self._numbered(column)
        self._subject = column
        return subjects

    def ids(self, column: str, rows: Ints) -> pl.Series:
        """The subjects of `rows`, as the user wrote them."""
        ids = self.as_written(column).gather(rows)
        return ids if ids.dtype.is_numeric() else tidy(ids)

    def values(self, column: str, rows: Ints) -> pl.Series:
        return self._read(column).by_row().gather(rows)

    def head(self, length: int) -> "Table":
        rows = range(min(length, len(self)))
        return self.changed(lambda fetch, at: fetch(at).head(length), row_names=[self.row_names[row] for row in rows])

    def with_default(self, column: str, values: np.ndarray) -> "Table":
        """This table, with `values` for a column that it lacks."""
        if column in self:
            return self
        known = len(self.columns)
        return self.changed(
            lambda fetch, at: fetch(at) if at < known else pl.Series(values), columns=[*self.columns, column]
        )

    def changed(
        self,
        change: Callable[[Callable[[int], pl.Series], int], pl.Series],
        columns: list[str] | None = None,
        row_names: Sequence[Any] | None = None,
    ) -> "Table":
        """A table whose column at a position is `change(fetch, position)`, where `fetch` gives this one's."""
        written = self._written
        return Table(
            self.name,
            self.columns if columns is None else columns,
            lambda position: change(self._fetch, position),
            self.row_names if row_names is None else row_names,
            frame_kind=self.frame_kind,
            decimal_comma=self.decimal_comma,
            written=written and (lambda position: change(written, position)),
            value_labels=self.value_labels,
        )

    def _meant(self, name: str) -> tuple[str, str | None]:
        return (name, None) if "==" not in name or folded(name) in self._positions else condition(name)

    def raw(self, column: str) -> pl.Series:
        position = self.position(column)
        if position not in self._raw:
            self._raw[position] = series_of(self._stored(column))
        return self._raw[position]

    def as_written(self, column: str) -> pl.Series:
        """As numbers, the ids 1.1 and 1.10 would be one."""
        raw = self.raw(column)
        return self._written(self.position(column)) if self._written and raw.dtype.is_float() else raw

    def _fetch(self, position: int) -> pl.Series:
        return series_of(self._cells(position))

    def _stored(self, column: str) -> Cells:
        position = self.position(column)
        if position not in self._fetched:
            cells = self._cells(position)
            if isinstance(cells, pl.Series) and (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object)):
                raise DataError(
                    f"{self.name}: {column} holds values of type {cells.dtype}. Use numbers or text.", column=column
                )
            self._fetched[position] = cells
        return self._fetched[position]

    def _read(self, column: str) -> Column:
        if column not in self._columns:
            read = Column.of(self._stored(column), self.decimal_comma, self.value_labels.get(self.position(column)))
            value = self._meant(column)[1]
            self._columns[column] = read if value is None else read.equals(value)
        return self._columns[column]

    def _numbered(self, column: str) -> Ints:
        if column not in self._subjects:
            self._subjects[column] = number_subjects(self.as_written(column))
        return self._subjects[column]

    def _unread(self, read: Column, values: pl.Series) -> Ints:
        lost = values.is_null() & read.values.is_not_null()
        return read.by_row(lambda _: lost).arg_true().to_numpy() if lost.any() else np.empty(0, int)

    def _aside(self, row: int) -> str:
        """A fault in the first or last row of a file may mean that it is no record."""
        if self._written is None or row not in (0, len(self) - 1):
            return ""
        cells = [_shown(self._fetch(position)[int(row)]) for position in range(min(len(self.columns), 20))]
        if any(folded(cell).startswith(("total", "sum", "mean", "average")) for cell in cells) or not any(
            cell[:1].isdigit() for cell in cells
        ):
            return " If the row holds units, totals or a note, delete it."
        return ""

    def _dates(self, column: str, day_first: bool | None) -> pl.Series:
        read = self._read(column)
        readings = _best_readings(read.values, day_first)
        unread = self._unread(read, readings[0][1]) if readings else np.flatnonzero(~self.empty(column))
        order = "" if day_first is None else f" with day_first = {spelled(day_first)}"
        cause = f", which is not a date in this column's spelling{order}"
        self.refuse(unread, column, cause, "Write dates as 2024-01-31, with all four digits of the year.")
        if len(readings) < 2 or readings[0][1].equals(readings[1][1]):
            return readings[0][1] if readings else read.values.cast(pl.Datetime)
        others = (
            self._read(name).values for name, at in self._positions.items() if len(at) == 1 and self._is_dated(at[0])
        )
        settled = {each[0][0] for each in (_best_readings(text, None) for text in others) if len(each) == 1} - {None}
        if len(settled) != 1:
            differ = read.by_row(lambda _: readings[0][1] != readings[1][1]).arg_true().to_numpy()
            cause = ", and no row shows whether the day or the month comes first"
            self.refuse(differ, column, cause, "Set day_first to true or false.")
        return next(dates for is_day_first, dates in readings if is_day_first in settled)

    def _is_dated(self, position: int) -> bool:
        cells = self._fetch(position)
        return cells.dtype == pl.String and tidy(cells.head(1000)).str.contains(LIKE_DATE).any()


def _best_readings(text: pl.Series, day_first: bool | None) -> list[tuple[bool | None, pl.Series]]:
    readings = list(date_readings(text, day_first))
    return [each for each in readings if each[1].count() == max(dates.count() for _, dates in readings)]


def _coded(read: Column) -> pl.Series | None:
    """The numbers behind a column whose every value has a label."""
    if read.codes is None or not read.is_categorical:
        return None
    numbers = read.codes.cast(pl.Float64, strict=False)
    return numbers.set(read.values.is_null(), None) if numbers.count() == read.codes.count() else None


def _shown(value: object) -> str:
    return "" if value is None or value != value else spelled(value).strip().removesuffix(" 00:00:00")
