"""The full likelihood under a baseline of a few parameters, such as Weibull's or a spline, which are profiled out."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.base import Baseline, Curve
from sojourn.hazards.resident.losses import Fitted, RowLoss
from sojourn.hazards.slots.grids import Axis, RiskSets, Stays
from sojourn.hazards.slots.profiles import Profile, Sums, Tables
from sojourn.optimize.newton import WILD, Optimum, Point, minimize
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty

_MOST_FAILURES = 20  # after these, the likelihood is taken to have no maximum
_MOST_LOG_RISK = 200.0
_LEAST_RISK = 1e-5  # for each event, that a baseline with no level can make up for by its shape
_NIL = 1e-5  # a curvature that differences cannot tell from 0
_STEPS = 400  # no integral is taken over more than this share of follow-up


def fine_times(form: Baseline, end: float) -> Floats:
    return np.union1d(np.linspace(0, end, _STEPS + 1), form.breaks[(form.breaks > 0) & (form.breaks < end)])


class _Stratum:
    """One stratum's loss as a function of its baseline's parameters, given the total risk in each of its `slots`."""

    def __init__(self, form: Baseline, axis: Axis, counts: Floats, slots: slice) -> None:
        self.form, self.slots, self.roughness = form, slots, form.roughness()
        times = axis.times[slots]
        self.eventful = np.flatnonzero(counts[slots])
        self.counts = counts[slots][self.eventful]
        self.integral: Curve = form.integral(np.r_[times[0], times[:-1]], times)
        self.log_rate: Curve = form.log_rate(times[self.eventful])
        self.start: Floats | None = None
        self.failures = 0
        slopes = form.log_rate(np.linspace(0, times[-1], 102)[1:-1])(form.constant(0.0)[None])[1][0]
        self.coordinates = Coordinates.whitening(slopes @ slopes.T / 100)

    def point(self, totals: Floats, parameters: Floats, curved: bool) -> Point:
        ((masses,), (slopes,)), ((logs,), (log_slopes,)) = (
            self.integral(parameters[None]),
            self.log_rate(parameters[None]),
        )
        pull = self.roughness @ parameters
        value = float(totals @ masses - self.counts @ logs + parameters @ pull / 2)
        likeness = slopes * (totals / np.maximum(masses, 1e-300)) @ slopes.T + self.roughness if curved else None
        return Point(
            value if np.isfinite(value) else np.inf, slopes @ totals - log_slopes @ self.counts + pull, likeness
        )


class _Inner(NamedTuple):
    stratum: _Stratum
    totals: Floats

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        return self.stratum.point(self.totals, parameters, curved)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        here, step = self.evaluate(parameters, False).gradient, 1e-7
        changes = np.array([self.evaluate(parameters + step * way, False).gradient - here for way in basis.T]) @ basis
        return np.asarray((changes + changes.T) / (2 * step))


class Strata:
    """Baselines of one form, each stratum with its own parameters, for these counts of events in the slots."""

    def __init__(self, form: Baseline, axis: Axis, counts: Floats) -> None:
        self.form, self.axis = form, axis
        self.each = [_Stratum(form, axis, counts, slice(start + 1, stop)) for start, stop in pairwise(axis.starts)]

    def loss_at(self, totals: Floats, parameters: Floats) -> float:
        """Under baselines that were fitted elsewhere, and without their roughness."""
        pairs = zip(self.each, parameters, strict=True)
        return sum(own.point(totals[own.slots], at, False).value - at @ own.roughness @ at / 2 for own, at in pairs)


class SmoothProfile(Profile):
    """What stands in for a risk set's mean of a column is its regression on the baseline's own derivatives.

    Its `Sums` are not divided by the slots' total risks.
    """

    def __init__(self, strata: Strata, totals: Floats) -> None:
        self.strata, self.masses = strata, np.zeros(len(totals))
        self.parameters: list[Floats] = []
        self.optima: list[Optimum] = []
        for stratum in strata.each:
            inner = _Inner(stratum, totals[stratum.slots])
            self.parameters.append(parameters := self._best(inner))
            self.value += inner.evaluate(parameters, False).value
            self.penalty += float(parameters @ stratum.roughness @ parameters) / 2
            self.masses[stratum.slots] = stratum.integral(parameters[None])[0][0]

    @cached_property
    def uncertainties(self) -> list[Uncertainty]:
        """Of each stratum's parameters, if the coefficients were known."""
        return [Uncertainty.at(optimum) for optimum in self.optima]

    def has_run_off(self, stratum: int) -> bool:
        """Whether the rate can pile up on a few events, so that the likelihood has no maximum."""
        own, parameters = self.strata.each[stratum], self.parameters[stratum]
        moved = np.linalg.pinv(own.coordinates.basis) @ (
            parameters - own.form.constant(np.log(1 / self.strata.axis.times.max()))
        )
        return bool(own.failures or np.linalg.norm(moved) > WILD)

    def between(self, sums: Sums) -> Floats:
        strata = zip(self.strata.each, self._derivatives, self._roots, strict=True)
        return np.hstack([sums.means[:, own.slots] @ slopes.T @ root for own, (slopes, _), root in strata])

    def drift(self, sums: Sums) -> Floats:
        """(columns, strata x parameters)."""
        ends = np.cumsum([root.shape[1] for root in self._roots])[:-1]
        parts = np.split(self.between(sums), ends, axis=1)
        return np.hstack([part @ root.T for part, root in zip(parts, self._roots, strict=True)])

    def comparisons(self, sums: Sums) -> Tables:
        return self.moves(self.drift(sums))

    def moves(self, directions: Floats) -> Tables:
        at_events, over_time = np.zeros((2, len(directions), len(self.masses)))
        parts = np.split(directions, len(self.optima), axis=1)
        for own, part, (slopes, log_slopes) in zip(self.strata.each, parts, self._derivatives, strict=True):
            at_events[:, own.slots.start + own.eventful], over_time[:, own.slots] = part @ log_slopes, part @ slopes
        return Tables(at_events, over_time)

    def _best(self, inner: _Inner) -> Floats:
        stratum, form = inner.stratum, self.strata.form
        exposure = float(inner.totals @ self.strata.axis.spans[stratum.slots])
        crude = np.log(max(float(stratum.counts.sum()), 1e-3) / max(exposure, 1e-300))
        lift = form.constant(crude) - form.constant(0.0)
        start = lift + (form.constant(0.0) if stratum.start is None else stratum.start)
        # A wild trial step says nothing of whether there is a maximum.
        is_in_reach = form.level is not None or inner.totals.max() > _LEAST_RISK * stratum.counts.sum()
        with np.errstate(all="ignore"):
            rounds = 4 * (is_in_reach and stratum.failures < _MOST_FAILURES)
            optimum = minimize(inner, start, stratum.coordinates, rounds, is_bounded=False)
        if not optimum.converged:
            stratum.failures += is_in_reach
            self.value, optimum = np.inf, optimum._replace(hessian=np.eye(len(optimum.hessian)), parameters=start)
        elif stratum.start is None:  # only the first, so that no result depends on the order of evaluations
            stratum.start = optimum.parameters - lift
        self.optima.append(optimum)
        return optimum.parameters

    @cached_property
    def _roots(self) -> list[Floats]:
        """Of each stratum's inverse Hessian. A direction too weak for an estimate still follows the coefficients."""
        roots = []
        for optimum in self.optima:
            sizes, directions = np.linalg.eigh(optimum.hessian)
            roots.append(optimum.coordinates.basis @ directions[:, sizes > _NIL] / np.sqrt(sizes[sizes > _NIL]))
        return roots

    @cached_property
    def _derivatives(self) -> list[tuple[Floats, Floats]]:
        """For each stratum, of its slots' integrals and of the log rate at its events."""
        pairs = zip(self.strata.each, self.parameters, strict=True)
        return [(own.integral(at[None])[1][0], own.log_rate(at[None])[1][0]) for own, at in pairs]


