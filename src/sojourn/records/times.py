"""Times as users give them. Those that differ only by rounding are one time: the earliest of them."""

from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.errors import ModelError

TIME_TOLERANCE = 1.5e-8


class Merges(NamedTuple):
    """The times that move, as the rows of all the partitions settle it."""

    moved: Floats  # increasing
    to: Floats

    @classmethod
    def of(cls, times: list[Floats]) -> "Merges":
        """It empties the list, to save memory."""
        ordered = np.concatenate(times)
        times.clear()
        ordered.sort()
        merged = ordered.copy()
        _merge_neighbours(merged)
        differs = merged != ordered
        return cls(ordered[differs], merged[differs])

    def apply(self, times: Floats) -> None:
        if len(self.moved):
            places = np.minimum(np.searchsorted(self.moved, times), len(self.moved) - 1)
            np.copyto(times, self.to[places], where=self.moved[places] == times)


def merged_times(rows: Ints, entry: Floats, stop: Floats, merges: Merges | None = None) -> tuple[Ints, Floats, Floats]:
    """Sort `rows` by stop, and make times that differ only by rounding equal. Returns them with their times."""
    has_entry = len(rows) > 0 and np.isfinite(entry[rows[0]])
    times = stop if len(rows) == len(stop) else stop[rows]
    times = np.concatenate([times, entry[rows]]) if has_entry else times
    order = _order(times)
    ordered = times[order]
    (_merge_neighbours if merges is None else merges.apply)(ordered)
    if not has_entry:
        return rows[order] if len(rows) < len(stop) else order, np.full(len(rows), -np.inf), ordered
    times[order] = ordered
    order = order[order < len(rows)]
    return rows[order], times[len(rows) + order], times[order]


def _order(times: Floats) -> Ints:
    """Times in whole days fit in 16 bits, which numpy sorts by counting, several times faster."""
    if len(times) > 1_000 and not (times[:100] % 1).any():
        days = times.clip(0, 65_535).astype(np.uint16)
        if (days == times).all():
            return np.argsort(days, kind="stable")
    return np.argsort(times)


@kernel
def _merge_neighbours(ordered: Floats) -> None:
    total, count = 0.0, 0
    for i in range(len(ordered)):
        is_new = i == 0 or ordered[i] != ordered[i - 1]
        total, count = total + abs(ordered[i]) * is_new, count + is_new
    reach, previous = TIME_TOLERANCE * total / max(count, 1), -np.inf
    for i in range(len(ordered)):
        time = ordered[i]
        if time - previous <= reach:
            ordered[i] = ordered[i - 1]
        previous = time


def checked_times(times: Any, name: str = "times") -> Floats:
    try:
        values = np.atleast_1d(np.array(times, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise ModelError(f"{name} must be one or more finite numbers, on the time column's scale (years, for dates).")
    return values
