"""Some rows of a table, which can be put on disk or sent to a worker, and whose errors still point into the file."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Ints
from sojourn.records.cells import spelled
from sojourn.records.ids import number_subjects
from sojourn.records.table import Table

ROW = "\0row"  # a further column of a portion's frame: each row's name, or its place in the table

Rows = Ints | Mapping[str, Ints]  # the table's rows to use: the same for all columns, or for each its own


class Legend(NamedTuple):
    """What a table has besides its cells."""

    name: str
    frame_kind: str = "pandas"
    decimal_comma: bool = False
    value_labels: Mapping[str, Mapping[str, str]] = {}
    row_names: Sequence[Any] | None = None  # of the whole table, if portions hold only their rows' places in it


class Packed(NamedTuple):
    """A frame whose columns of numbers are arrays, which scratch files store and map without a copy."""

    columns: dict[str, Any]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Packed":
        is_plain = (each.dtype in (pl.Float64, pl.Int64, pl.Int32) and not each.null_count() for each in frame)
        return cls({each.name: each.to_numpy() if plain else each for each, plain in zip(frame, is_plain, strict=True)})

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([pl.Series(name, column) for name, column in self.columns.items()])


class Portion(Table):
    def __init__(self, legend: Legend, frame: pl.DataFrame) -> None:
        self.legend, self.frame, cells = legend, frame, frame.drop(ROW)
        super().__init__(
            legend.name,
            cells.columns,
            cells.to_series,
            _RowNames(legend, frame[ROW]),
            frame_kind=legend.frame_kind,
            decimal_comma=legend.decimal_comma,
            value_labels={at: legend.value_labels.get(name, {}) for at, name in enumerate(cells.columns)},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _portion, (self.legend, Packed.of(self.frame)), {"_subject": self._subject}

    def refuse(self, rows: Ints, column: str, cause: str, remedy: str) -> None:
        """A count of the other such rows would be this portion's alone."""
        super().refuse(rows[:1], column, cause, remedy)

    def digest(self) -> int:
        """Of the cells. It adds over portions, however the rows are dealt."""
        cells = self.frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
        return sum(cells.hash_rows().to_list())


def _portion(legend: Legend, packed: Packed) -> Portion:
    return Portion(legend, packed.frame())


class _RowNames(NamedTuple):
    legend: Legend
    names: pl.Series

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: Any) -> Any:
        name = self.names[int(row)]
        return name if self.legend.row_names is None else self.legend.row_names[name]


def cells_of(table: Table, columns: Sequence[str], row_names: Any) -> pl.DataFrame:
    """A portion's frame. Pandas' categories differ from frame to frame, so they must not be part of the type."""
    frame = pl.DataFrame([pl.Series(ROW, row_names), *(table.as_written(name).alias(name) for name in columns)])
    return frame.cast({pl.Enum: pl.Categorical})


class Excerpt(NamedTuple):
    """The rows from which levels or knots are to be fixed. Of a portion, it keeps no more than that needs."""

    table: Table
    rows: Rows

    @classmethod
    def of_distinct(cls, table: Table, columns: Sequence[str], rows: Ints, most: int | None = None) -> "Excerpt":
        if not isinstance(table, Portion):
            return cls(table, rows)
        cells = pl.DataFrame({str(at): table.raw(name).gather(rows) for at, name in enumerate(columns)})
        return cls.of_all(table, columns, rows[cells.select(pl.struct(pl.all()).arg_unique())[:most, 0].to_numpy()])

    @classmethod
    def of_all(cls, table: Table, columns: Sequence[str], rows: Rows) -> "Excerpt":
        if not isinstance(table, Portion):
            return cls(table, rows)
        cells = {table.raw(name).name: table.raw(name).gather(rows_in(name, rows)) for name in columns}
        frame = pl.DataFrame(cells | {ROW: table.frame[ROW].gather(rows_in(columns[0], rows))})
        return cls(Portion(table.legend, frame), np.empty(0, int))

    @classmethod
    def joined(cls, excerpts: Sequence["Excerpt"]) -> "Excerpt":
        portions = [each.table for each in excerpts if isinstance(each.table, Portion)]
        if not portions:
            return excerpts[0]
        frame = pl.concat([portion.frame for portion in portions], how="vertical_relaxed")
        return cls(Portion(portions[0].legend, frame), np.arange(frame.height))


def rows_in(column: str, rows: Rows) -> Ints:
    return rows[column] if isinstance(rows, Mapping) else rows


def numbered(labels: Sequence[pl.Series]) -> tuple[list[Ints], int]:
    """Number the labels of all the portions from 0, as if they were in one table. Also how many differ."""
    if len({each.dtype.is_numeric() for each in labels}) > 1:  # some portion has no label that is a word
        labels = [
            pl.Series(map(spelled, each), dtype=pl.String) if each.dtype.is_numeric() else each for each in labels
        ]
    numbers = number_subjects(pl.concat([each.to_frame("") for each in labels], how="vertical_relaxed").to_series())
    return np.split(numbers, np.cumsum([len(each) for each in labels])[:-1]), int(numbers.max()) + 1
