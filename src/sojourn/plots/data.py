"""The data behind a check of fit. A table that may not fit in memory is read in pieces, and only some of it is kept."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from sojourn.arrays import Bools
from sojourn.errors import DataError
from sojourn.hazards import opening as hazards
from sojourn.jump import opening as jump
from sojourn.jump.state import JumpState
from sojourn.records.large.portions import ROW, Portion
from sojourn.records.large.regrouping import draws_of, keys_of
from sojourn.records.large.shelves import DaskShelf, Shelf, shelf_of
from sojourn.records.reading import read_table

MOST_CELLS_READ_WHOLE = 30_000_000  # in the columns that the model uses
SAMPLE_CELLS = 1_000_000


class Checked(NamedTuple):
    X: Any
    y: Any = None
    share: float = 1.0  # of the subjects

    @property
    def remark(self) -> str:
        return f"The table is large, so a random {100 * self.share:.2g}% of its subjects are used." * (self.share < 1)


def for_checks(model: Any, X: Any, y: Any = None) -> Checked:
    """Read a file once for all the checks; of a large one, a sample of whole subjects."""
    if isinstance(X, Checked):
        return X
    columns = _columns(model)
    if y is not None or not (shelf := _large(model, X, columns)):
        return Checked(read_table(X, columns) if isinstance(X, str | os.PathLike) else X, y)
    share = min(1.0, SAMPLE_CELLS / (shelf.rows * len(columns)))
    return Checked(_some(shelf, columns, model._fit.settings.subject, lambda ids: draws_of(ids) < share), None, share)


def for_subject(model: Any, data: Any, subject: Any) -> Any:
    """A table that has all of this subject's rows."""
    if subject is None or not (shelf := _large(model, data, columns := _columns(model))):
        return data
    key = keys_of(pl.Series([str(subject)]))
    return _some(shelf, columns, model._fit.settings.subject, lambda ids: keys_of(ids) == key)


def _columns(model: Any) -> list[str]:
    settings, state = model._fit.settings, model._fit.state
    needs = jump.needs_of(settings) if isinstance(state, JumpState) else hazards.needs_of(settings, state)
    return list(dict.fromkeys(needs.columns))


def _large(model: Any, data: Any, columns: list[str]) -> Shelf | None:
    if getattr(model._fit.settings, "exposures", None) or not (shelf := shelf_of(data, columns)):
        return None
    is_unread = isinstance(data, str | os.PathLike) and shelf.rows * len(columns) > MOST_CELLS_READ_WHOLE
    is_streamed = "partitions" in model._fit.result.details and shelf.rows * len(columns) > SAMPLE_CELLS
    return shelf if is_unread or is_streamed or isinstance(shelf, DaskShelf) else None


def _some(shelf: Shelf, columns: list[str], subject: str | None, is_kept: Callable[[pl.Series], Bools]) -> Portion:
    """The rows whose subject `is_kept`. With no subjects, each row is one."""
    shelf.sample.require(filter(None, [subject]))
    spelled = shelf.spelled(columns)
    pieces = shelf.pieces(list(dict.fromkeys(spelled.values())), SAMPLE_CELLS // len(columns) + 1)
    frames = [(frame := piece()).filter(is_kept(frame[spelled[subject] if subject else ROW])) for piece in pieces]
    if not any(map(len, frames)):
        raise DataError(
            f"{shelf.legend.name} has no rows for this plot. Check the table, and the subject if you named one."
        )
    return Portion(shelf.legend, pl.concat(frames, how="vertical_relaxed"))
