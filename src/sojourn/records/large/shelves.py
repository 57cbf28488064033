"""Data that has been looked at but not read, and that can be taken a piece at a time."""

import gzip
import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from sojourn.engine.scratch import InMemory
from sojourn.errors import DataError
from sojourn.records.formats.header import records_of
from sojourn.records.formats.parquet import PARQUET, ParquetFiles, Span
from sojourn.records.formats.text import HEAD_BYTES, layout_of, text_cells
from sojourn.records.large.portions import ROW, Legend, Portion, cells_of
from sojourn.records.reading import MAX_UNZIPPED_BYTES, is_text_file, read_table, refuse_unzipping
from sojourn.records.table import Table

Piece = Callable[[], pl.DataFrame]  # gives a portion's frame

_SAMPLE_ROWS = 2_000
_LINES_IN_A_CELL = 1_000
_TIGHTEST_GZIP = 1_032
_MOST_GROWTH = 100  # a gzipped table that is streamed may be of any size, if it is packed as real tables are


class Shelf(ABC):
    legend: Legend
    rows: int  # or a good guess

    @property
    @abstractmethod
    def sample(self) -> Table:
        """The first rows."""

    def spelled(self, columns: Iterable[str | None]) -> dict[str, str]:
        """The table's own name for each of these that it has."""
        sample = self.sample
        return {name: sample.columns[sample.position(name)] for name in columns if name and name in sample}

    @abstractmethod
    def pieces(self, columns: Sequence[str], length: int) -> Iterable[Piece]:
        """All the rows, about `length` at a time."""


def shelf_of(data: Any, wanted: Collection[str]) -> Shelf | None:
    """None for data that can only be read whole."""
    if is_dask_frame(data):
        return DaskShelf(data)
    if not isinstance(data, str | os.PathLike):
        if not (hasattr(data, "columns") and hasattr(data, "__len__")):
            return None
        return TableShelf(read_table(data, wanted), data.head)
    path = Path(data)
    if path.is_dir() or path.suffix.lower() in PARQUET:
        return ParquetShelf(path)
    if not (is_text_file(path) or (path.suffix.lower() == ".gz" and path.is_file())):
        return None
    if path.stat().st_size < HEAD_BYTES / 10:
        return None
    shelf = TextShelf(path, wanted)
    return shelf if shelf.is_divisible else None


def is_dask_frame(data: Any) -> bool:
    return "dask" in sys.modules and hasattr(data, "to_delayed") and hasattr(data, "columns")


class TableShelf(Shelf):
    def __init__(self, table: Table, head: Callable[[int], Any] | None = None) -> None:
        """A frame's own `head` spares converting its columns whole."""
        labels = {table.columns[at]: each for at, each in table.value_labels.items()}
        self._table, self._head, self.rows = table, head or table.head, len(table)
        self.legend = Legend(table.name, table.frame_kind, table.decimal_comma, labels)

    @cached_property
    def sample(self) -> Table:
        return read_table(self._head(_SAMPLE_ROWS))

    def pieces(self, columns: Sequence[str], length: int) -> list[Piece]:
        return list(map(InMemory, cells_of(self._table, columns, _row_names(self._table)).iter_slices(length)))


class ParquetShelf(Shelf):
    def __init__(self, path: Path) -> None:
        self._parquet = ParquetFiles.open(path)
        self.legend, self.rows = Legend(str(path), row_names=self._parquet.row_names), len(self._parquet.row_names)

    @cached_property
    def sample(self) -> Table:
        if not self.rows:
            raise DataError(f"{self.legend.name} has no rows. Check that it is the right table.")
        return Portion(self.legend, _read_spans(next(self._parquet.runs(_SAMPLE_ROWS)), self._parquet.schema, 0))

    def pieces(self, columns: Sequence[str], length: int) -> list[Piece]:
        schema = {name: self._parquet.schema[name] for name in columns}
        runs = enumerate(self._parquet.runs(length))
        return [partial(_read_spans, spans, schema, index * length) for index, spans in runs]


