"""Giving columns back in the caller's kind of frame."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from sojourn.records.column import Labels


def frame_of(columns: Mapping[str, Any], kind: str) -> Any:
    """A column is a list, an array, a polars series or `Labels`. `kind` is "polars" or "pandas"."""
    if kind == "polars":
        return pl.DataFrame({name: _for_polars(column) for name, column in columns.items()}, strict=False)
    import pandas as pd

    def for_pandas(column: Any) -> Any:
        if isinstance(column, Labels):
            return pd.Categorical.from_codes(column.codes, dtype=_categories(tuple(column.levels)))
        return column.to_numpy(writable=True) if isinstance(column, pl.Series) else column

    return pd.DataFrame({name: for_pandas(column) for name, column in columns.items()}, copy=False)


def _for_polars(column: Any) -> Any:
    if isinstance(column, Labels):
        return pl.Series([*column.levels, None], dtype=pl.Enum(column.levels)).gather(column.codes)
    return column


@lru_cache(maxsize=64)
def _categories(levels: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.CategoricalDtype(pd.Index(levels))
