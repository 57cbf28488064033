"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sojourn.errors import DataError
from sojourn.records.cells import EMPTY
from sojourn.records.formats.header import TITLE_ROWS, find_header, records_of
from sojourn.records.table import Table

GZIP = b"\x1f\x8b"  # how such a file begins

HEAD_BYTES = 1 << 20
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
_SAMPLE_ROWS = 2 * TITLE_ROWS
_EMPTY = set(EMPTY)
_NUMBERS = re.compile(r"(?:[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?\0)*+", re.ASCII)  # each ends with NUL


class Layout(NamedTuple):
    encoding: str
    delimiter: str
    header: list[str]
    rows_above: int  # the first record, as a spreadsheet counts them
    lines_above: int  # more than the rows, if a cell has a line break
    decimal_comma: bool
    decimals: list[int]  # the columns that begin with nothing but numbers, some with a decimal point


def layout_of(name: str, raw: bytes, wanted: Collection[str]) -> Layout:
    """How a text table is set out. `raw` is the whole file, or enough of its start to hold the first rows."""
    from chardet import detect

    is_plain = raw.isascii() and b"\0" not in raw[:4096]  # spares a large file a slow pass
    encoding = "utf-8" if is_plain else detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    lines = list(islice(io.TextIOWrapper(io.BytesIO(raw), encoding or "ascii", errors="replace"), _SAMPLE_ROWS))
    if encoding is None or any("\0" in line for line in lines):
        raise _not_text(name)
    readings = {mark: _split(lines, mark) for mark in _DELIMITERS if mark == "," or any(mark in each for each in lines)}
    headers = {mark: find_header(rows, wanted) for mark, (rows, _) in readings.items()}
    delimiter = max(headers, key=lambda mark: headers[mark].merit)
    (rows, ends), (_, names, depth) = readings[delimiter], headers[delimiter]
    sample = islice(zip_longest(*rows[depth:], fillvalue=""), len(names))
    columns = ["".join([f"{cell}\0" for cell in column if cell not in _EMPTY]) for column in sample]
    decimals = [at for at, column in enumerate(columns) if "." in column and _NUMBERS.fullmatch(column)]
    decimal_comma = _has_decimal_comma("".join(["\0", *columns]), delimiter)
    return Layout(encoding, delimiter, names, depth, ends[depth - 1] if ends else 0, decimal_comma, decimals)


def read_text(name: str, raw: bytes, wanted: Collection[str]) -> Table:
    layout = layout_of(name, raw, wanted)
    try:
        content = raw if layout.encoding.startswith("utf-8") else raw.decode(layout.encoding).encode()
    except UnicodeDecodeError:
        raise _not_text(name) from None
    as_written = cache(lambda: text_cells(name, content, layout))
    plain = _plain_cells(content, content, layout)
    return _table(name, layout, *(as_written() if plain is None else (layout.header, plain)), as_written)


def read_plain_file(path: Path, wanted: Collection[str]) -> Table | None:
    """A long, well-formed file in UTF-8, which polars can read with no copy being made. None for any other."""
    if not path.is_file() or path.stat().st_size < 4 * HEAD_BYTES:
        return None
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).rpartition(b"\n")[0]
    if not head or head.startswith(GZIP):
        return None
    layout = layout_of(name := str(path), head, wanted)
    if not layout.encoding.startswith("utf-8") or (plain := _plain_cells(path, head, layout)) is None:
        return None
    return _table(name, layout, layout.header, plain, cache(lambda: text_cells(name, path.read_bytes(), layout)))


def _table(
    name: str,
    layout: Layout,
    header: list[str],
    cells: pl.DataFrame,
    as_written: Callable[[], tuple[Any, pl.DataFrame]],
) -> Table:
    cells, rows = records_of(name, cells, layout.rows_above + 1)

    @cache
    def written(position: int) -> pl.Series:
        return as_written()[1].to_series(position).gather(pl.Series(rows) - layout.rows_above - 1)

    return Table(name, header, cells.to_series, rows, decimal_comma=layout.decimal_comma, written=written)


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line at which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # a cell of 130,000 characters: this is not the delimiter
        pass
    return rows, ends


