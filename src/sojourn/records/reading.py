"""Whatever the user hands over, as a `Table`."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from sojourn.errors import DataError
from sojourn.records.cells import spelled
from sojourn.records.column import Cells, Spelled
from sojourn.records.formats.packages import PACKAGES, read_package
from sojourn.records.formats.parquet import PARQUET, read_parquet
from sojourn.records.formats.text import GZIP, read_plain_file, read_text
from sojourn.records.formats.workbooks import WORKBOOKS, read_workbook
from sojourn.records.table import Table

MAX_UNZIPPED_BYTES = 4 << 30
STANDARD_INPUT = "-"
_CHUNK = 1 << 24


def read_table(data: Any, wanted: Collection[str] = ()) -> Table:
    """Take a pandas or polars frame, a file, a folder of Parquet files, "book.xlsx#sheet", or "-" for standard input.

    `wanted` names columns that the model needs. They mark the header among any title rows, and the sheet of a book.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_path(data, wanted)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.collect() if isinstance(data, pl.LazyFrame) else data.clone()
        return Table("the data", frame.columns, frame.to_series, range(frame.height), frame_kind="polars")
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        names = list(map(str, keys := data.columns.tolist()))
        is_named = keys == names and len(set(names)) == len(names)  # a name is found in half the time
        columns = (lambda at: data[keys[at]]) if is_named else (lambda at: data.iloc[:, at])
        return Table("the data", names, lambda at: _from_pandas(columns(at)), data.index)
    raise DataError(f"The data is a {type(data).__name__}. Give a pandas or polars frame, or the path of a file.")


def file_and_sheet(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split "book.xlsx#sheet"."""
    match = re.fullmatch(r"(.*?\.xls[xm]?)#([^/]+)", os.fspath(source), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match and not Path(source).exists() else (Path(source), None)


def is_text_file(path: Path) -> bool:
    """Whether a path is an unzipped text table on disk, which can be read in parts."""
    return path.is_file() and path.suffix.lower() not in (*PARQUET, *WORKBOOKS, *PACKAGES, ".gz")


def _from_pandas(column: Any) -> Cells:
    """Convert one column; polars' own conversion needs pyarrow."""
    dtype = column.dtype
    if dtype.kind in "iufb":
        is_masked = not isinstance(dtype, np.dtype) and column.hasnans
        numbers: np.ndarray = column.to_numpy(float, na_value=np.nan) if is_masked else column.to_numpy()
        return numbers
    if dtype.kind == "M":
        return pl.Series(column.dt.tz_localize(None).to_numpy("datetime64[us]"))
    if dtype.kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]"))
    codes, levels = column.array.factorize()
    return Spelled([spelled(level) for level in levels.tolist()], codes, dtype.name == "category")


def _read_path(source: str | os.PathLike[str], wanted: Collection[str]) -> Table:
    is_piped = os.fspath(source) == STANDARD_INPUT
    name = "standard input" if is_piped else str(Path(source))
    try:
        if is_piped:
            return read_text(name, _unzipped(name, _piped(sys.stdin)), wanted)
        path, sheet = file_and_sheet(source)
        suffix = path.suffix.lower()
        if path.is_dir() or suffix in PARQUET:
            return read_parquet(path, wanted)
        if suffix in WORKBOOKS:
            return read_workbook(path, sheet, wanted)
        if suffix in PACKAGES:
            return read_package(path)
        return read_plain_file(path, wanted) or read_text(name, _unzipped(name, path.read_bytes()), wanted)
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror or error}. Check the path and the file.") from None
    except (EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{name} is damaged or is not a table: {cause}. Export it again as CSV or Parquet.") from None


@lru_cache(maxsize=1)
def _piped(stream: Any) -> bytes:
    """Kept, since a command may read its table twice."""
    if stream is None or stream.isatty():
        raise DataError('"-" means standard input, but nothing is piped in. Give the path of a table.')
    content = getattr(stream, "buffer", stream).read()
    return content.encode() if isinstance(content, str) else content


def _unzipped(name: str, raw: bytes) -> bytes:
    if not raw.startswith(GZIP):
        return raw
    packed, chunks = io.BytesIO(raw), []
    with gzip.open(packed) as stream:
        while chunk := stream.read(_CHUNK):
            chunks.append(chunk)
            # The whole is judged from the part so far, so that too large a file is refused before it fills the memory.
            if len(chunks) >= 4 and len(chunks) * _CHUNK * len(raw) / packed.tell() > MAX_UNZIPPED_BYTES:
                refuse_unzipping(name)
    return b"".join(chunks)


def refuse_unzipping(name: str) -> NoReturn:
    raise DataError(f"{name} unpacks to more than {MAX_UNZIPPED_BYTES >> 30} GB. Unzip it first.")
