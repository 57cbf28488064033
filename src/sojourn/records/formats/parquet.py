"""A Parquet file, or a folder of them, as one table."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from sojourn.engine.threads import dealt_out
from sojourn.errors import DataError, listed
from sojourn.records.cells import folded, folded_columns
from sojourn.records.table import Table

PARQUET = (".parquet", ".pq")
_READS = 6
_LONG_FILE = 500_000  # rows
_SMALL_FILE = 1_000_000  # bytes: reading it all is quicker than asking what it holds
_INDEX = re.compile(r"__index_level_\d+__")  # pandas' unnamed index


class Span(NamedTuple):
    """Rows of one file."""

    path: Path
    start: int
    length: int
    constants: dict[str, str | None]  # the columns that its folders' names give

    def read(self, schema: dict[str, pl.DataType], reads: int = _READS) -> pl.DataFrame:
        with _blaming(self.path):
            rows = _scan(self.path).slice(self.start, self.length)
            places = {name: at for at, name in enumerate(rows.collect_schema().names())}
            # A row group is fetched whole, however few of its rows are wanted, so take a few columns at a time.
            groups = dealt_out([places[name] for name in schema if name in places], reads)
            columns = {each.name: each for group in groups for each in rows.select(pl.nth(group)).collect()}
            for name in schema.keys() - columns:
                columns[name] = pl.repeat(self.constants[name], self.length, dtype=pl.String, eager=True).alias(name)
            return pl.DataFrame([columns[name].cast(kind) for name, kind in schema.items()])


class _RowsOfFiles(Sequence[str]):
    """The rows of a folder are known by their numbers in their own files."""

    def __init__(self, folder: Path, files: list[Span]) -> None:
        self._names = [str(file.path.relative_to(folder.absolute())) for file in files]
        self._starts = list(accumulate((file.length for file in files), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: Any) -> Any:
        file = bisect_right(self._starts, row) - 1
        return f"{row - self._starts[file] + 1} of {self._names[file]}"


def read_parquet(path: Path, wanted: Collection[str]) -> Table:
    if path.is_dir() or not 0 < path.stat().st_size < _SMALL_FILE:
        return ParquetFiles.open(path).table(str(path), wanted)
    with _blaming(path):
        frame = _scan(path).collect()
    frame = frame.drop(unnamed) if (unnamed := list(filter(_INDEX.fullmatch, frame.columns))) else frame
    return Table(str(path), frame.columns, frame.to_series, range(1, frame.height + 1))


class ParquetFiles(NamedTuple):
    files: list[Span]
    schema: dict[str, pl.DataType]
    row_names: Sequence[Any]

    @classmethod
    def open(cls, path: Path) -> "ParquetFiles":
        """Names that begin with _ or . are those of unfinished or private files."""
        found = parquet_files_in(path) if path.is_dir() else [path]
        files, schemas = [], []
        for file in found:
            if not (file.is_dir() or any(name[0] in "_." for name in file.relative_to(path).parts)):
                constants = _named_by(file.relative_to(path).parent)
                with _blaming(file):
                    rows = _scan(file)
                    stored = {name: kind for name, kind in rows.collect_schema().items() if not _INDEX.fullmatch(name)}
                    files.append(Span(file.absolute(), 0, rows.select(pl.len()).collect().item(), constants))
                schemas.append(stored | {name: pl.String() for name in constants if name not in stored})
        if not files:
            raise DataError(f"{path} is a folder with no .parquet files. Give the path of the table itself.")
        row_names = _RowsOfFiles(path, files) if path.is_dir() else range(1, files[0].length + 1)
        return cls(files, _common_schema([file.path for file in files], schemas), row_names)

    def table(self, name: str, wanted: Collection[str]) -> Table:
        """The `wanted` columns are read at once, and the others when one of them is asked for."""
        names, sought = list(self.schema), folded_columns(wanted)
        columns, lock = self._columns([each for each in names if folded(each) in sought]), Lock()

        def fetch(position: int) -> pl.Series:
            with lock:
                if names[position] not in columns:
                    columns.update(self._columns([each for each in names if each not in columns]))
            return columns[names[position]]

        return Table(name, names, fetch, self.row_names)

    def _columns(self, names: list[str]) -> dict[str, pl.Series]:
        """Each in one piece. Joining copies, so a long table's are taken a few at a time."""
        columns: dict[str, pl.Series] = {}
        for group in dealt_out(names, _READS if len(self.row_names) > _LONG_FILE else 1):
            schema = {name: self.schema[name] for name in group}
            columns |= pl.concat(file.read(schema, reads=1) for file in self.files).rechunk().to_dict()
        return columns

    def runs(self, length: int) -> Iterator[list[Span]]:
        """All the rows in order, cut every `length`."""
        run, left = [], length
        for path, start, end, constants in self.files:
            while start < end:
                run.append(Span(path, start, taken := min(left, end - start), constants))
                start, left = start + taken, left - taken
                if not left:
                    yield run
                    run, left = [], length
        if run:
            yield run


def parquet_files_in(folder: Path) -> list[Path]:
    return sorted(each for each in folder.rglob("*") if each.suffix.lower() in PARQUET)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _named_by(folders: Path) -> dict[str, str | None]:
    """Spark, Arrow and pandas keep a column that they split by in folders named column=value."""
    pairs = (map(unquote, name.split("=", 1)) for name in folders.parts if "=" in name)
    return {column: None if value == "__HIVE_DEFAULT_PARTITION__" else value for column, value in pairs}


def _common_schema(paths: Sequence[Path], schemas: list[dict[str, pl.DataType]]) -> dict[str, pl.DataType]:
    """Whole numbers may be floats in a file where some are missing, and a column of nothing has no type."""
    common = dict(schemas[0])
    for path, schema in zip(paths[1:], schemas[1:], strict=True):
        if odd := sorted(set(schema) ^ set(common)):
            raise DataError(
                f"{path} and {paths[0]} have different columns: only one has {listed(odd)}. Give every file the same "
                "columns, or move one of them out of the folder."
            )
        for name, kind in schema.items():
            if kind != common[name]:
                if len({_family(kind), _family(common[name])} - {None}) > 1:
                    raise DataError(
                        f"{path}: {name} holds {kind}, but {common[name]} in the files before it. Give it one type."
                    )
                empty = [
                    pl.Series(dtype=pl.String if each == pl.Enum else each).to_frame() for each in (common[name], kind)
                ]
                common[name] = pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return common


def _family(kind: pl.DataType) -> str | None:
    if kind == pl.Null:
        return None
    if kind.is_numeric() or kind == pl.Boolean:
        return "number"
    return (
        "text"
        if kind in (pl.String, pl.Categorical, pl.Enum)
        else "date"
        if kind in (pl.Date, pl.Datetime)
        else str(kind)
    )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error).partition("\n")[0]
        raise DataError(f"{path} cannot be read: {cause}. Check the path and the file.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path} is damaged or is not Parquet: {cause}. Export it again.") from None
