"""Baselines with a rate and a shape. Inside, time is counted in a `unit` that suits the data."""

import math
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats
from sojourn.baselines.base import Baseline, Curve, Quantity, linear_in
from sojourn.errors import ModelError


class _RateAndShape(Baseline, frozen=True):
    unit: float | None = None  # set by the fit; it changes no result

    def __post_init__(self) -> None:
        if self.unit is not None and not 0 < self.unit < math.inf:
            raise ModelError(f"{type(self).__name__} takes no settings. Leave them out.")

    def fixed(self, event_times: Floats, begin: float, end: float) -> Self:
        return replace(self, unit=float(max(abs(begin), abs(end)) / 2) or 1.0)

    @property
    def _unit(self) -> float:
        return self.unit or 1.0


class Gompertz(_RateAndShape, frozen=True):
    """rate * exp(shape * t)."""

    def constant(self, log_rate: float) -> Floats:
        return np.array([log_rate, 0.0])

    def stated(self, values: Floats) -> Floats:
        rate, shape = values
        return np.array([np.log(rate), shape * self._unit])

    def log_rate(self, times: Floats) -> Curve:
        return linear_in(np.stack([np.ones_like(times), times / self._unit]))

    def described(self, parameters: Floats) -> list[Quantity]:
        shape = Quantity({"term": "shape"}, parameters[1] / self._unit, np.array([0, 1 / self._unit]), is_rate=False)
        return [Quantity({"start": 0, "end": None}, parameters[0], np.array([1.0, 0.0])), shape]


class _OfPower(_RateAndShape, frozen=True):
    """A cumulative rate that is a function of (rate * t)^shape, whose log is p[0] + exp(p[1]) log(t / unit)."""

    @property
    def earliest(self) -> float:
        return 0.0

    def constant(self, log_rate: float) -> Floats:
        return np.array([log_rate + np.log(self._unit), 0.0])

    def stated(self, values: Floats) -> Floats:
        rate, shape = values
        return np.array([shape * np.log(rate * self._unit), np.log(shape)])

    def described(self, parameters: Floats) -> list[Quantity]:
        shape = _shape(parameters[1])
        log_rate, gradient = parameters[0] / shape - np.log(self._unit), np.array([1, -parameters[0]]) / shape
        return [
            Quantity({"start": 0, "end": None}, log_rate, gradient),
            Quantity({"term": "shape"}, shape, np.array([0, shape]), is_rate=False),
        ]

    def log_rate(self, times: Floats) -> Curve:
        log_times = self._log(times)

        def curve(parameters: Floats) -> tuple[Floats, Floats]:
            bent = _shape(parameters[:, 1:]) * log_times
            log_slope, turn = self._log_slope(parameters[:, :1] + bent)
            return log_slope + parameters[:, 1:] - log_times - np.log(self._unit), np.stack([turn, turn * bent + 1], 1)

        return curve

    def integral(self, start: Floats, stop: Floats) -> Curve:
        log_stop = self._log(stop)
        # The log of start / stop, without cancellation over a short interval, and finite from 0.
        with np.errstate(divide="ignore"):
            log_ratio = np.maximum(np.log1p((start - stop) / np.maximum(stop, 1e-300)), -1e10)

        def integrate(parameters: Floats) -> tuple[Floats, Floats]:
            shape = _shape(parameters[:, 1:])
            bent, back = shape * log_stop, shape * log_ratio
            power = np.exp(np.minimum(parameters[:, :1] + bent, 300))
            gain = power * -np.expm1(back)
            total, by_level, start_slope = self._between(power * np.exp(back), gain)
            return total, np.stack([by_level, by_level * bent - start_slope * back], axis=1)

        return integrate

    def _log(self, times: Floats) -> Floats:
        return np.log(np.maximum(times / self._unit, 1e-300))

    def _log_slope(self, log_power: Floats) -> tuple[Floats, Floats]:
        """The log of the cumulative rate's derivative by the log power, and the derivative of that."""
        raise NotImplementedError

    def _between(self, power: Floats, gain: Floats) -> tuple[Floats, Floats, Floats]:
        """As the power gains: the change in the cumulative rate, the change in its slope, and its slope at first."""
        raise NotImplementedError


def _shape(log_shape: Any) -> Any:
    """In thin data it can run off."""
    return np.exp(np.clip(log_shape, -30, 30))


class Weibull(_OfPower, frozen=True):
    """rate * shape * (rate * t)^(shape - 1)."""

    def _log_slope(self, log_power: Floats) -> tuple[Floats, Floats]:
        return log_power, np.ones_like(log_power)

    def _between(self, power: Floats, gain: Floats) -> tuple[Floats, Floats, Floats]:
        return gain, gain, power


class LogLogistic(_OfPower, frozen=True):
    """rate * shape * (rate * t)^(shape - 1) / (1 + (rate * t)^shape), which can rise and then fall.

    A multiple of it is not log-logistic, so a fit depends on where the covariates are 0 and on reference states.
    """

    @property
    def level(self) -> None:
        return None

    def _log_slope(self, log_power: Floats) -> tuple[Floats, Floats]:
        return -np.logaddexp(0, -log_power), np.exp(-np.logaddexp(0, log_power))

    def _between(self, power: Floats, gain: Floats) -> tuple[Floats, Floats, Floats]:
        share = gain / (1 + power)
        return np.log1p(share), share / (1 + power + gain), power / (1 + power)
