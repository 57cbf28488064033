"""Rates that are constant between cuts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats
from sojourn.baselines.base import Baseline, Curve, Quantity, check_smoothing, difference_penalty, linear_in
from sojourn.errors import ModelError

MAX_PIECES = 200


class Piecewise(Baseline, frozen=True):
    """A constant rate on each piece (start, end].

    Give the `cuts` on the time column's scale, or a number of `pieces` to be cut where they share the events equally.
    With neither, the rate is constant throughout. `smoothing` / 2 times the sum of the squared differences, of this
    `order`, between the pieces' log rates is taken from the log-likelihood.
    """

    cuts: Sequence[float] | None = None
    pieces: int | None = None
    smoothing: float = 0.0
    order: int = 1

    def __post_init__(self) -> None:
        check_cuts("Piecewise", self.cuts, self.pieces)
        check_smoothing("Piecewise", self.smoothing, self.order)

    def fixed(self, event_times: Floats, begin: float, end: float) -> Self:
        return replace(self, cuts=choose_cuts(self.cuts, self.pieces or 1, event_times).tolist(), pieces=None)

    @property
    def needs_events(self) -> bool:
        return self.pieces is not None

    @property
    def breaks(self) -> Floats:
        return np.array([] if self.cuts is None else self.cuts, float)

    def constant(self, log_rate: float) -> Floats:
        return np.full(len(self.breaks) + 1, log_rate)

    def log_rate(self, times: Floats) -> Curve:
        return linear_in(np.eye(self.size)[:, np.searchsorted(self.breaks, times)])

    def described(self, parameters: Floats) -> list[Quantity]:
        pieces = zip(pairwise([0, *self.breaks.tolist(), None]), parameters, np.eye(self.size), strict=True)
        return [Quantity({"start": start, "end": end}, value, unit) for (start, end), value, unit in pieces]

    def roughness(self) -> Floats:
        return difference_penalty(self.size, self.smoothing, self.order)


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
