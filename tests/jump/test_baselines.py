from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from jump.cohorts import coarsened, one_column, random_model, schedule, table, values
from jump.oracle import Oracle
from jump.test_likelihood import assert_gradient_matches_differences
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize
from sklearn.base import clone

import sojourn as sj
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new

KNOTS = [0.0, 1.0, 4.0]
FORMS = {
    "steep": (sj.Weibull(), lambda rng: (rng.uniform(0.3, 0.6), rng.uniform(1, 3))),
    "pole": (sj.Weibull(), lambda rng: (rng.uniform(0.3, 0.6), rng.uniform(0.3, 0.8))),
    "log-logistic": (sj.LogLogistic(), lambda rng: (rng.uniform(0.4, 0.9), rng.uniform(0.7, 3))),
    "gompertz": (sj.Gompertz(), lambda rng: (rng.uniform(0.3, 0.6), rng.uniform(-0.6, 0.4))),
    "spline": (sj.Spline(KNOTS), lambda rng: rng.uniform(0.2, 0.9, 5)),
}


class SmoothOracle(Oracle):
    """Kolmogorov's equations by an ODE solver, in the fifth root of time so that a pole at 0 does no harm."""

    def baseline(self, key, time):
        rows = self.rates[key]
        if isinstance(self.model.baseline, sj.Spline):
            curve = make_interp_spline(
                [row["time"] for row in rows], [row["log_rate"] for row in rows], t=np.pad(KNOTS, 3, "edge")
            )
            return np.exp(curve(min(time, KNOTS[-1])))
        rate = rows[0]["rate"]
        shape = next(
            row["estimate"] for row in self.result["shape"] if (row["component"], row["from"], row["to"]) == key
        )
        if isinstance(self.model.baseline, sj.Gompertz):
            return rate * np.exp(shape * time)
        weibull = rate * shape * (rate * time) ** (shape - 1)
        return weibull if isinstance(self.model.baseline, sj.Weibull) else weibull / (1 + (rate * time) ** shape)

    def transition(self, begin, end, covariates, watched=False):
        size = len(self.states)

        def slope(root, flat):
            return (flat.reshape(size, size) @ self.generator(root**5, covariates, watched)).ravel() * 5 * root**4

        span = max(begin, 1e-40) ** 0.2, end**0.2
        return (
            solve_ivp(slope, span, np.eye(size).ravel(), "DOP853", rtol=1e-9, atol=1e-11).y[:, -1].reshape(size, size)
        )


def smooth_cohort(form, n_subjects, kinds=("visits",), death="exact", seed=0):
    rng = np.random.default_rng(seed)
    model, rows = (
        random_model(rng, list(kinds), death, baseline=FORMS[form][0], covariates="dose"),
        schedule(rng, n_subjects, 4),
    )
    rows.loc[~rows.id.duplicated() & (rows.id % 2 == 0), "time"] = 0.0
    titles = model.assume({each.name: 1.0 for each in model.components}, data=rows)._fit.state.rates.graph.titles
    effects = {each.name: {"dose": 0.3} for each in model.components}
    truth = model.assume({title: FORMS[form][1](rng) for title in titles}, effects, data=rows)
    return model, truth, coarsened(truth.simulate(rows), model, rng, first_rows=False)


@pytest.mark.parametrize("form", FORMS)
def test_likelihood_and_transitions_match_an_ode_solver(form):
    model, truth, visits = smooth_cohort(form, 4)
    oracle = SmoothOracle(model, truth.to_dict())
    assert truth.score(visits) * 4 == pytest.approx(oracle.loglik(visits), abs=2e-5)
    live = [i for i, state in enumerate(oracle.states) if not oracle.is_dead(state)]
    found = truth.transition_matrix(0, 3, {"dose": 1.0}).probability.to_numpy().reshape(len(live) + 1, -1)
    assert found[:-1, :-1] == pytest.approx(oracle.transition(0, 3, {"dose": 1.0})[np.ix_(live, live)], abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_gradient(form):
    model, _, visits = smooth_cohort(form, 30, ["visits", "continuous"])
    prepared, rng = prepare_new(model._checked(), visits), np.random.default_rng(0)
    likelihood = Likelihood(prepared.rates, prepared.population, np.array([0.1, 1.0, 2.0, 4.0]))
    assert_gradient_matches_differences(likelihood, rng.normal(-0.1, 0.3, prepared.rates.size), rng)


@pytest.mark.parametrize("form", FORMS)
def test_the_truth_is_recovered(form):
    model, truth, visits = smooth_cohort(form, 4000, seed=1)
    result = model.fit(visits).to_dict()
    assert result["step_error"] < 0.01
    assert model.loglik_ == pytest.approx(model.score(visits) * 4000)
    tables = [("coefficients", "estimate", "se"), ("baseline", "log_rate", "log_rate_se")] + [
        ("shape", "estimate", "se")
    ] * ("shape" in result)
    z = np.concatenate(
        [(values(model, name, key) - values(truth, name, key)) / values(model, name, se) for name, key, se in tables]
    )
    assert np.abs(z).max() < 3.5


def test_weibull_survival_matches_a_direct_fit_in_any_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 300)
    life = rng.weibull(0.6, 300) * np.exp(-0.03 * (x - 50))
    time, died = np.minimum(life, 2), life < 2

    def loss(point):
        log_power = np.exp(point[1]) * (point[0] + np.log(time)) + point[2] * x
        return np.sum(np.exp(log_power) - died * (log_power + point[1] - np.log(time)))

    direct = minimize(loss, np.zeros(3), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000})
    for unit, solver in ((1, "newton"), (1e5, "newton"), (1, "em")):
        rows = pd.DataFrame({"id": range(300), "x": x})
        rows = pd.concat(
            [rows.assign(time=0.0, state="a"), rows.assign(time=time * unit, state=np.where(died, "d", "a"))]
        )
        model = one_column("ad", terminal=["d"], exact=["d"], covariates="x", baseline=sj.Weibull(), solver=solver).fit(
            rows
        )
        found = [
            values(model, "baseline", "log_rate")[0] + np.log(unit),
            np.log(values(model, "shape")[0]),
            values(model)[0],
        ]
        assert found == pytest.approx(direct.x, abs=1e-5)
        assert model.loglik_ + died.sum() * np.log(unit) == pytest.approx(-direct.fun, abs=1e-6)


