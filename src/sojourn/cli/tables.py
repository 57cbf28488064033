"""Writing a command's table."""

import sys
from pathlib import Path
from typing import Any

# What a spreadsheet would run as a formula, unless it is a number.
_FORMULA = r"^\s*[=@+\-]."


def write_table(frame: Any, out: Path | None) -> None:
    """Write a pandas or polars frame as CSV to standard output, or to a CSV or Parquet file, whole or not at all."""
    import polars as pl

    from sojourn.results.display import printable
    from sojourn.results.saved import replacing

    if not isinstance(frame, pl.DataFrame):
        frame = pl.DataFrame([_series(str(name), frame[name]) for name in frame.columns])
    frame = frame.fill_nan(None)
    is_parquet = out is not None and out.suffix.lower() in (".parquet", ".pq")
    if not is_parquet:
        words = [name for name, kind in frame.schema.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
        frame = frame.with_columns(_inert(frame[name].cast(pl.String)) for name in words)
        frame.columns = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
    if out is None:
        sys.stdout.write(printable(frame.write_csv()) if sys.stdout.isatty() else frame.write_csv())
        return
    with replacing(out) as draft:
        (frame.write_parquet if is_parquet else frame.write_csv)(draft)


def _series(name: str, column: Any) -> Any:
    """polars' own conversion from pandas needs pyarrow."""
    import polars as pl

    if column.dtype.kind in "iufbM":
        return pl.Series(name, column.to_numpy())
    codes, levels = column.factorize()
    return pl.Series(name, [*levels, None], strict=False).gather(codes)


def _inert(text: Any) -> Any:
    """A leading apostrophe keeps a cell as text."""
    is_formula = text.str.contains(_FORMULA) & text.cast(float, strict=False).is_null()
    return ("'" + text).zip_with(is_formula, text).alias(text.name) if is_formula.any() else text
