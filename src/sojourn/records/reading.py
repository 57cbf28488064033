"""Whatever the user hands over, as a `Table`."""

import csv
import gzip
import os
import sys
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from sojourn.errors import DataError
from sojourn.records.cells import spelled
from sojourn.records.table import Table, folded

MAX_UNZIPPED_BYTES = 4 << 30
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_TITLE_LINES = 50


def read_table(data: Any, wanted: Collection[str] = ()) -> Table:
    """Take a pandas or polars frame, a file, or a folder of Parquet files.

    `wanted` names columns that the model needs; in a text file they mark the header among any title rows.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_path(Path(data), wanted)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _from_polars(data.lazy().collect(), "the data", first_row=0, frame_kind="polars")
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        names = [str(name) for name in data.columns]
        return Table("the data", names, lambda i: _from_pandas(data.iloc[:, i]), data.index)
    raise DataError(f"The data is a {type(data).__name__}. Give a pandas or polars frame, or the path of a file.")


def _from_polars(frame: pl.DataFrame, name: str, first_row: int, frame_kind: str = "pandas") -> Table:
    rows = range(first_row, first_row + frame.height)
    return Table(name, frame.columns, frame.to_series, rows, frame_kind=frame_kind)


def _from_pandas(column: Any) -> pl.Series:
    """Convert one column; polars' own conversion needs pyarrow."""
    kind = column.dtype.kind
    if kind in "iufb":
        return pl.Series(column.to_numpy(float, na_value=float("nan")) if column.hasnans else column.to_numpy())
    if kind == "M":
        return pl.Series(column.dt.tz_localize(None).to_numpy("datetime64[us]"))
    if kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]"))
    codes, levels = column.factorize()
    names = [spelled(level) for level in levels.tolist()]
    kind = pl.Enum(list(dict.fromkeys(names))) if column.dtype.name == "category" else pl.String
    return pl.Series([*names, None], dtype=kind).gather(codes)


def _read_path(path: Path, wanted: Collection[str]) -> Table:
    try:
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
            if not files:
                raise DataError(f"{path} is a folder with no .parquet files. Give the path of the table itself.")
            return _from_polars(pl.read_parquet(files, glob=False), str(path), first_row=1)
        return _read_text(str(path), _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes(), wanted)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}. Check the path and the file.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not a text table. Save it as CSV (UTF-8) or Parquet.") from None
    except (EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path} is damaged or is not a table: {cause}. Export it again as CSV or Parquet.") from None


def _unzipped(path: Path) -> bytes:
    chunks: list[bytes] = []
    with gzip.open(path) as stream:
        while chunk := stream.read(1 << 24):
            chunks.append(chunk)
            if len(chunks) << 24 > MAX_UNZIPPED_BYTES:
                raise DataError(f"{path} unpacks to more than {MAX_UNZIPPED_BYTES >> 30} GB. Convert it to Parquet.")
    return b"".join(chunks)


def _read_text(name: str, raw: bytes, wanted: Collection[str]) -> Table:
    from chardet import detect

    encoding = detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    text = raw.decode(encoding or "ascii")
    if encoding is None or "\0" in text[:4096]:
        raise DataError(f"{name} is not a text table. Save it as CSV (UTF-8) or Parquet.")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    lines = text.split("\n", _TITLE_LINES)
    position, delimiter, header = _find_header(lines[:_TITLE_LINES], wanted)
    body = "\n".join(lines[position + 1 :])
    if not body.strip():
        raise DataError(f"{name} has no rows of data. It needs a header row, and then a row for each record.")
    # Everything is read as text: a column's role decides its type, so that the ids 007 and 7 stay apart.
    # One spare column catches rows that are too long.
    cells = pl.read_csv(
        (delimiter * len(header) + "\n" + body).encode(),
        has_header=False,
        separator=delimiter,
        infer_schema=False,
        truncate_ragged_lines=True,
    )[1:]
    overflows = cells.to_series(len(header)).str.strip_chars().fill_null("") != ""
    if overflows.all():  # R's write.table gives its row names no heading
        header = ["", *header]
    elif overflows.any():
        raise DataError(
            f"{name}, row {position + 2 + overflows.arg_true()[0]}: the row has more cells than the header's "
            f'{len(header)}. Put quotes around any cell that contains "{delimiter}".'
        )
    rows = range(position + 2, position + 2 + cells.height)
    return Table(name, header, cells.to_series, rows, decimal_comma=delimiter == ";")


def _find_header(lines: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
    """Find the line and the delimiter that show the most `wanted` names, or failing that the most cells."""
    names = {folded(name) for name in wanted}
    best, found = (-1, -1), (0, ",", [""])
    for position, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.split("\r")[0]], delimiter=delimiter, skipinitialspace=True), [])
            shown = {folded(cell) for cell in cells} - {""}
            if (merit := (len(names & shown), len(shown))) > best:
                best, found = merit, (position, delimiter, [cell.strip() for cell in cells])
        if names and best[0] == len(names):
            break
    return found