def test_each_component_may_have_its_own_baseline():
    components = [
        sj.Component("u", ["a", "b"], ["v"], baseline=sj.Weibull()),
        sj.Component("v", ["a", "b"], ["u"]),
        sj.Component("w", ["a", "b"], ["u"], baseline=sj.Piecewise([0.3])),
    ]
    mixed = sj.JumpProcess(components, baseline=sj.Piecewise([1.0]))
    plain = sj.JumpProcess(
        [sj.Component(each.name, each.states, each.parents) for each in components], baseline=sj.Piecewise([0.3, 1.0])
    )
    effects = {"v": {"u[b]": 1.0}, "w": {"u[b]": -1.0}}
    truth = plain.assume({"u": 0.5, "v": [0.2, 0.2, 0.9], "w": [2.0, 0.4, 0.4]}, effects)
    visits = truth.simulate(50, [0.5, 2])
    assert mixed.assume({"u": [0.5, 1.0], "v": [0.2, 0.9], "w": [2.0, 0.4]}, effects).score(visits) == pytest.approx(
        truth.score(visits)
    )


@pytest.mark.parametrize("order", [1, 2])
def test_smoothing_matches_a_direct_penalised_fit(order):
    visits = one_column(continuous=True).assume({"state": 0.5}).simulate(40, [6])
    cuts = [1, 2, 3, 4, 5]
    model = one_column(continuous=True, baseline=sj.Piecewise(cuts, smoothing=7.0, order=order)).fit(visits)
    rows = visits.assign(until=visits.time.shift(-1), then=visits.state.shift(-1))[
        visits.id.duplicated(keep="last") & (visits.state == "a")
    ]
    stays = np.array(
        [(rows.until.clip(low, high) - rows.time.clip(low, high)).sum() for low, high in pairwise([0, *cuts, 6])]
    )
    jumps = np.histogram(rows.until[rows.then == "b"], [0, *cuts, 6])[0]
    direct = minimize(
        lambda logs: stays @ np.exp(logs) - jumps @ logs + 3.5 * np.sum(np.diff(logs, order) ** 2),
        np.zeros(6),
        tol=1e-10,
    )
    assert values(model, "baseline", "log_rate")[:6] == pytest.approx(direct.x, abs=1e-5)
    assert model.loglik_ == pytest.approx(model.score(visits) * 40)
    assert 2 * order < model.to_dict()["degrees_of_freedom"] < 12


def test_a_heavily_smoothed_spline_is_constant():
    visits = one_column().assume({"state": 0.5}).simulate(300, [1, 2, 3])
    model = one_column(baseline=sj.Spline(df=6, smoothing=1e7, order=1)).fit(visits)
    constant = clone(model).set_params(baseline=None).fit(visits)
    assert model.baseline_rates([0.2, 2.9]).rate.to_numpy() == pytest.approx(
        values(constant, "baseline", "rate").repeat(2), rel=1e-3
    )


def test_weibull_needs_times_from_zero():
    with pytest.raises(sj.DataError, match="a Weibull baseline starts at time 0"):
        one_column(baseline=sj.Weibull()).fit(table("aab", "bba").assign(time=lambda rows: rows.time - 1))


def test_a_weibull_rate_at_zero_is_its_limit():
    model = one_column("abc", transitions=[("a", "b"), ("b", "c"), ("c", "a")], baseline=sj.Weibull())
    model = model.assume({"state: a -> b": (0.5, 0.9), "state: b -> c": (0.5, 1.0), "state: c -> a": (0.5, 1.1)})
    assert model.rate_matrix().rate.tolist() == pytest.approx([np.inf, 0.5, 0.0])


def test_many_subjects_with_one_row_change_nothing():
    visits = one_column().assume({"state": 0.5}).simulate(50, [1, 2, 3]).astype({"state": str})
    singles = pd.DataFrame({"id": range(100, 30_000), "time": 0.0, "state": "a"})
    model = one_column(baseline=sj.Weibull(), robust=True)
    assert clone(model).fit(pd.concat([visits, singles])).loglik_ == pytest.approx(model.fit(visits).loglik_)
