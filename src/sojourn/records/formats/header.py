"""Finding the table among the title rows, units and empty rows that people put around it."""

import re
from collections.abc import Collection, Sequence
from statistics import median_high
from typing import Any, NamedTuple

import polars as pl

from sojourn.errors import DataError
from sojourn.records.cells import EMPTY, folded, folded_columns, is_like_number

TITLE_ROWS = 50

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Header(NamedTuple):
    merit: tuple[int, int]  # how many of the wanted names it shows, and how many names
    names: list[str]
    depth: int  # the rows above the first record


def find_header(rows: list[list[str]], wanted: Collection[str]) -> Header:
    """The row with the most `wanted` names or, failing that, the first that has a name for every column."""
    sought = folded_columns(wanted)
    width = median_high([len(row) for row in rows if any(row)] or [0])
    best = Header((-1, -1), [""], 1)
    for position, row in enumerate(rows[:TITLE_ROWS]):
        shown = {folded(cell) for cell in row} - {""}
        words = sum(not is_like_number(cell) for cell in shown)
        words += bool(words) and not row[0].strip()  # R gives its row names no heading
        if (merit := (len(sought & shown), min(words, width))) > best.merit:
            best = Header(merit, [" ".join(cell.split("\n")).strip() for cell in row], position + 1)
        if best.merit == (len(sought), width):
            break
    return best._replace(depth=best.depth + _holds_units(rows[best.depth :]))


def records_of(name: str, cells: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, Sequence[Any]]:
    """Leave out the empty rows and a last row of totals, and number the others as a spreadsheet would."""
    if _are_all_records(cells):
        return cells, range(first_row, first_row + cells.height)
    blank: pl.Series | None = None
    for column in sorted(cells, key=lambda each: each.dtype == pl.String):
        column = column if blank is None else column.gather(blank)
        is_blank = column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        blank = is_blank.arg_true() if blank is None else blank.filter(is_blank)
        if blank.is_empty():
            break
    if blank is None or len(blank) == cells.height:
        raise DataError(f"{name} has no rows of data. It needs a header row, and then a row for each record.")
    final = cells.height - 1 - int((blank == pl.int_range(cells.height - len(blank), cells.height, eager=True)).sum())
    if _holds_totals(cells[max(final - 20, 0) : final + 1]):
        blank = blank.extend_constant(final, 1).sort()
    last = cells.height - len(blank)
    if blank.is_empty() or blank[0] == last:
        return cells[:last], range(first_row, first_row + last)
    is_record = pl.repeat(True, cells.height, eager=True).scatter(blank, False)
    rows: Any = is_record.arg_true().to_numpy().astype(int) + first_row
    return cells.filter(is_record), rows


def _are_all_records(cells: pl.DataFrame) -> bool:
    """A quick look, which settles it for most tables."""
    if cells.is_empty() or any(_TOTALS.fullmatch(str(cell).strip()) for cell in cells.row(-1)[:3]):
        return False
    return any(column.dtype.is_numeric() and not column.has_nulls() for column in cells)


def _holds_totals(cells: pl.DataFrame) -> bool:
    """Whether the last row begins with a word such as "Total", where the rows above have ids or numbers."""
    for column in cells[:, :3]:
        if cell := str(column[-1] or "").strip():
            above = column[:-1].cast(pl.String).drop_nulls()
            return bool(_TOTALS.fullmatch(cell) and len(above) and above.str.contains(r"\d|^\s*$").all())
    return False


def _holds_units(rows: list[list[str]]) -> bool:
    """Whether the first row has two different words or more, each in brackets or above numbers, and nothing else."""
    filled = {at: cell.strip() for at, cell in enumerate(rows[0] if rows else []) if cell.strip() not in EMPTY}

    def is_unit(at: int, cell: str) -> bool:
        below = [row[at].strip() for row in rows[1:] if at < len(row) and row[at].strip() not in EMPTY]
        is_above_numbers = bool(below) and all(map(is_like_number, below))
        return not is_like_number(cell) and (is_above_numbers or bool(re.fullmatch(r"\(.*\)|\[.*\]", cell)))

    return len(set(filled.values())) > 1 and all(is_unit(*each) for each in filled.items())
