"""The sieve under smooth baselines, beside the likelihood written out and maximised by a general optimiser."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import ROLES, column, spells, split
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import sojourn as sj

# The log rate and the cumulative rate at times t, from the log rate and the shape that a summary shows.
FORMS = {
    sj.Gompertz: (lambda t, a, k: a + k * t, lambda t, a, k: np.exp(a) * np.expm1(k * t) / k),
    sj.Weibull: (lambda t, a, k: np.log(k / t) + k * (a + np.log(t)), lambda t, a, k: (np.exp(a) * t) ** k),
    sj.LogLogistic: (
        lambda t, a, k: np.log(k / t) - np.log1p((np.exp(a) * t) ** -k),
        lambda t, a, k: np.log1p((np.exp(a) * t) ** k),
    ),
}


def derivatives(function, point, step=1e-4):
    return np.array([function(point + step * way) - function(point - step * way) for way in np.eye(len(point))]) / (
        2 * step
    )


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_estimates_errors_and_intervals_with_an_effect_that_varies(form, robust):
    rows = spells(30, subjects=120, tied=False)
    pieces, (log_rate, cumulative) = split(rows, [2.5]), FORMS[form]

    def by_subject(theta):
        predictor = np.where(pieces.bin, theta[3], theta[2]) * pieces.a + theta[4] * pieces.c
        exposure = cumulative(pieces.stop, *theta[:2]) - cumulative(pieces.start, *theta[:2])
        own = pieces.w * (pieces.e * (log_rate(pieces.stop, *theta[:2]) + predictor) - np.exp(predictor) * exposure)
        return np.bincount(pieces.id, own)

    settings = ROLES | {"covariates": "a + c", "weights": "w", "varying": sj.OverTime([2.5], terms=["a"])}
    fit = sj.PoissonSieve(**settings, baseline=form(), robust=robust).fit(rows)
    ours = np.r_[column(fit, "log_rate", "baseline"), column(fit, "estimate", "shape"), column(fit, "estimate")]
    best = minimize(lambda theta: -by_subject(theta).sum(), ours + 0.02, method="BFGS")
    assert_allclose(ours, best.x, atol=1e-4)
    assert fit.loglik_ == pytest.approx(-best.fun, abs=1e-7)
    assert fit.score(rows) * rows.groupby("id").w.mean().sum() == pytest.approx(fit.loglik_)

    covariance = np.linalg.inv(-derivatives(lambda at: derivatives(by_subject, at).sum(axis=1), ours))
    spread = covariance @ derivatives(by_subject, ours)
    errors = np.r_[column(fit, "log_rate_se", "baseline"), column(fit, "se", "shape"), column(fit, "se")]
    assert_allclose(errors, np.linalg.norm(spread, axis=1) if robust else np.sqrt(np.diag(covariance)), rtol=1e-4)
    if not robust:

        def log_hazard(theta):
            return np.log(np.diff(cumulative(np.array([1, 2.5, 70]), *theta[:2])) @ np.exp(theta[2:4] * 0.7 + theta[4]))

        curves = fit.predict_cumulative_hazard(rows.head(1).assign(a=0.7, c=1), [70], given=1, level=0.95)
        slope = derivatives(log_hazard, ours, 1e-6)
        expected = log_hazard(ours) + np.array([0, 1.959964 * np.sqrt(slope @ covariance @ slope)])
        assert_allclose(np.log([curves.estimate.item(), curves.upper.item()]), expected, rtol=1e-4)


def test_smoothing_runs_from_free_pieces_to_one_rate():
    rows = spells(31, subjects=100)

    def rates(*cuts, smoothing=0.0):
        fit = sj.PoissonSieve(**ROLES, strata="s", baseline=sj.Piecewise(cuts, smoothing=smoothing)).fit(rows)
        return np.array([column(fit, key, "baseline") for key in ("log_rate", "log_rate_se")])

    assert_allclose(rates(2, 4, smoothing=1e-9), rates(2, 4), rtol=1e-5)
    assert_allclose(rates(2, 4, smoothing=1e7), np.repeat(rates(), 3, axis=1), rtol=1e-3)


def test_faults_are_named():
    rows = spells(32).groupby("id").head(1)
    with pytest.raises(sj.DataError, match="where the rate of Weibull is 0 or infinite"):
        sj.PoissonSieve(time="start", event="e", baseline=sj.Weibull()).fit(rows)
    with pytest.raises(sj.ModelError, match="need a Piecewise baseline"):
        sj.PoissonSieve(**ROLES, baseline=sj.Spline(), additive=True).fit(rows)
    with pytest.warns(sj.FitWarning, match=r"baseline\[1\]"):
        fit = sj.PoissonSieve(**ROLES, strata="s", baseline=sj.Gompertz()).fit(rows.assign(e=rows.e * (1 - rows.s)))
    assert fit.converged_ and np.isfinite(fit.coef_).all()


@pytest.mark.parametrize("strength", [0, 0.05])
def test_a_log_logistic_fit_finds_the_better_of_two_maxima(strength):
    """A covariate far from 0 sets the level, and the baseline takes another form at each."""
    rng = np.random.default_rng(1)
    time, event, x = rng.exponential(size=8) + 0.1, np.arange(8) < 3, rng.normal(10, 1, 8)
    penalty, cost = sj.Lasso(strength) if strength else None, strength * len(x) * x.std()

    def objective(point):
        power, predictor = point[0] + np.exp(point[1]) * np.log(time), point[2] * x
        log_rates = predictor + point[1] - np.log(time) - np.logaddexp(0, -power)
        return np.exp(predictor) @ np.logaddexp(0, power) - event @ log_rates + cost * abs(point[2])

    ends = [minimize(objective, start, method="Powell").fun for start in ([-4, 0, 0.3], [200, 4.5, -0.6])]
    model = sj.PoissonSieve(time="time", event="e", covariates="x", baseline=sj.LogLogistic(), penalty=penalty)
    coef = model.fit(pd.DataFrame({"time": time, "e": event, "x": x})).to_dict()["coefficients"][0]["estimate"]
    assert cost * abs(coef) - model.loglik_ < min(ends) + 1e-4 < max(ends)
