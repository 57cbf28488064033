"""The objectives of sturdiness_hazards.py, written out on dense tables of rows x cells and minimised by scipy.

Of sojourn it uses only a fit's settings and results.
"""

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import minimize

import sojourn as sj

NODES, WEIGHTS = np.polynomial.legendre.leggauss(40)


class Reference:
    def __init__(self, model, rows):
        self.model, self.form = model, getattr(model, "baseline", None)
        self.is_additive = isinstance(model, sj.Aalen) or getattr(model, "additive", False)
        self.is_smooth = self.form is not None and not isinstance(self.form, sj.Piecewise)
        self.fusion = getattr(getattr(model, "baseline_penalty", None), "strength", 0.0)
        self.weight = rows.w.to_numpy() if model.weights else np.ones(len(rows))
        self.offset = rows.o.to_numpy() * bool(model.offset)
        self.n = (self.weight / rows.groupby("id").id.transform("size")).sum()
        X = rows[model.covariates].to_numpy()
        self.scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        keeps_origin = isinstance(self.form, sj.LogLogistic) or (self.form and isinstance(model.varying, sj.OverTime))
        self.X = (X - X.mean(axis=0) * (not keeps_origin)) / self.scale
        cuts = getattr(model.varying, "cuts", [])
        breaks = self.form.cuts if isinstance(self.form, sj.Piecewise) else np.r_[rows.start, rows.stop]
        self.edges = np.unique(np.r_[0, cuts, breaks, max(rows.stop.max(), *breaks, *cuts) + (not self.is_smooth)])
        low, high = self.edges[:-1], self.edges[1:]
        start, stop = rows.start.to_numpy()[:, None], rows.stop.to_numpy()[:, None]
        self.time = np.maximum(np.minimum(stop, high) - np.maximum(start, low), 0)
        self.piece = np.searchsorted(breaks, high) if isinstance(self.form, sj.Piecewise) else np.arange(len(low))
        self.outcomes = []
        for name in np.atleast_1d(model.event):
            rank = np.minimum(rows.groupby("id")[name].cumsum() - rows[name], 1).to_numpy()
            rank = rank * isinstance(model.varying, sj.OverEvents)
            group = np.unique(2 * rows.s * bool(model.strata) + rank, return_inverse=True)[1]
            events = (low < stop) & (stop <= high) & rows[name].to_numpy()[:, None]
            cell = group[:, None] * (self.piece.max() + 1) + self.piece
            self.outcomes.append((events, rank[:, None] + np.searchsorted(cuts, high), group, cell))
        self.shape = (len(self.outcomes), 1 + bool(model.varying), X.shape[1])
        size = (
            4
            if isinstance(self.form, sj.Spline)
            else 2
            if self.is_smooth
            else (self.piece.max() + 1) * bool(self.fusion)
        )
        self.baseline_shape = (len(self.outcomes), max(group.max() for *_, group, _ in self.outcomes) + 1, size)
        self.points = np.c_[low[:, None] + np.outer(high - low, NODES + 1) / 2, high]
        if isinstance(self.form, sj.Spline):
            self.basis = BSpline(np.repeat(self.form.knots, 4), np.eye(4), 3)(np.minimum(self.points, rows.stop.max()))

    def shortfall(self):
        """How much lower scipy gets the summed objective, from 0 or from the fit; or the error in its value."""
        fitted = np.reshape(self.model._fit.state.coefficients, self.shape) * np.where(
            self.scale < np.inf, self.scale, 0
        )
        with np.errstate(all="ignore"):
            least = min(self.least(start)[0] for start in (0 * fitted, fitted))
            own = self.loss(fitted, None) if self.is_additive else -self.model.loglik_
            error = 0 if self.is_smooth or self.fusion else abs(own - self.loss(fitted, None))
        if self.fusion:
            logs = [row["log_rate"] for row in self.model.to_dict()["baseline"]]
            own += (
                self.n
                * self.fusion
                * np.nansum(np.abs(np.diff(np.array(logs, float).reshape(-1, self.baseline_shape[2]))))
            )
        return max(own + self.penalty(fitted, 0) - least, error)

    def runs_off(self):
        """Whether scipy, too, takes some standardised parameter far out."""
        with np.errstate(all="ignore"):
            return np.abs(self.least(np.zeros(self.shape), 300)[1]).max() > 8

    def least(self, start, steps=60):
        def objective(point, rounding):
            coef, baselines = point[: start.size].reshape(self.shape), point[start.size :].reshape(self.baseline_shape)
            steps = np.hypot(np.diff(baselines), rounding).sum() * self.fusion * self.n
            return np.nan_to_num(
                self.loss(coef, baselines) + self.penalty(coef, rounding) + steps, nan=1e10, neginf=1e10
            )

        point = np.r_[start.ravel(), np.zeros(np.prod(self.baseline_shape))]
        for rounding in (1e-2, 1e-4, 1e-7) if self.model.penalty or self.fusion else (0,):  # of the penalties' corners
            point = minimize(objective, point, (rounding,), "BFGS", options={"maxiter": steps}).x
        return objective(point, 0), point

    def penalty(self, coef, rounding):
        if (penalty := self.model.penalty) is None:
            return 0.0
        coef = coef * np.r_[penalty.weights["x0"], np.ones(coef.shape[-1] - 1)]
        if isinstance(penalty, sj.GroupLasso):
            sizes = np.sqrt(coef[..., 0].size * (coef**2).sum(axis=(0, 1)))
        elif isinstance(penalty, sj.Nuclear):
            sizes = np.linalg.svd(np.nan_to_num(coef).reshape(len(coef), -1), compute_uv=False)
        else:
            sizes = np.diff(coef, axis=1) if isinstance(penalty, sj.TotalVariation) else coef
        share = getattr(penalty, "l1_ratio", 1)
        return (
            self.n
            * self.model.strength_
            * (share * np.hypot(sizes, rounding).sum() + (1 - share) * (coef**2).sum() / 2)
        )

    def loss(self, coef, baselines):
        total = 0.0
        for k, (events, bins, group, cell) in enumerate(self.outcomes):
            predictor = np.take_along_axis(self.X @ coef[k].T, bins, axis=1) + self.offset[:, None]
            seen, time = self.weight[:, None] * events, self.weight[:, None] * self.time
            total -= (seen * predictor).sum()
            if self.is_smooth or self.fusion:
                logs, means = self.baseline(baselines[k])
                total += (time * np.exp(np.where(time > 0, predictor + np.log(means[group] + 1e-300), 0))).sum() - seen[
                    events
                ] @ logs[group][events]
            else:
                total += self.profiled(predictor, events, seen, time, cell)
        return total

    def baseline(self, parameters):
        """For each group and interval, the log rate at its end and the mean rate."""
        if self.fusion:
            return parameters[:, self.piece], np.exp(parameters[:, self.piece])
        if isinstance(self.form, sj.Spline | sj.Gompertz):
            basis = self.basis if isinstance(self.form, sj.Spline) else np.dstack([self.points**0, self.points])
            logs = np.moveaxis(basis @ parameters.T, -1, 0)
            return logs[..., -1], np.exp(logs[..., :-1]) @ WEIGHTS / 2
        power = parameters[:, :1] + np.exp(parameters[:, 1:]) * np.log(self.edges)
        logs = power + parameters[:, 1:] - np.log(self.edges)
        cumulative = np.exp(power) if isinstance(self.form, sj.Weibull) else np.logaddexp(0, power)
        return (logs - cumulative * isinstance(self.form, sj.LogLogistic))[:, 1:], np.diff(cumulative) / np.diff(
            self.edges
        )

    def profiled(self, predictor, events, seen, time, cell):
        def summed(values):
            return np.bincount(cell.ravel(), values.ravel())

        counts = summed(seen)
        if self.is_additive:
            exposure = np.maximum(summed(time), 1e-300)
            means = summed(time * predictor) / exposure
            return (time * (predictor - means[cell]) ** 2).sum() / 2 + counts @ means
        tops = np.full(len(counts), -1e300)
        np.maximum.at(tops, cell[time > 0], predictor[time > 0])
        risk = np.exp(np.minimum(predictor - tops[cell], 0)) * (
            time if self.form else self.weight[:, None] * (time > 0)
        )
        own = np.sort(cell[events])  # each event's cell
        totals, sizes = summed(risk)[own], summed(events)[own]
        if self.form:
            totals = totals * np.e / counts[own]
        elif self.model.ties == "efron":
            totals = totals - (np.arange(len(own)) - np.searchsorted(own, own)) / sizes * summed(risk * events)[own]
        return counts[own] / sizes @ (np.log(totals) + tops[own])
