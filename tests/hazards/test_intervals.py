"""Errors of predictions, beside the infinitesimal jackknife: how the prediction moves with each cluster's weight."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import ROLES, spells
from hazards.test_exposures import prescriptions
from hazards.test_moving import SPLINE_ONLY
from numpy.testing import assert_allclose
from sklearn.base import clone

import sojourn as sj

Z, NUDGE, PIECES = 1.959964, 1e-4, sj.Piecewise([1, 2, 4])


def families(seed, count=40):
    """Weighted recurrent rows. In every other family events are rare, which the models do not know."""
    rows = spells(seed, subjects=8 * count).assign(family=lambda r: r.id // 8)
    return rows.assign(e=rows.e * (np.random.default_rng(seed).random(len(rows)) < 0.2 + rows.family % 2), w=rows.w * 7)


def errors_of(curves, is_additive):
    return (
        (curves.upper - curves.estimate) / Z
        if is_additive
        else np.log(curves.upper / curves.estimate) / Z * curves.estimate
    )


@pytest.mark.parametrize(
    ("model", "more", "tolerance"),
    [
        (sj.Cox, {}, 0.1),
        (sj.Cox, {"strata": "s", "varying": sj.OverTime([3]), "ties": "breslow"}, 0.1),
        (sj.Cox, {"exposures": SPLINE_ONLY, "ties": "breslow"}, 0.1),
        (sj.Aalen, {}, 0.1),
        (sj.PoissonSieve, {"baseline": PIECES, "strata": "s"}, 1e-3),
        (sj.PoissonSieve, {"baseline": PIECES, "additive": True}, 1e-3),
        (sj.PoissonSieve, {"baseline": sj.Weibull(), "strata": "s"}, 1e-3),
    ],
)
def test_clustered_intervals(model, more, tolerance, tmp_path):
    """The sieve's are exact. A free baseline's are smoothed within stretches, by less than 40 clusters' own noise."""
    rows, doses = families(0), prescriptions(0, 320)
    model = model(**ROLES, **more, weights="w", cluster="family")

    def given(table):
        return (table, doses) if model.exposures else table

    def predicted(fit, level=None):
        return fit.predict_cumulative_hazard(given(rows.head(2).assign(a=0.5)), [3, 5], given=1, level=level)

    curves = predicted(model.fit(given(rows)), 0.95)
    nudged = (clone(model).fit(given(rows.assign(w=rows.w * (1 + NUDGE * (rows.family == k))))) for k in range(40))
    moves = np.array([predicted(fit).estimate - curves.estimate for fit in nudged]) / NUDGE
    assert_allclose(errors_of(curves, model._criterion.additive), np.linalg.norm(moves, axis=0), rtol=tolerance)
    model.save(tmp_path / "fit.json")
    assert_allclose(predicted(sj.load(tmp_path / "fit.json"), 0.95).upper, curves.upper)


def test_a_stratum_within_one_cluster_keeps_the_models_variance():
    rows, model = (
        families(1).assign(s=lambda r: r.family // 10),
        sj.PoissonSieve(**ROLES | {"covariates": None}, strata="s"),
    )
    plain, clustered = (clone(model).set_params(**more).fit(rows) for more in ({"robust": False}, {"cluster": "s"}))
    assert_allclose(*(fit.predict_survival(rows.head(3), [2], level=0.9).lower for fit in (plain, clustered)))


def competing(seed, n):
    rng = np.random.default_rng(seed)
    x, end = rng.normal(size=n), rng.exponential(2, n)
    times = rng.exponential(np.exp([-0.5 * x, 0.3 * x]))
    return pd.DataFrame({"x": x, "t": np.minimum(times.min(axis=0), end)}).assign(
        e=lambda r: r.t == times[0], f=lambda r: r.t == times[1]
    )


def incidence_errors(curves):
    """They are symmetric in log(-log(1 - incidence))."""
    hazard, upper = -np.log1p(-curves.estimate), -np.log1p(-curves.upper)
    return np.log(upper / hazard) / Z * hazard * (1 - curves.estimate)


def test_the_sieves_incidence_intervals_are_the_delta_methods():
    rows, times = competing(0, 200), np.array([0.3, 1.5])
    counts = np.array([rows.e.sum(), rows.f.sum()])

    def incidence(log_rates):
        rates = np.exp(log_rates)
        return rates[0] / rates.sum() * -np.expm1(-rates.sum() * times)

    logs = np.log(counts / rows.t.sum())
    slopes = np.array([incidence(logs + step) - incidence(logs) for step in 1e-7 * np.eye(2)]) / 1e-7
    fit = sj.PoissonSieve(time="t", event=["e", "f"], outcomes="competing").fit(rows)
    found = fit.predict_incidence(rows.head(1), times, level=0.95)
    assert_allclose(incidence_errors(found["e"])[0], np.sqrt(1 / counts @ slopes**2), rtol=1e-4)
    assert list(found.to_frame())[2:5] == ["incidence[e]", "lower[e]", "upper[e]"]


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [(sj.Cox(), 0.1), (sj.PoissonSieve(baseline=sj.Piecewise([0.3])), 2e-3)],
)
def test_clustered_incidences_allow_for_clusters_that_trade_one_cause_for_another(model, tolerance, tmp_path):
    rows = competing(0, 600).assign(centre=np.arange(600) % 30, w=1.5)
    cause = (rows.e | rows.f) * (1 + (rows.centre + (rows.index % 7 == 0)) % 3)
    rows, new = rows.assign(e=cause == 1, f=cause == 2, g=cause == 3), pd.DataFrame({"x": [0.5]})
    model.set_params(time="t", event=list("efg"), outcomes="competing", covariates="x", cluster="centre", weights="w")

    def predicted(fit, level=None):
        return fit.predict_incidence(new, [0.4, 1.0], level=level).values()

    def errors(fit):
        return [incidence_errors(each) for each in predicted(fit, 0.95)]

    nudged = (clone(model).fit(rows.assign(w=rows.w * (1 + NUDGE * (rows.centre == k)))) for k in range(-1, 30))
    estimates = np.array([[each.estimate for each in predicted(fit)] for fit in nudged])
    found = errors(model.fit(rows))
    assert_allclose(found, np.linalg.norm(estimates[1:] - estimates[0], axis=0) / NUDGE, rtol=tolerance)
    model.save(tmp_path / "fit.json")
    assert_allclose(errors(sj.load(tmp_path / "fit.json")), found)
    assert_allclose(errors(clone(model).fit(rows, memory="100kB")), found, rtol=1e-5)


def test_coxs_incidence_intervals_match_the_spread_over_data_sets():
    model, new = sj.Cox(time="t", event=["e", "f"], outcomes="competing", covariates="x"), pd.DataFrame({"x": [1.0]})
    found = [model.fit(competing(seed, 300)).predict_incidence(new, [0.3, 1.0], level=0.95)["f"] for seed in range(200)]
    spread = np.std([each.estimate for each in found], axis=0)
    assert_allclose(np.mean([incidence_errors(each) for each in found], axis=0), spread, rtol=0.12)
