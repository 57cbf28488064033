"""The full likelihood of a piecewise-constant baseline, which is profiled out, with or without a penalty."""

from functools import cached_property

import numpy as np

from sojourn.arrays import Floats
from sojourn.hazards.grids import Pieces, Stays
from sojourn.hazards.losses import AalenFitted, CoxFitted, LeastSquares, PartialLikelihood, ones
from sojourn.hazards.shares import Shares
from sojourn.optimize.taut import denoise


def fused_rates(grid: Pieces, events: Floats, exposure: Floats, strength: float) -> Floats:
    """The rates that minimise sum (exposure * rate - events * log rate) + strength * TV(log rate), in each stratum.

    The optimality conditions involve only the signs of the steps, so they are those of weighted least squares.
    """
    masses = np.maximum(exposure, 1e-12 * exposure.max(initial=0.0) + 1e-300)
    return fused(grid, events / masses, masses, strength)


def fused(grid: Pieces, values: Floats, masses: Floats, strength: float) -> Floats:
    shape = (len(grid.starts) - 1, -1)
    rates = denoise(values.reshape(shape)[:, 1:], np.array(strength), masses.reshape(shape)[:, 1:])
    return np.pad(rates, ((0, 0), (1, 0))).ravel()


def variation(grid: Pieces, values: Floats) -> float:
    return float(np.abs(np.diff(values.reshape(len(grid.starts) - 1, -1)[:, 1:])).sum())


def pooled(rates: Floats, weights: Floats, means: Floats) -> Floats:
    """`Fitted.between` where neighbouring pieces with equal rates are one."""
    runs = np.flatnonzero(np.diff(rates, prepend=np.nan) != 0)
    return np.add.reduceat(means * weights, runs, axis=1) / np.sqrt(np.maximum(np.add.reduceat(weights, runs), 1e-300))


class Poisson(PartialLikelihood):
    grid: Pieces

    def __init__(self, grid: Pieces, stays: Stays, strength: float) -> None:
        super().__init__(grid, stays, efron=False)
        self.strength = strength
        self.constant += float(self.eventful_counts @ (1 - np.log(self.eventful_counts)))

    def _fitted(self, shares: Shares, log_risk: Floats) -> CoxFitted:
        return (_FusedPoisson if self.strength else CoxFitted)(self, shares, log_risk)

    def _without_cancellation(self, log_risk: Floats) -> CoxFitted:
        """No sum cancels here, so a piece's risk has underflowed: far from any optimum."""
        fitted = CoxFitted(self, Shares(self.grid, np.zeros(self.length), self.eventful, ones(self.length)), log_risk)
        fitted.value = np.inf
        return fitted


class _FusedPoisson(CoxFitted):
    loss: Poisson
    shares: Shares

    def __init__(self, loss: Poisson, shares: Shares, log_risk: Floats) -> None:
        self.rates = fused_rates(loss.grid, loss.counts, shares.totals, loss.strength)
        super().__init__(loss, shares, log_risk)
        seen, expected = loss.eventful_counts, self.hazard[loss.eventful]
        self.penalty = loss.strength * variation(loss.grid, np.log(np.maximum(self.rates, 1e-300)))
        self.value += float(self.hazard.sum() - seen.sum() - seen @ np.log(expected / seen)) + self.penalty

    def between(self, columns: Floats) -> Floats:
        return pooled(self.rates, self.hazard, self.shares.means(columns))

    def _expected_counts(self) -> Floats:
        return self.rates * self.shares.totals

    @cached_property
    def inverse(self) -> Floats:
        totals = self.shares.totals
        return np.asarray((totals > 0) * np.exp(-self.shares.top) / np.where(totals > 0, totals, 1))


class FusedLeastSquares(LeastSquares):
    grid: Pieces

    def __init__(self, grid: Pieces, stays: Stays, strength: float) -> None:
        super().__init__(grid, stays)
        self.strength = strength

    def at(self, predictor: Floats) -> AalenFitted:
        return _FusedAdditive(self, predictor + self.offset)


class _FusedAdditive(AalenFitted):
    loss: FusedLeastSquares

    def __init__(self, loss: FusedLeastSquares, predictor: Floats) -> None:
        super().__init__(loss, predictor)
        free = loss.counts * loss.inverse + self.steady
        masses = np.maximum(loss.totals, 1e-12 * loss.totals.max(initial=0.0) + 1e-300)
        self.rates = fused(loss.grid, free, masses, loss.strength)
        self.penalty = loss.strength * variation(loss.grid, self.rates)
        self.value += float(loss.totals @ (self.rates - free) ** 2) / 2 + self.penalty
        self.slope += loss.allot((self.rates - free)[None])[0]
        self.steady += self.rates - free

    def between(self, columns: Floats) -> Floats:
        return pooled(self.rates, self.loss.totals, self.loss.means(columns))
