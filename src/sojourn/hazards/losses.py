"""Losses as functions of the rows' linear predictors, with the baseline profiled out.

`loss.at(predictor)` gives a `Fitted`. Its methods take covariates as an array of the shape (columns, rows).
"""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.hazards.grids import Grid, Stays, add_by_group
from sojourn.hazards.shares import CarefulShares, Shares


class Increments(NamedTuple):
    """The baseline in each slot. It is a jump for `RiskSets` and a rate for `Pieces`."""

    events: Floats  # the part that events contribute
    variances: Floats  # of that part, given the coefficients
    steady: Floats | None = None  # the rest, in an additive model; it builds up evenly over the slot


class Fitted(ABC):
    """A loss at one point. Its Hessian in the predictors is diag(weights) - F'F, where F is `between`."""

    value: float
    penalty = 0.0  # the part of the value that is a penalty on the baseline
    slope: Floats  # expected less observed events, weighted: minus the martingale residual
    weights: Floats

    @abstractmethod
    def between(self, columns: Floats) -> Floats: ...

    @abstractmethod
    def event_means(self, columns: Floats) -> Floats:
        """What each slot's events are compared with."""

    @abstractmethod
    def compensators(self, columns: Floats) -> Floats:
        """For each row, the sum over its slots of its expected events times the slot's mean."""

    @abstractmethod
    def drift(self, columns: Floats) -> Floats:
        """Minus the derivative of the baseline's values by the columns' coefficients."""


class SlotFitted(Fitted):
    """One whose baseline has a value in each slot."""

    @abstractmethod
    def expected(self, values: Floats) -> Floats:
        """As `compensators`, with any values, (columns, slots), for the means, and without regard to ties."""

    @abstractmethod
    def increments(self) -> Increments: ...


class RowLoss(ABC):
    """Holds what does not depend on the predictors."""

    def __init__(self, grid: Grid, stays: Stays) -> None:
        self.grid, self.length = grid, len(stays.stop)
        self.event_rows = np.flatnonzero(stays.event)
        self.event_slots, self.event_weights = grid.last[self.event_rows], stays.weight[self.event_rows]
        self.counts = np.bincount(self.event_slots, self.event_weights, len(grid)).astype(float)
        self.observed = stays.weight * stays.event
        self.eventful = np.flatnonzero(self.counts > 0)

    @abstractmethod
    def at(self, predictor: Floats) -> Fitted:
        """May overwrite `predictor`."""

    def contrasts(self, fitted: Fitted, columns: Floats) -> Floats:
        """Each event's covariates less its slot's mean: Schoenfeld's residuals, unweighted."""
        return columns[:, self.event_rows] - fitted.event_means(columns)[:, self.event_slots]

    def scores(self, fitted: Fitted, columns: Floats) -> Floats:
        """Each row's share of minus the gradient, with its effect through the baseline."""
        scores = fitted.compensators(columns) - columns * fitted.slope
        scores[:, self.event_rows] -= fitted.event_means(columns)[:, self.event_slots] * self.event_weights
        return scores


class PartialLikelihood(RowLoss):
    """Minus Cox's log partial likelihood. On `Pieces` it is the Poisson likelihood, up to a constant."""

    def __init__(self, grid: Grid, stays: Stays, efron: bool) -> None:
        super().__init__(grid, stays)
        self.is_weighted = bool((stays.weight != 1).any())
        self.offset = stays.offset + np.log(stays.weight) if self.is_weighted or stays.offset.any() else None
        self.constant = float(self.event_weights @ np.log(self.event_weights)) if self.is_weighted else 0.0
        self.eventful_counts = self.counts[self.eventful]
        self.tied_rows, self.tied_slots = self.event_rows[:0], self.event_slots[:0]
        if efron and len(self.eventful) < len(self.event_rows):
            is_tied = np.bincount(self.event_slots)[self.event_slots] > 1
            self.tied_rows, self.tied_slots = self.event_rows[is_tied], self.event_slots[is_tied]
        self.tie_starts = np.flatnonzero(np.diff(self.tied_slots, prepend=-1, append=-1))
        self.ties = self.tied_slots[self.tie_starts[:-1]]  # the slots with more than one event
        self.tie_of = np.repeat(np.arange(len(self.ties)), np.diff(self.tie_starts))

    def at(self, predictor: Floats) -> "CoxFitted":
        if self.offset is not None:
            predictor += self.offset
        shares = Shares(self.grid, predictor, self.eventful, ones(self.length))
        if shares.is_accurate:
            fitted = self._fitted(shares, predictor)
            if shares.is_accurate:
                return fitted
        return self._without_cancellation(predictor)

    def _fitted(self, shares: Shares, log_risk: Floats) -> "CoxFitted":
        return CoxFitted(self, shares, log_risk)

    def _without_cancellation(self, log_risk: Floats) -> "CoxFitted":
        return CoxFitted(self, CarefulShares(self.grid, log_risk, self.eventful), log_risk)


