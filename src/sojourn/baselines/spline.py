"""A log rate that is a cubic spline in time."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats
from sojourn.baselines.base import Baseline, Curve, Quantity, check_smoothing, difference_penalty, linear_in
from sojourn.baselines.piecewise import choose_cuts
from sojourn.errors import ModelError

MAX_SIZE = 50


class Spline(Baseline, frozen=True):
    """A cubic spline for the log rate, which stays level beyond its first and last knots.

    Give all the `knots`, the two ends included, or the number `df` of parameters: then the ends are those of the
    data, and the knots between them share the events equally. `smoothing` / 2 times the sum of the squared
    differences, of this `order`, between the B-splines' coefficients is taken from the log-likelihood.
    """

    knots: Sequence[float] | None = None
    df: int = 5
    smoothing: float = 0.0
    order: int = 2

    def __post_init__(self) -> None:
        check_smoothing("Spline", self.smoothing, self.order)
        if self.size not in range(4, MAX_SIZE + 1):
            raise ModelError(f"Spline takes a df from 4 to {MAX_SIZE}, or from 2 to {MAX_SIZE - 2} knots.")
        if not (np.isfinite(self.breaks).all() and (np.diff(self.breaks) > 0).all()):
            raise ModelError(f"Spline has the knots {self.breaks.tolist()}. List them in increasing order, each once.")

    def fixed(self, event_times: Floats, begin: float, end: float) -> Self:
        if self.knots is not None:
            return self
        between = choose_cuts(None, self.df - 3, event_times)
        return replace(self, knots=np.unique([begin, *between, end]).tolist())

    @property
    def needs_events(self) -> bool:
        return self.knots is None

    @property
    def size(self) -> int:
        return self.df if self.knots is None else len(self.knots) + 2

    @property
    def breaks(self) -> Floats:
        return np.array([] if self.knots is None else self.knots, float)

    def constant(self, log_rate: float) -> Floats:
        return np.full(self.size, log_rate)

    def log_rate(self, times: Floats) -> Curve:
        from scipy.interpolate import BSpline

        basis = BSpline(self._padded, np.eye(self.size), 3)(np.clip(times, self.breaks[0], self.breaks[-1]))
        return linear_in(np.ascontiguousarray(basis.T))

    def described(self, parameters: Floats) -> list[Quantity]:
        """The rate at the middle of each B-spline: as many values as there are parameters, and easier to read."""
        times = np.convolve(self._padded[1:-1], np.ones(3) / 3, "valid")
        (values,), (slopes,) = self.log_rate(times)(parameters[None])
        return [
            Quantity({"term": f"baseline at {time:.4g}", "time": time}, value, slope)
            for time, value, slope in zip(times.tolist(), values, slopes.T, strict=True)
        ]

    def roughness(self) -> Floats:
        return difference_penalty(self.size, self.smoothing, self.order)

    @property
    def _padded(self) -> Floats:
        return np.pad(self.breaks, 3, "edge")
