"""Subjects' ids, as numbers from 0."""

import numpy as np
import polars as pl

from sojourn.arrays import Ints
from sojourn.records.cells import tidy


def number_subjects(ids: pl.Series) -> Ints:
    """Number ids from 0 in their order, with -1 for empty. A subject's rows are mostly together, so go by runs."""
    whole = _whole(ids) if ids.dtype == pl.String else ids if ids.dtype.is_integer() else None
    if whole is not None and len(whole) and not whole.has_nulls() and whole.is_sorted():
        numbers, ordered = np.zeros(len(whole), np.int64), whole.to_numpy()
        np.cumsum(ordered[1:] != ordered[:-1], out=numbers[1:])
        return numbers
    lengths, ids = (ids if whole is None else whole).rle().struct.unnest()
    ids = ids.cast(pl.Float64).fill_nan(None) if ids.dtype.is_float() else ids
    if not ids.dtype.is_numeric():
        # Ids that are plainly whole numbers sort as numbers, so that a file and its frame give the same folds.
        whole = _whole(ids := tidy(ids))
        ids = ids if whole is None else whole
    return np.repeat(ids.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1, lengths.to_numpy())


def _whole(text: pl.Series) -> pl.Series | None:
    """The numbers, if each is spelled in its plainest way. Only one that sorts before "1" can have a sign or zeros."""
    if text.head(100).cast(pl.Int64, strict=False).count() < text.head(100).count():
        return None
    whole, doubtful = text.cast(pl.Int64, strict=False), text < "1"
    is_plain = whole.count() == text.count() and whole.filter(doubtful).cast(pl.String).equals(text.filter(doubtful))
    return whole if is_plain else None
