"""What every baseline offers. `parameters` always has a row for each of several rates of the same form."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.settings import Choice

# From parameters (rates, m) to values (rates, n) and their derivatives (rates or 1, m, n).
Curve = Callable[[Floats], tuple[Floats, Floats]]


class Quantity(NamedTuple):
    """One line of a baseline's summary: the log of a rate, or else a shape."""

    labels: dict[str, str | float | None]
    value: float
    gradient: Floats
    is_rate: bool = True


class Baseline(Choice, frozen=True):
    def fixed(self, event_times: Floats, begin: float, end: float) -> Self:
        """Settle cuts, knots or the unit of time, for records that run from `begin` to `end`."""
        raise NotImplementedError

    def constant(self, log_rate: float) -> Floats:
        """The parameters that come closest to a constant rate."""
        raise NotImplementedError

    def log_rate(self, times: Floats) -> Curve:
        raise NotImplementedError

    def described(self, parameters: Floats) -> list[Quantity]:
        """For one row of parameters."""
        raise NotImplementedError

    def stated(self, values: Floats) -> Floats:
        """The parameters for the rates and shapes that `described` lists. This serves if its logs are linear."""
        gradients = np.array([each.gradient for each in self.described(self.constant(0.0))])
        return np.linalg.inv(gradients) @ np.log(values)

    @property
    def needs_events(self) -> bool:
        """Whether `fixed` uses the event times."""
        return False

    @property
    def size(self) -> int:
        return len(self.constant(0.0))

    @property
    def level(self) -> Floats | None:
        """The change of parameters that adds 1 to the log rate at all times, if there is one."""
        return self.constant(1.0) - self.constant(0.0)

    @property
    def breaks(self) -> Floats:
        """The times at which the rate is not smooth."""
        return np.empty(0)

    @property
    def earliest(self) -> float:
        return -math.inf

    def roughness(self) -> Floats:
        """The matrix S of the penalty p' S p / 2, which is taken from the log-likelihood."""
        return np.zeros((self.size, self.size))

    def integral(self, start: Floats, stop: Floats) -> Curve:
        """The rate's integral over each interval, by Gauss's rule: cut time at `breaks`, and finely."""
        nodes, weights = np.polynomial.legendre.leggauss(3)
        curves = [self.log_rate(start + (stop - start) * (1 + node) / 2) for node in nodes]
        widths = [(stop - start) * weight / 2 for weight in weights]

        def integrate(parameters: Floats) -> tuple[Floats, Floats]:
            total, derivatives = np.zeros((len(parameters), len(start))), np.zeros((*parameters.shape, len(start)))
            for curve, width in zip(curves, widths, strict=True):
                logs, slopes = curve(parameters)
                total += (part := np.exp(np.minimum(logs, 300)) * width)
                derivatives += part[:, None] * slopes
            return total, derivatives

        return integrate


def linear_in(basis: Floats) -> Curve:
    """The log rate parameters @ basis."""
    return lambda parameters: (parameters @ basis, basis[None])


def check_smoothing(owner: str, smoothing: float, order: int) -> None:
    if not (isinstance(smoothing, int | float) and 0 <= smoothing < math.inf and order in (1, 2)):
        raise ModelError(f"{owner} takes a smoothing of 0 or more, and an order of 1 or 2.")


def difference_penalty(size: int, smoothing: float, order: int) -> Floats:
    """A Gaussian prior with variance 1 / smoothing on each difference: a random walk, or an integrated one."""
    differences = np.diff(np.eye(size), order, axis=0)
    return smoothing * differences.T @ differences