class CoxFitted(SlotFitted):
    """Of d events tied in a slot, Efron's k-th sees the total risk less the fraction f = k / d of theirs.

    With `left` the share of the total that remains, the sums below are over k of the events' mean weight times
    1 / left, f / left, 1 / left^2, f / left^2 and f^2 / left^2.
    """

    def __init__(self, loss: PartialLikelihood, shares: Shares | CarefulShares, log_risk: Floats) -> None:
        self.loss, self.shares = loss, shares
        self.hazard = self._expected_counts()
        self.value = float(loss.eventful_counts @ shares.log_totals - loss.observed @ log_risk)
        self.value += loss.constant
        if len(loss.ties):
            self.tied_shares, self.hazard = shares.of(loss.tied_rows, loss.tied_slots), self.hazard.copy()
            self.tie_sums = np.empty((5, len(loss.ties)))
            self.value += _efron_sums(self.tied_shares, loss.tie_starts, loss.counts[loss.ties], self.tie_sums)
            self.hazard[loss.ties] = self.tie_sums[0]
        self.weights = self._expected_events()
        self.slope = self.weights - loss.observed

    def between(self, columns: Floats) -> Floats:
        means, ties = self.shares.means(columns), self.loss.ties
        tied_means = means[:, ties]
        means *= self.roots
        if not len(ties):
            return means
        own, (_, _, a, b, c) = self._own_means(columns), self.tie_sums
        means[:, ties] = (a * tied_means - b * own) / np.sqrt(a)
        return np.hstack([means, own * np.sqrt(np.maximum(c - b**2 / a, 0))])

    def event_means(self, columns: Floats) -> Floats:
        return self._blend(columns, 0)[0] / np.maximum(self.loss.counts, 1e-300)

    def compensators(self, columns: Floats) -> Floats:
        blend, relief = self._blend(columns, 2)
        sums = self.shares.allot(blend)
        if relief is not None:
            sums[:, self.loss.tied_rows] -= self.tied_shares * relief.take(self.loss.tie_of, axis=1)
        return sums

    def expected(self, values: Floats) -> Floats:
        return self.shares.allot(values * self.hazard)

    def reweighted(self, factors: Floats) -> "CoxFitted":
        """A copy whose Hessian counts each slot by its positive factor."""
        other, loss = copy(self), self.loss
        other.hazard, other.roots = self.hazard * factors, self.roots * np.sqrt(factors)
        if len(loss.ties):
            other.tie_sums = self.tie_sums * factors[loss.ties]
        other.weights = other._expected_events()
        return other

    def increments(self) -> Increments:
        squares = self.hazard.copy()
        if len(self.loss.ties):
            squares[self.loss.ties] = self.tie_sums[2]
        with np.errstate(over="ignore"):
            return Increments(self.hazard * self.inverse, np.minimum(squares * self.inverse**2, 1e300))

    def drift(self, columns: Floats) -> Floats:
        blend = self._blend(columns, 2)[0]
        blend *= self.inverse
        return blend

    def _expected_events(self) -> Floats:
        loss, expected = self.loss, self.shares.allot(self.hazard[None])[0]
        if len(loss.ties):
            expected[loss.tied_rows] -= self.tied_shares * self.tie_sums[1][loss.tie_of]
        return expected

    def _expected_counts(self) -> Floats:
        return self.loss.counts

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.hazard)

    @cached_property
    def inverse(self) -> Floats:
        inverse = np.zeros(len(self.hazard))
        inverse[self.loss.eventful] = np.exp(np.minimum(-self.shares.log_totals, 600))
        return inverse

    def _own_means(self, columns: Floats) -> Floats:
        """The tied events' part of their slot's mean."""
        loss, own = self.loss, np.zeros((len(columns), len(self.loss.ties)))
        add_by_group(columns, loss.tied_rows, self.tied_shares, loss.tie_of, own)
        return own

    def _blend(self, columns: Floats, first_sum: int) -> tuple[Floats, Floats | None]:
        """Sum each event's mean, weighted as that one of the tie sums is; and the same with a further factor f."""
        means, ties = self.shares.means(columns), self.loss.ties
        tied_means = means[:, ties]
        means *= self.hazard
        if not len(ties):
            return means, None
        own, sums = self._own_means(columns), self.tie_sums[first_sum:]
        means[:, ties] = sums[0] * tied_means - sums[1] * own
        return means, sums[1] * tied_means - sums[2] * own


