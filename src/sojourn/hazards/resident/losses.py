"""Losses as functions of the linear predictors of rows in memory.

`loss.at(predictor)` gives a `Fitted`. Its methods take covariates as an array of the shape (columns, rows).
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, ones
from sojourn.hazards.resident.shares import CarefulShares, Shares
from sojourn.hazards.slots.grids import Grid, Stays
from sojourn.hazards.slots.profiles import Additive, Profile, Risks, Sums, Tables, Ties, inverse_of
from sojourn.hazards.slots.running import add_by_group


class Exposure(NamedTuple):
    """What rows add to the loss under a baseline that is given. By slot, apart from the `value`."""

    value: float
    events: Floats
    time: Floats


class Fitted(ABC):
    """A loss at one point."""

    profile: Profile
    value: float
    slope: Floats  # expected less observed events, weighted: minus the martingale residual
    weights: Floats  # the diagonal part of the Hessian in the predictors

    @abstractmethod
    def sums(self, columns: Floats) -> Sums: ...

    @abstractmethod
    def expected(self, tables: Tables) -> Floats:
        """(columns, rows)."""

    def between(self, columns: Floats) -> Floats:
        return self.profile.between(self.sums(columns))

    def drift(self, columns: Floats) -> Floats:
        return self.profile.drift(self.sums(columns))


class RowLoss(ABC):
    """Holds what does not depend on the predictors."""

    def __init__(self, grid: Grid, stays: Stays) -> None:
        self.grid, self.length = grid, len(stays.stop)
        self.weight, self.offset = stays.weight, stays.offset
        self.event_rows = stays.event.nonzero()[0]
        self.event_slots, self.event_weights = grid.last[self.event_rows].astype(int), stays.weight[self.event_rows]
        self.counts = np.bincount(self.event_slots, self.event_weights, len(grid)).astype(float)
        self.observed = stays.weight * stays.event
        self.eventful = (self.counts > 0).nonzero()[0]

    @abstractmethod
    def at(self, predictor: Floats) -> Fitted:
        """May overwrite `predictor`."""

    def exposure(self, predictor: Floats) -> Exposure:
        predictor = predictor + self.offset
        risk = self.weight * np.exp(np.minimum(predictor, 300))
        return Exposure(-float(self.observed @ predictor), self.counts, self.grid.gather(ones(self.length), risk)[0][0])

    def contrasts(self, fitted: Fitted, columns: Floats) -> Floats:
        """Each event's covariates less its slot's mean: Schoenfeld's residuals, unweighted."""
        means = fitted.profile.comparisons(fitted.sums(columns)).at_events
        return columns[:, self.event_rows] - means[:, self.event_slots]

    def surplus(self, fitted: Fitted, tables: Tables) -> Floats:
        surplus, at_events = np.negative(fitted.expected(tables), order="C"), np.ascontiguousarray(tables.at_events)
        add_by_group(at_events, self.event_slots, self.event_weights, self.event_rows, surplus)
        return surplus

    def scores(self, fitted: Fitted, columns: Floats) -> Floats:
        """Each row's share of minus the gradient, with its effect through the baseline."""
        return -self.surplus(fitted, fitted.profile.comparisons(fitted.sums(columns))) - columns * fitted.slope


class PartialLikelihood(RowLoss):
    """Minus Cox's log partial likelihood. On `Pieces` it is the Poisson likelihood, up to a constant."""

    def __init__(self, grid: Grid, stays: Stays, efron: bool) -> None:
        super().__init__(grid, stays)
        is_weighted = np.count_nonzero(stays.weight != 1)
        self.shift = stays.offset + np.log(stays.weight) if is_weighted or np.count_nonzero(stays.offset) else None
        self.constant = float(self.event_weights @ np.log(self.event_weights)) if is_weighted else 0.0
        self.eventful_counts = self.counts[self.eventful]
        self.tied_rows = self.tied_slots = self.ties = self.tie_sizes = self.tie_of = self.event_rows[:0]
        if efron and len(self.eventful) < len(self.event_rows):
            sizes = np.bincount(self.event_slots)
            is_tied, self.ties = sizes[self.event_slots] > 1, (sizes > 1).nonzero()[0]
            self.tied_rows, self.tied_slots = self.event_rows[is_tied], self.event_slots[is_tied]
            self.tie_sizes = sizes[self.ties]
            self.tie_of = np.arange(len(self.ties)).repeat(self.tie_sizes)

    def at(self, predictor: Floats) -> "CoxFitted":
        if self.shift is not None:
            predictor += self.shift
        shares = Shares(self.grid, predictor, self.eventful)
        if shares.is_accurate:
            fitted = CoxFitted(self, shares, predictor)
            if shares.is_accurate:
                return fitted
        return self._without_cancellation(predictor)

    def profile(self, shares: Shares | CarefulShares, tied_shares: Floats) -> Risks:
        def inverse() -> Floats:
            values, logs = np.zeros(len(self.counts)), -shares.log_totals
            values[self.eventful] = np.exp(np.minimum(logs, 600, out=logs), out=logs)
            return values

        ties = None
        if len(self.ties):
            ties = Ties.of(
                self.ties, self.tie_sizes, self.counts, np.bincount(self.tie_of, tied_shares).astype(float, copy=False)
            )
        return Risks(self.counts, float(self.eventful_counts.dot(shares.log_totals)), inverse, ties)

    def _without_cancellation(self, log_risk: Floats) -> "CoxFitted":
        return CoxFitted(self, CarefulShares(self.grid, log_risk, self.eventful), log_risk)


