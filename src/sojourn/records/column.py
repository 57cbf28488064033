"""One column's cells, typed by what they hold."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats, Ints, numbered
from sojourn.records.cells import (
    FEW,
    TRUTH,
    are_categories,
    as_numbers,
    as_words,
    can_only_be_text,
    loosely,
    plain_words,
    spelled,
    tidy,
)

_FEW_ROWS = 2_000  # Python goes through so many sooner than polars plans a query
_WHOLE = {pl.Int8(), pl.Int16(), pl.Int32(), pl.Int64(), pl.UInt8(), pl.UInt16(), pl.UInt32(), pl.UInt64()}


class Labels(NamedTuple):
    """A column of categories: row i is levels[codes[i]], or empty where the code is -1."""

    codes: Ints
    levels: list[str]


class Spelled(NamedTuple):
    """Text that is stored by its distinct spellings: row i is names[spellings[i]], or empty where that is -1."""

    names: list[str]
    spellings: Ints
    is_categorical: bool


Cells = pl.Series | np.ndarray | Spelled  # a column as it is stored; an array holds numbers or truth values


def series_of(cells: Cells) -> pl.Series:
    if not isinstance(cells, Spelled):
        return cells if isinstance(cells, pl.Series) else pl.Series(cells)
    # The codes of a factor then need not be found again.
    is_factor = cells.is_categorical or (plain_words(cells.names) and are_categories(cells.names))
    kind = pl.Enum(list(dict.fromkeys(cells.names))) if is_factor else pl.String
    return pl.Series([*cells.names, None], dtype=kind).gather(cells.spellings)


class Column:
    """Numbers if every cell is one, and otherwise tidy text or dates; empty cells are null.

    Text is read once for each distinct spelling: row i then has values[spellings[i]].
    Most columns are plain `numbers` or `words`, which answer the usual questions without a call to polars.
    """

    numbers: Floats | None = None  # by row, if each cell is stored as a finite number, or is empty and so NaN
    words: list[str | None] | None = None  # the values, if they are few and plainly text

    def __init__(
        self,
        cells: pl.Series | np.ndarray | list[str | None],
        spellings: Ints | None = None,
        is_categorical: bool = False,
        codes: pl.Series | None = None,
    ) -> None:
        """is_categorical: whether it is declared so, by a frame's type or by value labels.
        codes: what a file with value labels stores for each of the values.
        """
        self._cells, self.spellings, self.is_categorical, self.codes = cells, spellings, is_categorical, codes
        self._is_full = False  # whether it is known to have no empty cell
        if isinstance(cells, list):
            self.words = cells
        elif isinstance(cells, np.ndarray):
            self._take_numbers(cells)
        elif spellings is None and (cells.dtype.is_float() or cells.dtype in _WHOLE):
            self._take_numbers(cells.to_numpy())

    @classmethod
    def of(cls, cells: Cells, decimal_comma: bool, value_labels: Mapping[str, str] | None) -> "Column":
        if isinstance(cells, Spelled) and (words := plain_words(cells.names)):
            return cls([*words, None], cells.spellings, cells.is_categorical)
        if isinstance(cells, np.ndarray):
            return cls(cells)
        raw = series_of(cells)
        if raw.dtype in (pl.Categorical, pl.Enum):
            return cls._of_text(raw, is_categorical=True)
        if raw.dtype != pl.String:
            column = cls(raw.rechunk())  # or each array that is asked of it would be a copy
        elif (numbers := None if decimal_comma else _plain_numbers(raw)) is not None:
            column = cls(numbers.rechunk())
        elif (column := cls._of_text(raw)).words is None:
            column = cls(_numbers_or_text(column.values, decimal_comma), column.spellings)
        return column._labelled(value_labels) if value_labels else column

    @classmethod
    def _of_text(cls, raw: pl.Series, is_categorical: bool = False) -> "Column":
        distinct, spellings = _distinct(raw)
        words = plain_words(distinct if isinstance(distinct, list) else distinct.head(FEW + 1).to_list())
        cells = [*words, None] if words else tidy(pl.Series(distinct, dtype=pl.String).extend_constant(None, 1))
        return cls(cells, spellings, is_categorical)

    def _take_numbers(self, stored: np.ndarray) -> None:
        self._is_full = stored.dtype.kind != "f" or np.count_nonzero(np.isfinite(stored)) == len(stored)
        if self._is_full or not np.isinf(stored).any():
            self.numbers = np.ascontiguousarray(stored, float).view()
            self.numbers.flags.writeable = False

    @cached_property
    def values(self) -> pl.Series:
        values = pl.Series(self._cells, dtype=pl.String) if isinstance(self._cells, list) else series_of(self._cells)
        return values.fill_nan(None) if values.dtype.is_float() and not self._is_full else values

    @property
    def holds_text(self) -> bool:
        return self.words is not None or (self.numbers is None and self.values.dtype == pl.String)

    def gaps(self) -> Bools | None:
        """Which rows are empty, or None if none is."""
        if self._is_full:
            return None
        if self.numbers is not None:
            is_empty = np.isnan(self.numbers)
        else:
            is_empty = np.array([not word for word in self.words]) if self.words else self.values.is_null().to_numpy()
            is_empty = is_empty if self.spellings is None else is_empty.take(self.spellings)
        self._is_full = not np.count_nonzero(is_empty)
        return None if self._is_full else is_empty

    def by_row(self, convert: Callable[[pl.Series], pl.Series] = lambda values: values) -> pl.Series:
        return convert(self.values) if self.spellings is None else convert(self.values).gather(self.spellings)

    def labels(self) -> Labels:
        if self.words is not None and self.spellings is not None:
            words = sorted(set(filter(None, self.words)))
            places = {word: place for place, word in enumerate(words)}
            codes = np.array([places[word] if word else -1 for word in self.words], np.int32)
            return Labels(codes.take(self.spellings), words)
        if self.numbers is not None and self._is_full:
            levels, found = numbered(self._cells if isinstance(self._cells, np.ndarray) else self.values.to_numpy())
            spell = spelled if levels.dtype.kind in "fb" else str
            return Labels(found.astype(np.int32), list(map(spell, levels.tolist())))
        filled = self.values.is_not_null().to_numpy()
        levels, found = np.unique(self.values.drop_nulls().to_numpy(), return_inverse=True)
        codes = np.full(len(filled), -1, np.int32)
        codes[filled] = found
        return Labels(
            codes if self.spellings is None else codes.take(self.spellings), list(map(spelled, levels.tolist()))
        )

    def equals(self, value: str) -> "Column":
        """True in the rows that hold the value, or its code."""
        places, levels = self.labels()
        codes = self.codes_by_label()
        holds = [loosely(value) in (loosely(level), codes.get(level)) for level in levels]
        return Column(pl.Series([*holds, None], dtype=pl.Boolean), places)

    def codes_by_label(self) -> dict[str, str]:
        return {} if self.codes is None else dict(zip(self.values, self.codes, strict=True))

    def _labelled(self, value_labels: Mapping[str, str]) -> "Column":
        """A label stands in for its code. One such as "unknown" for 999, among plain numbers, is then a stray word."""
        places, codes = self.labels()
        if not (count := sum(code in value_labels for code in codes)):
            return self
        text = tidy(pl.Series([*(value_labels.get(code) or code for code in codes), None], dtype=pl.String))
        values = text if count == len(codes) else _numbers_or_text(text, False)
        return Column(values, places, count == len(codes), pl.Series([*codes, None], dtype=pl.String))


def _plain_numbers(text: pl.Series) -> pl.Series | None:
    for kind in (pl.Int64, pl.Float64):  # whole numbers are read in a third of the time
        if text.head(100).cast(kind, strict=False).count() == text.head(100).count():
            numbers = text.cast(kind, strict=False)
            if numbers.null_count() == text.null_count():
                return numbers.cast(pl.Float64)
    return None


def _distinct(raw: pl.Series) -> tuple[pl.Series | list[str], Ints]:
    """The spellings, and each row's place among them. An empty row's is the one after the last."""
    if len(raw) <= _FEW_ROWS:
        cells = raw.to_list()
        names = [name for name in dict.fromkeys(cells) if name is not None]
        numbers = {name: number for number, name in enumerate([*names, None])}
        return names, np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
    if isinstance(raw.dtype, pl.Enum) and not raw.has_nulls():
        spellings, distinct = raw.to_physical().to_numpy().astype(np.intp), raw.dtype.categories
        if np.bincount(spellings[:2_000], minlength=len(distinct)).all():
            return distinct, spellings
    for seen in (raw.gather_every(max(1, len(raw) // 2_000)), raw):  # a sample mostly shows them all
        distinct = seen.drop_nulls().unique(maintain_order=True).cast(pl.String)
        if (coded := raw.cast(pl.Enum(distinct), strict=False)).null_count() == raw.null_count():
            break
    places = coded.to_physical().cast(pl.Int32)
    spellings = (places.fill_null(len(distinct)) if places.has_nulls() else places).to_numpy()
    return distinct, spellings


def _numbers_or_text(text: pl.Series, decimal_comma: bool) -> pl.Series:
    if any(map(can_only_be_text, filter(None, text.head(5)))):
        return text
    if (numbers := as_numbers(text, decimal_comma)).null_count() == text.null_count():
        return numbers.fill_nan(None)
    truths = as_words(text, TRUTH) > 0
    return truths if truths.null_count() == text.null_count() else text
