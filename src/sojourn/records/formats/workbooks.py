"""A sheet of an Excel workbook."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sojourn.errors import DataError, listed, suggestion
from sojourn.records.cells import folded
from sojourn.records.formats.header import TITLE_ROWS, Header, find_header, records_of
from sojourn.records.table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
MAX_WORKBOOK_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000


def read_workbook(path: Path, sheet: str | None, wanted: Collection[str]) -> Table:
    """With no `sheet`, read the only one that has cells, or the only one that shows the most `wanted` columns."""
    import fastexcel

    content = path.read_bytes()
    try:
        if zipfile.is_zipfile(path):
            _refuse_too_large(path)
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if sheet is not None and not (names := [name for name in names if folded(name) == folded(sheet)]):
            raise DataError(f'{path} has no sheet "{sheet}". {suggestion(sheet, book.sheet_names, "sheets")}')
        texts = {name: _load(book, name, "string", None if len(names) == 1 else 2 * TITLE_ROWS) for name in names}
        shown = {name: text.to_polars() for name, text in texts.items() if text.visible == "visible" or len(names) == 1}
        headers = {name: header for name, text in shown.items() if (header := _header(text, wanted))}
        if not headers:
            raise DataError(f"{path} has no rows of data. It needs a header row, and then a row for each record.")
        most = max(header.merit[0] for header in headers.values())
        sheet, *rivals = (name for name, header in headers.items() if header.merit[0] == most)
        if rivals:
            raise DataError(
                f'{path} has the sheets {listed([sheet, *rivals], 20)}. Say which to read, as in "{path}#{sheet}".'
            )
        name = f"{path}#{sheet}" if len(book.sheet_names) > 1 else str(path)
        _, columns, depth = headers[sheet]
        text = shown[sheet] if len(names) == 1 else _load(book, sheet, "string").to_polars()
        numbers = _load(book, sheet, "float").to_polars()
        cells, rows = records_of(name, text[depth:], depth + 1)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, NotImplementedError, RuntimeError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path} is damaged, has a password or is no workbook: {cause}. Save it again.") from None
    exact = numbers[rows.start - 1 : rows.stop - 1] if isinstance(rows, range) else numbers[np.array(rows) - 1]
    return Table(name, columns, lambda at: _respelled(cells.to_series(at), exact.to_series(at)), rows)


def _load(book: Any, name: str, kind: str, rows: int | None = None) -> Any:
    """However few `rows` are wanted, it reads the whole sheet."""
    return book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)


def _header(text: pl.DataFrame, wanted: Collection[str]) -> Header | None:
    header = find_header([[cell or "" for cell in row] for row in text.head(2 * TITLE_ROWS).rows()], wanted)
    return header if text.width and text.height > header.depth else None


def _respelled(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """Cells as text, as in a CSV file. The library's text has nine decimals, so respell longer numbers."""
    if exact.null_count() == len(exact) or not (differs := shown.cast(pl.Float64, strict=False) != exact).any():
        return shown
    return exact.cast(pl.String).zip_with(differs.fill_null(False), shown)


def _refuse_too_large(path: Path) -> None:
    """The library holds a sheet as a full rectangle, and ends the process if that does not fit in memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise DataError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES >> 30} GB. Save the sheet as CSV.")
        for part in archive.infolist():
            xml = archive.read(part)
            last = re.compile(rb' r="[A-Z]+(\d{1,12})"').match(xml, xml.rfind(b' r="', 0, xml.rfind(b"</c>") + 1))
            far = set(re.findall(rb' r="([A-Z]{2,7})\d+"[^>/]*>', xml))
            width = max((sum((mark - 64) * 26**i for i, mark in enumerate(each[::-1])) for each in far), default=26)
            if last and width * int(last[1]) > MAX_SHEET_CELLS:
                raise DataError(
                    f"{path} has a sheet that reaches row {int(last[1]):,} and column {width:,}, and a sheet may span "
                    f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save the sheet as CSV."
                )
