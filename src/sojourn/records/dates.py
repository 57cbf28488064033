"""How dates are spelled."""

from collections.abc import Iterator

import polars as pl

LIKE_DATE = r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})\b"
EARLIEST_DATE = 1900_01_01  # of those that are written as numbers

_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ":%H:%M:%S%.f"]
_PLAIN = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d%B%Y", "%d-%B-%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y"]
_ORDERS = {True: "%d{0}%m{0}%Y", False: "%m{0}%d{0}%Y"}


def date_readings(text: pl.Series, day_first: bool | None) -> Iterator[tuple[bool | None, pl.Series]]:
    """Read tidy text as dates in each spelling that suits one of its first cells, with null for cells that differ.

    Each reading comes with whether its day is first, if that was in doubt. A time zone is ignored.
    """
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(:\d\d(\.\d+)?) ?(Z|UTC|[-+]\d\d(:?\d\d)?)$", "$1")
    first = text.drop_nulls().head(5)
    shown = set("".join(first))
    orders = [
        (each, order.format(mark)) for each, order in _ORDERS.items() if day_first in (None, each) for mark in "/-."
    ]
    for is_day_first, day in [*((None, day) for day in _PLAIN), *orders]:
        if any(_could_spell(day + clock, shown) and _dates(first, day + clock).count() for clock in _CLOCKS):
            reading = _dates(text, day)
            for clock in _CLOCKS[1:]:
                if reading.null_count() > text.null_count():
                    reading = reading.fill_null(_dates(text, day + clock))
            yield is_day_first, reading


def typed_dates(values: pl.Series) -> pl.Series | None:
    """The dates of a column that is not text, if it has their type, or if every number is one such as 20240131."""
    if values.dtype in (pl.Date, pl.Datetime):
        return values
    if not values.dtype.is_numeric() or not values.count():
        return None
    for numbers in (values.head(100).cast(pl.Float64), values.cast(pl.Float64)):
        if not (numbers.is_between(EARLIEST_DATE, 2100_12_31) & (numbers % 1 == 0)).all():
            return None
    dates = _dates(values.cast(pl.Int64).cast(pl.String), "%Y%m%d")
    return dates if dates.count() == values.count() else None


def _could_spell(spelling: str, shown: set[str]) -> bool:
    """Whether some cells have the marks and letters that it needs. Most spellings are thus never tried."""
    marks = set(spelling.replace("%.f", "")) & set("-/.,:")
    return marks <= shown and ("%B" not in spelling or any(map(str.isalpha, shown)))


def _dates(text: pl.Series, spelling: str) -> pl.Series:
    dates = text.str.to_datetime(spelling, time_unit="us", strict=False)
    # A year of two digits names no century, though it would parse as one of the first.
    return pl.select(pl.when(dates.dt.year() > 1000).then(dates)).to_series()
