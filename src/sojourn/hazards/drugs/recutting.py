"""Cutting rows wherever a feature of the prescriptions changes, so that each piece has constant covariates."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse

from sojourn.arrays import Floats, Ints, distinct
from sojourn.engine.threads import each
from sojourn.errors import ModelError
from sojourn.hazards.drugs.doses import Signal
from sojourn.records.times import TIME_TOLERANCE

MAX_PIECES_OF_ROWS = 30_000_000


class CutRows(NamedTuple):
    """Rows cut into pieces, in order of subject, then of the row that each came from and of time."""

    parent: Ints
    start: Floats
    stop: Floats
    matrix: Any  # the parents' covariates, and then the signals'


def cut_rows(
    found: list[Signal], subject: Ints, start: Floats, stop: Floats, matrix: Any, step: float, event_times: Floats
) -> CutRows:
    """Moving features are taken in the middle of each `step` or, if that is 0, exactly at each of `event_times`."""
    ends = np.unique(np.r_[start, stop, event_times])
    points = [signal.steps() for signal in found]
    for signal in found:
        if not signal.response.is_stepwise:
            points.append(_grid_points(*signal.stretches(), step, event_times, float(ends[-1])))
    owners, times = map(np.concatenate, zip(*points, strict=True))
    keys = _distinct_points(owners, times, ends)

    order = np.lexsort((stop, subject))
    low = np.searchsorted(keys, _keys(subject[order], start[order]), side="right")
    counts = np.searchsorted(keys, _keys(subject[order], stop[order])) - low
    parent, at = _ranges(order, low, np.maximum(counts, 0) + 1)
    is_first, is_last = np.diff(parent, prepend=-1) != 0, np.diff(parent, append=-1) != 0
    times = np.append(keys.imag, 0.0)
    since, until = np.where(is_first, start[parent], times[at - 1]), np.where(is_last, stop[parent], times[at])
    middle, moment = (since + until) / 2, until
    if step:  # the middle of what is left of the step: nothing that happens later has a say in it
        latest = np.where(np.append(keys.real, -1)[at - 1] == subject[parent], times[at - 1], -np.inf)
        cell = np.floor(middle / step)
        moment = (np.maximum(latest, cell * step) + (cell + 1) * step) / 2
    owner = subject[parent]

    def columns(signal: Signal) -> Any:
        takers = distinct(signal.doses.subject)
        first = np.searchsorted(owner, takers)
        rows = _ranges(takers, first, np.searchsorted(owner, takers, side="right") - first)[1]
        values = signal.values(owner[rows], middle[rows], (middle if signal.response.is_stepwise else moment)[rows])
        column, row = np.nonzero(values.T)
        pointers = np.searchsorted(column, np.arange(values.shape[1] + 1))
        return scipy.sparse.csc_array((values[row, column], rows[row], pointers), (len(parent), values.shape[1]))

    added = scipy.sparse.hstack(list(each(columns, found)), format="csc")
    return CutRows(parent, since, until, beside(matrix, added, parent))


def beside(matrix: Any, added: Any, rows: Ints | slice = slice(None)) -> Any:
    """Some `rows` of a matrix, and sparse columns after them: dense, unless that would be mostly zeros."""
    length, width = added.shape
    if isinstance(matrix, np.ndarray) and width <= 20 + matrix.shape[1] + 8 * added.nnz / length:
        return np.hstack([matrix[rows], added.toarray()])
    return scipy.sparse.hstack([scipy.sparse.csr_array(matrix)[rows], added.tocsr()]).tocsr()


def _grid_points(
    subject: Ints, low: Floats, high: Floats, step: float, event_times: Floats, end: float
) -> tuple[Ints, Floats]:
    high = np.minimum(high, end)
    first, last = (
        (np.floor(low / step), np.ceil(high / step)) if step else np.searchsorted(event_times, [low, high], "right")
    )
    counts = np.maximum(last - first + 1, 0)
    if counts.sum() > MAX_PIECES_OF_ROWS:
        raise ModelError(f"exposures would cut the rows into {counts.sum():,.0f} pieces. Give it a longer step.")
    owner, index = _ranges(subject, first.astype(int), counts.astype(int))
    return owner, np.asarray(index * step if step else np.append(event_times, end)[index], float)


def _distinct_points(subject: Ints, times: Floats, ends: Floats) -> Any:
    """Sorted keys of subject and time. A time that differs from one of `ends` only by rounding becomes that one."""
    if len(times) > MAX_PIECES_OF_ROWS:
        raise ModelError(f"exposures would cut the rows into {len(times):,} pieces. Use fewer lag bins or drugs.")
    reach = TIME_TOLERANCE * np.abs(ends).mean()
    nearest = ends[np.minimum(np.searchsorted(ends, times - reach), len(ends) - 1)]
    points = pl.DataFrame({"subject": subject, "time": np.where(np.abs(nearest - times) <= reach, nearest, times)})
    points = points.sort(pl.all())
    keys = _keys(points["subject"].to_numpy(), points["time"].to_numpy())
    return keys[(np.diff(keys.real, prepend=-1) != 0) | (np.diff(keys.imag, prepend=0) > reach)]


def _keys(subject: Ints, times: Floats) -> Any:
    """Complex numbers sort by their real and then their imaginary part."""
    keys = subject.astype(complex)
    keys.imag = times
    return keys


def _ranges(owners: Ints, first: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Each owner `counts` times, beside first, first + 1, ..."""
    return np.repeat(owners, counts), np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