class TextShelf(Shelf):
    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self._path = path
        with path.open("rb") as file, self._unzipped(file) as stream:
            head = self._read(stream, HEAD_BYTES)
            self._line_bytes = len(head) / max(head.count(b"\n"), 1)
            self.rows = int(head.count(b"\n") * path.stat().st_size / max(file.tell(), 1))
            if stream is not file and path.stat().st_size > MAX_UNZIPPED_BYTES / _TIGHTEST_GZIP:
                growth = len(self._read(stream, 32 * HEAD_BYTES)) / file.tell()
                if growth > _MOST_GROWTH and growth * path.stat().st_size > MAX_UNZIPPED_BYTES:
                    refuse_unzipping(str(path))
        self._layout = layout_of(str(path), head, wanted)
        self.legend = Legend(str(path), decimal_comma=self._layout.decimal_comma)
        self.is_divisible = not self._layout.encoding.startswith("utf-16") and self.rows > self._layout.lines_above + 1

    @cached_property
    def sample(self) -> Table:
        return next(self._tables(_SAMPLE_ROWS))

    def pieces(self, columns: Sequence[str], length: int) -> Iterator[Piece]:
        return (InMemory(cells_of(table, columns, _row_names(table))) for table in self._tables(length))

    def _tables(self, length: int) -> Iterator[Table]:
        layout, name = self._layout._replace(lines_above=0), self.legend.name
        with self._path.open("rb") as file, self._unzipped(file) as stream:
            for _ in range(self._layout.lines_above):
                stream.readline()
            while lines := self._read(stream, int(length * self._line_bytes)):
                encoding = layout_of(name, lines, ()).encoding if layout.encoding == "utf-8" else layout.encoding
                if not lines.strip(b"\r\n\t ,;|"):
                    continue
                header, cells = text_cells(name, lines.decode(encoding, "replace").encode(), layout)
                records, rows = records_of(name, cells, layout.rows_above + 1)
                yield Table(name, header, records.to_series, rows, decimal_comma=layout.decimal_comma)
                layout = layout._replace(rows_above=layout.rows_above + cells.height)

    def _unzipped(self, file: IO[bytes]) -> Any:
        return gzip.open(file) if self._path.suffix.lower() == ".gz" else file

    def _read(self, stream: IO[bytes], size: int) -> bytes:
        """Up to the end of a row, whose quoted cells may hold line breaks."""
        try:
            chunks = [stream.read(size), stream.readline(HEAD_BYTES)]
            quotes = sum(chunk.count(b'"') for chunk in chunks)
            for line in islice(stream, _LINES_IN_A_CELL * (quotes % 2)):
                chunks.append(line)
                if line.count(b'"') % 2:
                    break
        except (OSError, EOFError, zlib.error) as error:
            raise DataError(f"{self._path} is damaged or cannot be read: {error}. Export it again.") from None
        return b"".join(chunks)


class DaskShelf(Shelf):
    """Its rows are named by their index."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.legend = frame, Legend("the data")

    @cached_property
    def rows(self) -> int:  # type: ignore[override]
        return len(self.frame)

    @cached_property
    def sample(self) -> Table:
        return read_table(self.frame.head(_SAMPLE_ROWS, npartitions=-1))

    def pieces(self, columns: Sequence[str], length: int) -> Iterator[Piece]:
        return pandas_pieces((part.compute() for part in self.frame.to_delayed()), columns, length)


def pandas_pieces(frames: Any, columns: Sequence[str], length: int) -> Iterator[Piece]:
    for frame in frames:
        yield from TableShelf(read_table(frame)).pieces(columns, length)


def _row_names(table: Table) -> Any:
    names = np.asarray(table.row_names) if not isinstance(table.row_names, range) else table.row_names
    return names if isinstance(names, range) or names.dtype.kind in "iu" else list(map(str, table.row_names))


def _read_spans(spans: list[Span], schema: dict[str, pl.DataType], first: int) -> pl.DataFrame:
    frame = pl.concat([span.read(schema) for span in spans], rechunk=True)
    return frame.with_columns(pl.int_range(first, first + frame.height).alias(ROW))