class CoxFitted(Fitted):
    profile: Risks

    def __init__(self, loss: PartialLikelihood, shares: Shares | CarefulShares, log_risk: Floats) -> None:
        self.loss, self.shares = loss, shares
        self.tied_shares = shares.of(loss.tied_rows, loss.tied_slots) if len(loss.ties) else log_risk[:0]
        self.profile = loss.profile(shares, self.tied_shares)
        self.value = self.profile.value - float(loss.observed.dot(log_risk)) + loss.constant
        self.weights = self._expected_events()
        self.slope = self.weights - loss.observed

    def sums(self, columns: Floats) -> Sums:
        loss, own = self.loss, None
        if len(loss.ties):
            own = np.zeros((len(columns), len(loss.ties)))
            add_by_group(columns, loss.tied_rows, self.tied_shares, loss.tie_of, own)
        return Sums(self.shares.means(columns), own)

    def expected(self, tables: Tables) -> Floats:
        sums = self.shares.allot(tables.over_time)
        if tables.relief is not None:
            add_by_group(
                np.ascontiguousarray(tables.relief), self.loss.tie_of, -self.tied_shares, self.loss.tied_rows, sums
            )
        return sums

    def reweighted(self, factors: Floats) -> "CoxFitted":
        """A copy whose Hessian counts each slot by its positive factor."""
        other = copy(self)
        other.profile = self.profile.reweighted(factors)
        other.weights = other._expected_events()
        return other

    def _expected_events(self) -> Floats:
        hazard, ties = self.profile.hazard[None], self.profile.ties
        return self.expected(Tables(hazard, hazard, None if ties is None else ties.sums[1:2]))[0]


class LeastSquares(RowLoss):
    """Half the least-squares contrast of an additive hazard: Lin and Ying's, on `RiskSets` at every time."""

    def __init__(self, grid: Grid, stays: Stays) -> None:
        super().__init__(grid, stays)
        self.durations = stays.weight * (stays.stop - stays.start)
        self.totals = grid.gather(ones(self.length), self.weight)[0][0]
        self.inverse = inverse_of(self.totals)

    def at(self, predictor: Floats) -> "AalenFitted":
        return AalenFitted(self, predictor + self.offset)

    def profile(self, means: Floats) -> Additive:
        return Additive(self.counts, self.totals, self.inverse, self.grid.spans, means)

    def exposure(self, predictor: Floats) -> Exposure:
        predictor = predictor + self.offset
        sums = self.grid.gather(predictor[None], self.weight)[0][0]
        return Exposure(self.value_of(predictor), self.counts - sums, self.totals)

    def value_of(self, predictor: Floats) -> float:
        """The contrast with no baseline."""
        return float(predictor @ (self.durations * predictor / 2 - self.observed))


class AalenFitted(Fitted):
    profile: Additive

    def __init__(self, loss: LeastSquares, predictor: Floats) -> None:
        self.loss, self.predictor, self.weights = loss, predictor, loss.durations
        self.profile = loss.profile(self.sums(predictor[None]).means[0])
        self.slope = loss.durations * predictor + self._allot(self.profile.baseline[None])[0] - loss.observed
        self.value = loss.value_of(predictor) + self.profile.value

    def sums(self, columns: Floats) -> Sums:
        return Sums(self.loss.grid.gather(columns, self.loss.weight)[0] * self.loss.inverse)

    def expected(self, tables: Tables) -> Floats:
        assert tables.timed is not None
        return self._allot(tables.over_time) + self.predictor * self._allot(tables.timed)

    def cross(self, columns: Floats) -> Floats:
        loss, of_events = self.loss, np.zeros((len(columns), len(self.loss.grid)))
        add_by_group(columns, loss.event_rows, loss.event_weights, loss.event_slots, of_events)
        return self.profile.cross(self.sums(columns), of_events)

    def _allot(self, values: Floats) -> Floats:
        return self.loss.grid.spread(values, self.loss.weight)[0]
