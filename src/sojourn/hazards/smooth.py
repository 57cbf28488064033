"""The full likelihood under a baseline of a few parameters, such as Weibull's or a spline, which are profiled out."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.base import Baseline, Curve
from sojourn.hazards.grids import RiskSets, Stays
from sojourn.hazards.losses import Fitted, RowLoss, ones
from sojourn.optimize.newton import Optimum, Point, minimize
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty

_MOST_FAILURES = 20  # after these, the likelihood is taken to have no maximum
_STEPS = 400  # no integral is taken over more than this share of follow-up


def fine_times(form: Baseline, end: float) -> Floats:
    return np.union1d(np.linspace(0, end, _STEPS + 1), form.breaks[(form.breaks > 0) & (form.breaks < end)])


class _Stratum:
    """One stratum's loss as a function of its baseline's parameters, given the total risk in each of its `slots`."""

    def __init__(self, form: Baseline, grid: RiskSets, counts: Floats, slots: slice) -> None:
        self.form, self.slots, self.roughness = form, slots, form.roughness()
        times = grid.times[slots]
        self.eventful = np.flatnonzero(counts[slots] > 0)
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


class _Profile(NamedTuple):
    stratum: _Stratum
    totals: Floats

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        return self.stratum.point(self.totals, parameters, curved)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        here, step = self.evaluate(parameters, False).gradient, 1e-7
        changes = np.array([self.evaluate(parameters + step * way, False).gradient - here for way in basis.T]) @ basis
        return np.asarray((changes + changes.T) / (2 * step))


class SmoothPoisson(RowLoss):
    """Minus the log-likelihood, plus the baseline's roughness. Each stratum has its own parameters."""

    def __init__(self, stays: Stays, n_strata: int, form: Baseline, end: float) -> None:
        super().__init__(grid := RiskSets(stays, n_strata, every_time=True, also=fine_times(form, end)), stays)
        self.form, self.weight, self.offset = form, stays.weight, stays.offset
        slots = [slice(start + 1, stop) for start, stop in zip(grid.starts[:-1], grid.starts[1:], strict=True)]
        self.strata = [_Stratum(form, grid, self.counts, own) for own in slots]

    def at(self, predictor: Floats) -> "SmoothFitted":
        return SmoothFitted(self, predictor + self.offset)

    def at_parameters(self, predictor: Floats, parameters: Floats) -> float:
        """Minus the log-likelihood under baselines that were fitted elsewhere."""
        fitted = SmoothFitted(self, predictor + self.offset, parameters)
        return fitted.value - fitted.penalty


class SmoothFitted(Fitted):
    """What stands in for a risk set's mean of a column is its regression on the baseline's own derivatives."""

    def __init__(self, loss: SmoothPoisson, predictor: Floats, given: Floats | None = None) -> None:
        self.loss, self.risk = loss, loss.weight * np.exp(np.minimum(predictor, 200))
        totals = np.maximum(loss.grid.gather(ones(loss.length), self.risk)[0][0], 0)
        self.value, self.parameters = -float(loss.observed @ predictor), []
        self.optima: list[Optimum] = []
        masses = np.zeros(len(totals))
        for position, stratum in enumerate(loss.strata):
            profile = _Profile(stratum, totals[stratum.slots])
            parameters = self._best(profile) if given is None else given[position]
            self.parameters.append(parameters)
            self.value += profile.evaluate(parameters, False).value
            self.penalty += float(parameters @ stratum.roughness @ parameters) / 2
            masses[stratum.slots] = stratum.integral(parameters[None])[0][0]
        self.weights = loss.grid.spread(masses[None], self.risk)[0][0]
        self.slope = self.weights - loss.observed

    @cached_property
    def uncertainties(self) -> list[Uncertainty]:
        """Of each stratum's parameters, if the coefficients were known."""
        return [Uncertainty.at(optimum) for optimum in self.optima]

    def between(self, columns: Floats) -> Floats:
        sums = self.loss.grid.gather(columns, self.risk)[0]
        strata = zip(self.loss.strata, self._derivatives, self.uncertainties, strict=True)
        return np.hstack([sums[:, own.slots] @ slopes.T @ spread.root for own, (slopes, _), spread in strata])

    def drift(self, columns: Floats) -> Floats:
        """(columns, strata x parameters): minus the derivative of the baselines' parameters by the coefficients."""
        ends = np.cumsum([each.root.shape[1] for each in self.uncertainties])[:-1]
        parts = np.split(self.between(columns), ends, axis=1)
        return np.hstack([part @ each.root.T for part, each in zip(parts, self.uncertainties, strict=True)])

    def event_means(self, columns: Floats) -> Floats:
        return self._at_events(self.drift(columns))

    def compensators(self, columns: Floats) -> Floats:
        return self._over_time(self.drift(columns))

    def parameter_scores(self, directions: Floats) -> Floats:
        """Each row's derivative of the log-likelihood along `directions` in the baselines' parameters."""
        return self._at_events(directions)[:, self.loss.grid.last] * self.loss.observed - self._over_time(directions)

    def _best(self, profile: _Profile) -> Floats:
        stratum, form = profile.stratum, self.loss.form
        exposure = float(profile.totals @ self.loss.grid.spans[stratum.slots])
        crude = np.log(max(float(stratum.counts.sum()), 1e-3) / max(exposure, 1e-300))
        level = form.level
        start = (
            form.constant(crude) if stratum.start is None else stratum.start + (0 if level is None else crude * level)
        )
        with np.errstate(all="ignore"):
            optimum = minimize(
                profile, start, stratum.coordinates, most_hessians=4 * (stratum.failures < _MOST_FAILURES)
            )
        if not optimum.converged:
            stratum.failures += 1
            self.value, optimum = np.inf, optimum._replace(hessian=np.eye(len(optimum.hessian)), parameters=start)
        elif stratum.start is None:  # only the first, so that no result depends on the order of evaluations
            stratum.start = optimum.parameters - (0 if level is None else crude * level)
        self.optima.append(optimum)
        return optimum.parameters

    @cached_property
    def _derivatives(self) -> list[tuple[Floats, Floats]]:
        """For each stratum, of its slots' integrals and of the log rate at its events."""
        pairs = zip(self.loss.strata, self.parameters, strict=True)
        return [(own.integral(at[None])[1][0], own.log_rate(at[None])[1][0]) for own, at in pairs]

    def _at_events(self, directions: Floats) -> Floats:
        values, parts = np.zeros((len(directions), len(self.loss.grid))), np.split(directions, len(self.optima), axis=1)
        for own, part, (_, log_slopes) in zip(self.loss.strata, parts, self._derivatives, strict=True):
            values[:, own.slots.start + own.eventful] = part @ log_slopes
        return values

    def _over_time(self, directions: Floats) -> Floats:
        values, parts = np.zeros((len(directions), len(self.loss.grid))), np.split(directions, len(self.optima), axis=1)
        for own, part, (slopes, _) in zip(self.loss.strata, parts, self._derivatives, strict=True):
            values[:, own.slots] = part @ slopes
        return self.loss.grid.spread(values, self.risk)[0]
