"""Tables as files for other programs. Text stays text: no cell can become a formula."""

import gzip
import io
import math
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from sojourn.errors import SojournError
from sojourn.records.formats.parquet import PARQUET
from sojourn.results.replacing import replacing

_FORMULA = r"^\s*[=@+\-](?s:.)"  # what a spreadsheet would run, unless it is a number
_UNWRITTEN = (".xls", ".xlsm", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt", ".zip", ".zst")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_EXACT_INTEGERS = 10**15  # a spreadsheet rounds longer ones, which would merge ids


def write_table(table: Any, path: str | os.PathLike[str]) -> None:
    """Write a frame, or a prediction's curves, as xlsx, Parquet, TSV or else CSV, as the path's ending says.

    An earlier file is replaced whole or not at all.
    """
    write_sheets({"table": table}, path)


def write_sheets(tables: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """A workbook takes all the tables, and any other kind of file the first."""
    frames, name = {sheet: as_polars(table) for sheet, table in tables.items()}, Path(path).name.lower()
    first, ending = next(iter(frames.values())), Path(name).suffix
    if ending in _UNWRITTEN:
        raise SojournError(f"{path} is a kind of file that is not written. Use .xlsx, .csv, .tsv or .parquet.")
    with replacing(path) as draft:
        if ending == ".xlsx":
            draft.write_bytes(_workbook(frames, path))
        elif ending in PARQUET:
            first.write_parquet(draft)
        else:
            write = partial(_inert(first).write_csv, separator="\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
            with draft.open("wb") as file:
                file.write(gzip.compress(write().encode(), compresslevel=3)) if ending == ".gz" else write(file)


def as_csv(table: Any) -> str:
    return _inert(as_polars(table)).write_csv()


def as_polars(table: Any) -> pl.DataFrame:
    """polars' own conversion from pandas needs pyarrow."""
    if hasattr(type(table), "to_frame") and not hasattr(table, "dtype"):
        table = table.to_frame("polars")
    if not hasattr(table, "columns"):
        raise SojournError(f"The table is a {type(table).__name__}. Give a pandas or polars frame.")
    if not isinstance(table, pl.DataFrame):
        table = table.reset_index() if any(table.index.names) else table  # as after a pivot
        table = pl.DataFrame([_series(str(name), table[name]) for name in table.columns])
    return table.fill_nan(None)


def _series(name: str, column: Any) -> pl.Series:
    if column.dtype.kind in "iufbM":
        return pl.Series(name, column.to_numpy())
    codes, levels = column.factorize()
    return pl.Series(name, [*levels, None], strict=False).gather(codes)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a cell of a text file as text."""

    def guarded(text: pl.Series) -> pl.Series:
        is_formula = text.str.contains(_FORMULA) & text.cast(float, strict=False).is_null()
        return ("'" + text).zip_with(is_formula, text).alias(text.name) if is_formula.any() else text

    words = [name for name, kind in frame.schema.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
    frame = frame.with_columns(guarded(frame[name].cast(pl.String)) for name in words)
    frame.columns = guarded(pl.Series(frame.columns, dtype=pl.String)).to_list()
    return frame


def _workbook(frames: Mapping[str, pl.DataFrame], path: object) -> bytes:
    from xlsxwriter import Workbook

    for frame in frames.values():
        if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise SojournError(
                f"{path} cannot hold {frame.height:,} rows of {frame.width:,} columns: a sheet has room for "
                f"{_SHEET_ROWS:,} of {_SHEET_COLUMNS:,}. Write a .csv or .parquet file."
            )
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd", "remove_timezone": True}
    with Workbook(content := io.BytesIO(), options) as book:
        bold, plain = book.add_format({"bold": True}), book.add_format()
        for name, frame in frames.items():
            sheet = book.add_worksheet(name)
            sheet.set_row(0, None, bold)
            for row, cells in enumerate([frame.columns, *frame.iter_rows()]):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str) and cell.startswith("<r>"):  # xlsxwriter would take it as its own XML
                        sheet.write_rich_string(row, column, cell[:1], plain, cell[1:_CELL_LENGTH])
                    elif _is_text(cell):
                        sheet.write_string(row, column, str(cell)[:_CELL_LENGTH])
                    else:
                        sheet.write(row, column, cell)
            sheet.freeze_panes(1, 0)
            sheet.autofit(600)
    return content.getvalue()


def _is_text(cell: Any) -> bool:
    if isinstance(cell, int):
        return abs(cell) >= _EXACT_INTEGERS
    return math.isinf(cell) if isinstance(cell, float) else isinstance(cell, str | list | dict)
