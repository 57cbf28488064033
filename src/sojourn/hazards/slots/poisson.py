"""The full likelihood of a piecewise-constant baseline, which is profiled out, with or without a penalty."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.hazards.resident.losses import CoxFitted, LeastSquares, PartialLikelihood
from sojourn.hazards.resident.shares import CarefulShares, Shares
from sojourn.hazards.slots.grids import Axis, Pieces, Stays
from sojourn.hazards.slots.profiles import Additive, Risks, Sums, Tables, inverse_of
from sojourn.optimize.taut import denoise


def fused_rates(axis: Axis, events: Floats, exposure: Floats, strength: float) -> Floats:
    """The rates that minimise sum (exposure * rate - events * log rate) + strength * TV(log rate), in each stratum.

    The optimality conditions involve only the signs of the steps, so they are also those of weighted least squares.
    """
    masses, shape = np.maximum(exposure, 1e-12 * exposure.max(initial=0.0) + 1e-300), (len(axis.starts) - 1, -1)
    rates = denoise((events / masses).reshape(shape)[:, 1:], np.array(strength), masses.reshape(shape)[:, 1:])
    return np.pad(rates, ((0, 0), (1, 0))).ravel()


def loss_at_rates(events: Floats, exposure: Floats, rates: Floats, is_additive: bool) -> float:
    if is_additive:
        return float(exposure @ rates**2 / 2 - events @ rates)
    with np.errstate(divide="ignore"):
        return float(exposure @ rates - events[events > 0] @ np.log(rates[events > 0]))


class Rates(Risks):
    """Rates that multiply the risks, whose sums over time are `totals` * exp(`top`)."""

    def __init__(self, axis: Axis, counts: Floats, totals: Floats, top: float, strength: float) -> None:
        inverse = inverse_of(totals)
        self.rates = fused_rates(axis, counts, totals, strength) if strength else counts * inverse
        value = loss_at_rates(counts, totals, self.rates, is_additive=False) + top * float(counts.sum())
        self.penalty = strength * _variation(axis, np.log(np.maximum(self.rates, 1e-300)))
        super().__init__(counts, value + self.penalty, lambda: inverse * np.exp(min(-top, 600)))
        self._hazard, self._is_fused = self.rates * totals if strength else counts, strength > 0

    def between(self, sums: Sums) -> Floats:
        return super().between(self._by_run(sums))

    def comparisons(self, sums: Sums) -> Tables:
        return self.moves(self._by_run(sums).means)

    def _by_run(self, sums: Sums) -> Sums:
        return _by_run(self.rates, self._hazard, sums) if self._is_fused else sums

    def _with_ties(self, which_sum: int) -> Floats:
        return self._hazard


class FusedAdditive(Additive):
    def __init__(self, axis: Axis, counts: Floats, totals: Floats, means: Floats, strength: float) -> None:
        super().__init__(counts, totals, inverse_of(totals), axis.spans, means)
        free = self.baseline
        self.rates = fused_rates(axis, free * totals, totals, strength)
        self.penalty = strength * _variation(axis, self.rates)
        self.value += float(totals @ (self.rates - free) ** 2) / 2 + self.penalty
        self.steady += self.rates - free

    def between(self, sums: Sums) -> Floats:
        return super().between(_by_run(self.rates, self.totals, sums))

    def comparisons(self, sums: Sums) -> Tables:
        return super().comparisons(_by_run(self.rates, self.totals, sums))


class Poisson(PartialLikelihood):
    def __init__(self, grid: Pieces, stays: Stays, strength: float) -> None:
        super().__init__(grid, stays, efron=False)
        self.strength = strength

    def profile(self, shares: Shares | CarefulShares, tied_shares: Floats) -> Risks:
        assert isinstance(shares, Shares)
        return Rates(self.grid, self.counts, shares.totals, shares.top, self.strength)

    def _without_cancellation(self, log_risk: Floats) -> CoxFitted:
        """No sum cancels here, so a piece's risk has underflowed: far from any optimum."""
        fitted = CoxFitted(self, Shares(self.grid, np.zeros(self.length), self.eventful), log_risk)
        fitted.value = np.inf
        return fitted


class FusedLeastSquares(LeastSquares):
    def __init__(self, grid: Pieces, stays: Stays, strength: float) -> None:
        super().__init__(grid, stays)
        self.strength = strength

    def profile(self, means: Floats) -> Additive:
        return FusedAdditive(self.grid, self.counts, self.totals, means, self.strength)


def _variation(axis: Axis, values: Floats) -> float:
    return float(np.abs(np.diff(values.reshape(len(axis.starts) - 1, -1)[:, 1:])).sum())


def _by_run(rates: Floats, weights: Floats, sums: Sums) -> Sums:
    """Neighbouring pieces with equal rates are one, so they share their means."""
    is_new = np.diff(rates, prepend=np.nan) != 0
    runs = np.flatnonzero(is_new)
    means = np.add.reduceat(sums.means * weights, runs, axis=1) / np.maximum(np.add.reduceat(weights, runs), 1e-300)
    return Sums(means.take(np.cumsum(is_new) - 1, axis=1))