def _has_decimal_comma(cells: str, delimiter: str) -> bool:
    """Go by the numbers whose mark cannot be one of thousands, or else by the habit of those who use semicolons.

    Each of the cells stands between NULs.
    """
    if "," not in cells and delimiter != ";":
        return False
    commas, points = (
        len(re.findall(rf"\0(?!-?[1-9]\d{{0,2}}{mark}\d{{3}}\0)-?\d+{mark}\d+(?=\0)", cells)) for mark in (",", r"\.")
    )
    if commas or points:
        return commas > points
    return delimiter == ";" and not re.search(r"\0-?\d+\.\d+\0", cells)


def _plain_cells(content: bytes | Path, head: bytes, layout: Layout) -> pl.DataFrame | None:
    """The quick way, which a well-formed file allows. Whole numbers stay text, so that the ids 007 and 7 differ."""
    head = head[: 1 << 16]
    if re.search(rb"\r[^\n]", head) or (b' "' in head and re.search(rb'[,;\t|] +"', head)):  # polars misreads these
        return None
    kinds: dict[str, pl.DataType] = {str(i): pl.String() for i in range(len(layout.header))}
    kinds |= {str(i): pl.Float64() for i in layout.decimals if not layout.decimal_comma}
    try:
        return pl.read_csv(
            content,
            has_header=False,
            separator=layout.delimiter,
            skip_lines=layout.lines_above,
            schema=kinds,
            truncate_ragged_lines=False,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None


def text_cells(name: str, content: bytes, layout: Layout) -> tuple[list[str], pl.DataFrame]:
    """The header and the cells as text, from a file whose rows may be ragged and whose quotes may be loose."""
    header, delimiter = layout.header, layout.delimiter
    body = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n", layout.lines_above)[layout.lines_above :]

    def parsed(lines: bytes) -> pl.DataFrame:
        spare = delimiter.encode() * len(header) + b"\n"  # one more column catches rows that are too long
        options = {"has_header": False, "infer_schema": False, "truncate_ragged_lines": True}
        return pl.read_csv(spare + lines, separator=delimiter, **options)[1:]  # type: ignore[arg-type]

    lines = b"".join(body)
    cells = parsed(_requoted(name, lines, layout) if b'"' in lines else lines)
    records, rows = records_of(name, cells, layout.rows_above + 1)
    overflows = records.to_series(len(header)).str.strip_chars().fill_null("") != ""
    if overflows.all() and records.to_series(0).is_unique().all():  # R's write.table gives its row names no heading
        return ["", *header], cells
    if overflows.any():
        raise DataError(
            f"{name}, row {rows[overflows.arg_true()[0]]}: the row has more cells than the header's "
            f'{len(header)}. Put quotes around any cell that contains "{delimiter}".'
        )
    return header, cells


def _requoted(name: str, lines: bytes, layout: Layout) -> bytes:
    """Python's reader allows what polars' does not: a space before a quoted cell, and a quote as in 5'10"."""
    text, row = io.StringIO(), layout.rows_above
    writer = csv.writer(text, delimiter=layout.delimiter, lineterminator="\n")
    try:
        for cells in csv.reader(
            io.StringIO(lines.decode()), delimiter=layout.delimiter, skipinitialspace=True, strict=True
        ):
            writer.writerow(cells)
            row += 1
    except UnicodeDecodeError:
        raise _not_text(name) from None
    except csv.Error:
        raise DataError(
            f"{name}, row {row + 1}: a cell begins with a quote and does not end with one. Close it, or remove it."
        ) from None
    return text.getvalue().encode()


def _not_text(name: str) -> DataError:
    return DataError(
        f"{name} is not a text table. Save it as CSV (UTF-8) or, if it is a workbook or a Parquet, SAS, Stata or SPSS "
        "file, give its path, with its usual ending."
    )
