"""Rates that are constant between cuts."""

from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.settings import Choice

MAX_PIECES = 200


class Piecewise(Choice, frozen=True):
    """A constant rate on each piece (start, end].

    Give the `cuts` on the time column's scale, or a number of `pieces` to be cut where they share the events equally.
    With neither, the rate is constant throughout.
    """

    cuts: Sequence[float] | None = None
    pieces: int | None = None

    def __post_init__(self) -> None:
        check_cuts(type(self).__name__, self.cuts, self.pieces)

    def cuts_for(self, event_times: Floats) -> Floats:
        return choose_cuts(self.cuts, self.pieces or 1, event_times)


def check_cuts(owner: str, cuts: Sequence[float] | None, pieces: int | None) -> None:
    if cuts is not None and pieces is not None:
        raise ModelError(f"{owner} has both cuts and pieces. Give one of them.")
    try:
        values = np.array([] if cuts is None else cuts, float)
        count = len(values) + 1 if pieces is None else int(pieces)
    except (TypeError, ValueError):
        raise ModelError(f"{owner} takes a list of numbers as cuts, or a whole number as pieces.") from None
    if not 1 <= count <= MAX_PIECES:
        raise ModelError(f"{owner} would have {count:,} pieces. Use from 1 to {MAX_PIECES}.")
    if values.ndim != 1 or not np.isfinite(values).all() or (np.diff(values, prepend=0) <= 0).any():
        raise ModelError(f"{owner} has the cuts {values.tolist()}. List times after 0, in increasing order, each once.")


def choose_cuts(cuts: Sequence[float] | None, pieces: int, event_times: Floats) -> Floats:
    """The given cuts, or else quantiles of the event times. Ties may leave fewer pieces than were asked for."""
    if cuts is not None or pieces == 1 or not len(event_times):
        return np.array([] if cuts is None else cuts, float)
    quantiles = np.unique(np.quantile(event_times, np.arange(1, pieces) / pieces, method="inverted_cdf"))
    return quantiles[(quantiles > 0) & (quantiles < event_times.max())]