class SmoothPoisson(RowLoss):
    """Minus the log-likelihood, plus the baseline's roughness."""

    def __init__(self, stays: Stays, n_strata: int, form: Baseline, end: float) -> None:
        super().__init__(RiskSets(stays, n_strata, every_time=True, also=fine_times(form, end)), stays)
        self.strata = Strata(form, self.grid, self.counts)

    def at(self, predictor: Floats) -> "SmoothFitted":
        return SmoothFitted(self, predictor + self.offset)


class SmoothFitted(Fitted):
    profile: SmoothProfile

    def __init__(self, loss: SmoothPoisson, predictor: Floats) -> None:
        self.grid, self.risk = loss.grid, loss.weight * np.exp(np.minimum(predictor, _MOST_LOG_RISK))
        self.profile = SmoothProfile(loss.strata, np.maximum(self.sums(np.ones((1, loss.length))).means[0], 0))
        self.value = self.profile.value - float(loss.observed @ predictor)
        if predictor.max(initial=0.0) > _MOST_LOG_RISK:
            self.value = np.inf
        self.weights = self.grid.spread(self.profile.masses[None], self.risk)[0][0]
        self.slope = self.weights - loss.observed

    def sums(self, columns: Floats) -> Sums:
        return Sums(self.grid.gather(columns, self.risk)[0])

    def expected(self, tables: Tables) -> Floats:
        return self.grid.spread(tables.over_time, self.risk)[0]
