"""Finding the subjects of one table in another."""

import numpy as np
import polars as pl

from sojourn.arrays import Ints
from sojourn.records.table import Table


def linked(table: Table, column: str, ids: pl.Series, owner: str | None) -> Ints:
    """For each row, the position among the distinct `ids` of its subject, or -1.

    If the ids' `owner` is named, every row must belong to one of them.
    """
    table.subjects(column)
    own = _comparable(table.ids(column, np.arange(len(table))))
    ids = _comparable(ids)
    if own.dtype != ids.dtype:
        own, ids = own.cast(pl.String), ids.cast(pl.String)
    positions = own.replace_strict(ids, range(len(ids)), default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()
    if owner is not None:
        remedy = f"Correct the id, add the subject to {owner}, or remove the row."
        table.refuse(np.flatnonzero(positions < 0), column, f", a subject that is not in {owner}", remedy)
    return positions


def _comparable(ids: pl.Series) -> pl.Series:
    """7 and 7.0 are one id."""
    ids = ids.fill_nan(None) if ids.dtype.is_float() else ids
    return ids.cast(pl.Int64, strict=False) if ids.dtype.is_numeric() and (ids % 1 == 0).all() else ids
