"""The doubly stochastic solver, judged by the objective written out in full."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hazards.plain import ROLES, TERMS, column, cox_loss, exponential, spells, survival_data
from hazards.test_exposures import BASE, prescriptions
from hazards.test_moving import SPLINE_ONLY, spline_table
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import sojourn as sj
from sojourn.cli import main
from sojourn.hazards.drawn.gradients import SampledGradients
from sojourn.hazards.drugs import exposed
from sojourn.optimize.stochastic import Plan

SOLVERS = ["stochastic", "stochastic-importance", "stochastic-mcmc"]
FULL = ROLES | {"strata": "s", "weights": "w", "offset": "o", "ties": "breslow"}


def test_it_reaches_the_least_objective_with_spline_exposures(monkeypatch):
    monkeypatch.setattr(exposed, "_few_pieces", lambda _: -1)
    data = spells(0, subjects=150).assign(s=0, w=1.0, o=0.0), prescriptions(0, 150)
    table, ridge = spline_table(*data), sj.ElasticNet(0.01, l1_ratio=0, standardize=False)

    def objective(coef):
        value, gradient, _ = cox_loss(table, table[["a", *"xyz"]].to_numpy(), coef, efron=False, curved=False)
        return value / 150 + 0.005 * coef @ coef, gradient / 150 + 0.01 * coef

    least = minimize(objective, np.zeros(4), jac=True, tol=1e-9).fun
    for solver in SOLVERS:
        fit = sj.Cox(**BASE, exposures=SPLINE_ONLY, ties="breslow", penalty=ridge, solver=solver).fit(data)
        assert fit.converged_ and objective(fit.coef_)[0] == pytest.approx(least, abs=1e-10)


@pytest.mark.parametrize(
    "more",
    [
        {"penalty": sj.Lasso(0.08)},
        {"penalty": sj.TotalVariation(0.02), "varying": sj.OverTime([2, 4])},
        {"penalty": sj.GroupLasso(0.05), "varying": sj.OverEvents(2)},
        {"penalty": sj.Nuclear(0.02), "event": ["e", "f"], "outcomes": "first"},
        {"varying": sj.OverTime([3], terms=["a"])},
    ],
)
def test_every_penalty_gives_the_default_solvers_fit(more):
    rows = spells(1, subjects=200, tied=False)
    expected, fit = (sj.Cox(**FULL | more, solver=solver).fit(rows) for solver in ("auto", "stochastic"))
    assert_allclose(fit.coef_, expected.coef_, atol=1e-6)
    assert ((fit.coef_ == 0) == (expected.coef_ == 0)).all()
    assert_allclose(column(fit, "se"), column(expected, "se"), 1e-4)


@pytest.mark.parametrize("estimate", ["coupled", "importance", "mcmc"])
def test_each_estimate_of_the_gradients_change_is_right_on_average(estimate):
    rows = spells(2, subjects=2_000)
    study = sj.Cox(**FULL)._study(rows, None, None)
    snapshot, coef, factor = np.array([0.1, 0.0, -0.1]), np.array([0.4, -0.3, 0.2]), study.features.factor
    before, after = (cox_loss(rows, rows[TERMS].to_numpy(), at * factor, False, False)[1] for at in (snapshot, coef))
    changes = SampledGradients(study, study.whole).changes(
        snapshot[None, None], np.arange(3), Plan(estimate, 150, 100, 20), np.random.default_rng(0)
    )
    mean = np.mean([change(coef[None, None]) for change in changes], axis=0)
    assert_allclose(mean[0, 0], (after - before) * factor / study.n, rtol=0.07)


def test_a_path_on_a_sparse_matrix():
    X, y = exponential(0, 300, lambda X: np.exp(X[:, 0]), columns=20)
    X, model = scipy.sparse.csc_array(X * (np.abs(X) > 1)), sj.Cox(ties="breslow", penalty=sj.Lasso())
    expected = model.path(X, y, [0.2, 0.05, 0.01]).coefs
    assert_allclose(model.set_params(solver="stochastic").path(X, y, [0.2, 0.05, 0.01]).coefs, expected, atol=1e-6)


def test_a_model_file_names_it_and_a_saved_fit_keeps_it(tmp_path):
    veteran = survival_data("veteran")
    veteran.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'model = "Cox"\ntime = "time"\nevent = "status"\ncovariates = "."\nties = "breslow"\n'
        'solver = "stochastic-mcmc"\npenalty = { kind = "Lasso", strength = 0.05 }\n'
    )
    paths = [str(tmp_path / name) for name in ("model.toml", "rows.csv", "fit.json")]
    assert main(["fit", *paths[:2], "--out", paths[2]]) == 0
    fit = sj.load(paths[2])
    assert fit.solver == "stochastic-mcmc" and (fit.coef_ == sj.read_model(paths[0]).fit(veteran).coef_).all()
    assert fit.score(veteran, memory="1GB") == pytest.approx(fit.loglik_ / len(veteran))


@pytest.mark.parametrize(
    ("model", "means", "message"),
    [
        (sj.Cox(**ROLES), {}, "Breslow"),
        (sj.Aalen(**ROLES), {}, "solver"),
        (sj.Cox(**FULL), {"memory": "1GB"}, 'do not work with solver = "stochastic"'),
    ],
)
def test_what_it_cannot_do_is_refused_before_any_work(model, means, message):
    with pytest.raises(sj.ModelError, match=message):
        model.set_params(solver="stochastic").fit(pd.DataFrame(), **means)