class LeastSquares(RowLoss):
    """Half the least-squares contrast of an additive hazard: Lin and Ying's, on `RiskSets` at every time."""

    def __init__(self, grid: Grid, stays: Stays) -> None:
        super().__init__(grid, stays)
        self.weight, self.offset = stays.weight, stays.offset
        self.durations = stays.weight * (stays.stop - stays.start)
        self.totals = grid.gather(ones(self.length), self.weight)[0][0]
        self.inverse = (self.totals > 0) / np.maximum(self.totals, 1e-300)
        self.surplus = self.observed - self.allot((self.counts * self.inverse)[None])[0]

    def at(self, predictor: Floats) -> "AalenFitted":
        return AalenFitted(self, predictor + self.offset)

    def means(self, columns: Floats) -> Floats:
        return self.grid.gather(columns, self.weight)[0] * self.inverse

    def cross(self, columns: Floats) -> Floats:
        """The covariance of each slot's baseline with the columns' scores."""
        sums = np.zeros((len(columns), len(self.grid)))
        add_by_group(columns, self.event_rows, self.event_weights, self.event_slots.astype(int), sums)
        return (sums - self.counts * self.means(columns)) * self.inverse

    def allot(self, values: Floats) -> Floats:
        return self.grid.spread(values, self.weight)[0]


class AalenFitted(SlotFitted):
    def __init__(self, loss: LeastSquares, predictor: Floats) -> None:
        self.loss, self.predictor, self.weights = loss, predictor, loss.durations
        self.steady = -loss.grid.spans * loss.means(predictor[None])[0]
        self.slope = loss.durations * predictor + loss.allot(self.steady[None])[0] - loss.surplus
        self.value = float(predictor @ (self.slope - loss.surplus)) / 2

    def between(self, columns: Floats) -> Floats:
        return self.loss.means(columns) * np.sqrt(self.loss.grid.spans * np.maximum(self.loss.totals, 0))

    def event_means(self, columns: Floats) -> Floats:
        return self.loss.means(columns)

    def compensators(self, columns: Floats) -> Floats:
        return self.expected(self.loss.means(columns))

    def expected(self, values: Floats) -> Floats:
        loss = self.loss
        baseline = loss.counts * loss.inverse + self.steady
        return loss.allot(values * baseline) + self.predictor * loss.allot(values * loss.grid.spans)

    def increments(self) -> Increments:
        events = self.loss.counts * self.loss.inverse
        return Increments(events, events * self.loss.inverse, self.steady)

    def drift(self, columns: Floats) -> Floats:
        return self.loss.means(columns) * self.loss.grid.spans


_ONES = [np.ones((1, 0))]


def ones(length: int) -> Floats:
    """A shared row of ones, not to be written to."""
    if (row := _ONES[0]).shape[1] < length:
        row = _ONES[0] = np.ones((1, length))
    return row[:, :length]


@kernel
def _efron_sums(shares: Floats, starts: Ints, counts: Floats, out: Floats) -> float:
    """Fill the five sums of `CoxFitted` for each tie, and return the sum of weight * log(left)."""
    value = 0.0
    for tie in range(len(counts)):
        tied = shares[starts[tie] : starts[tie + 1]]
        share, step = 0.0, 1 / len(tied)
        for k in range(len(tied)):
            share += tied[k]
        share = min(share, 1.0)
        s0 = s1 = s2 = s3 = s4 = logs = 0.0
        for start in range(0, len(tied), 32):  # one logarithm serves the product of many factors
            product = 1.0
            for k in range(start, min(start + 32, len(tied))):
                left = 1 - k * step * share
                product, one, f = product * left, 1 / left, k * step / left
                s0, s1, s2, s3, s4 = s0 + one, s1 + f, s2 + one * one, s3 + f * one, s4 + f * f
            logs += np.log(product)
        mean = counts[tie] * step
        out[0, tie], out[1, tie], out[2, tie] = mean * s0, mean * s1, mean * s2
        out[3, tie], out[4, tie] = mean * s3, mean * s4
        value += mean * logs
    return value
