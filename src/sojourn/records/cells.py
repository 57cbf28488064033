"""How cells are spelled: empty ones, numbers, yes and no, dates. Each function takes a whole column."""

from collections.abc import Iterator

import polars as pl

EMPTY = ["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"]
TRUTH = {"true": 1.0, "false": 0.0}
YES_NO = TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}

_CLOCKS = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", "T%H:%M:%S%.fZ", " %I:%M:%S %p", " %I:%M %p"]
_PLAIN_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]


def tidy(column: pl.Series) -> pl.Series:
    """Text without stray spaces, and null where a cell is empty."""
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(EMPTY).fill_null(False), None)


def spelled(value: object) -> str:
    """The text that stands for a state or level: 1, 1.0 and "1" are all "1"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_numbers(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Read tidy text as numbers, with null for what is not one.

    Unless the file is known to use decimal commas, "1,234" could be either of two numbers, so commas count as
    decimal only if some cell of the column rules out thousands.
    """
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    commas = text.filter(text.str.contains(",", literal=True))
    if len(commas) and not text.str.contains(".", literal=True).any():
        could_be_thousands = commas.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+$").all()
        if decimal_comma or not could_be_thousands:
            text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def as_words(text: pl.Series, meanings: dict[str, float]) -> pl.Series:
    return text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)


def date_readings(text: pl.Series, day_first: bool | None) -> Iterator[pl.Series]:
    """Read tidy text as dates in each spelling that suits its first cell, with null for cells that differ."""
    orders = {None: ["%d{0}%m{0}%Y", "%m{0}%d{0}%Y"], True: ["%d{0}%m{0}%Y"], False: ["%m{0}%d{0}%Y"]}[day_first]
    first = text.drop_nulls().head(1)
    for day in _PLAIN_DATES + [order.format(mark) for order in orders for mark in "/-."]:
        # A year of two digits names no century, though it would parse as one of the first.
        if any((_dates(first, day + clock).dt.year() > 1000).any() for clock in _CLOCKS):
            reading = _dates(text, day)
            for clock in _CLOCKS[1:]:
                if reading.null_count() > text.null_count():
                    reading = reading.fill_null(_dates(text, day + clock))
            yield reading.set((reading.dt.year() <= 1000).fill_null(False), None)


def _dates(text: pl.Series, spelling: str) -> pl.Series:
    return text.str.to_datetime(spelling, time_unit="us", strict=False)
