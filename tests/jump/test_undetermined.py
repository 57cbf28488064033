"""What the data cannot determine is named, and the rest keeps its errors."""

import numpy as np
import pandas as pd
import pytest
from jump.cohorts import one_column, random_cohort, table, title, values
from scipy.optimize import minimize
from sklearn.base import clone

import sojourn as sj
from sojourn.jump.exact import fitting
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new
from sojourn.jump.sampled import brake
from sojourn.optimize import newton

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
RECORDS = ["aaabb", "abbba", "bbbaa", "aaaaa", "bbbbb", "aabbb", "baaaa", "aaaab"]


def notes(model):
    result = model.to_dict()
    assert result["converged"]
    rows = result["baseline"] + result["coefficients"]
    for row in rows:
        assert (
            ("note" in row)
            == (row.get("estimate", row.get("rate")) is None)
            == (row.get("se", row.get("log_rate_se")) is None)
        )
    return {(title(row), row.get("term", row.get("start"))): row["note"] for row in rows if "note" in row}


def test_a_transition_that_is_never_seen():
    visits = table("aaabb", "aabbb", "aaaaa", "bbbbb", "abbbb")
    with pytest.warns(sj.FitWarning, match="state: b -> a baseline"):
        model = one_column().fit(visits)
    assert notes(model) == {("state: b -> a", 0): "the rate runs to 0"}
    smaller = one_column(transitions=[("a", "b")]).fit(visits)
    assert model.loglik_ == pytest.approx(smaller.loglik_, abs=1e-5)
    for key in ("rate", "log_rate_se"):
        assert values(model, "baseline", key)[0] == pytest.approx(values(smaller, "baseline", key)[0], rel=1e-3)
    assert "the rate runs to 0" in str(model)
    assert "the rate runs to 0" in model.summary().note.tolist()


def test_a_rate_that_runs_to_infinity():
    model = one_column("abc", transitions=[("a", "b"), ("b", "c")]).fit(table("aac", "aaac", "aaaa", "acc", "aaacc"))
    assert notes(model) == {("state: b -> c", 0): "the rate runs to infinity"}


def test_a_piece_with_no_time():
    model = one_column(baseline=sj.Piecewise([10])).fit(table(*RECORDS))
    assert notes(model) == {
        (f"state: {pair}", 10): "the data has no information on it" for pair in ("a -> b", "b -> a")
    }
    assert values(model, "baseline", "log_rate_se")[::2] == pytest.approx(
        values(one_column().fit(table(*RECORDS)), "baseline", "log_rate_se"), rel=1e-4
    )


def test_a_state_that_nobody_reaches():
    model = one_column("abc", transitions=[("a", "b"), ("b", "a"), ("c", "a")]).fit(table(*RECORDS))
    assert notes(model) == {("state: c -> a", 0): "the data has no information on it"}


def test_a_separating_covariate():
    visits = table("aabb", "abbb", "aaab", "aaaa", "aaaa", "aaaa", x=[0, 0, 0, 0, 1, 1])
    model = one_column(transitions=[("a", "b")], covariates="x").fit(visits)
    assert notes(model) == {("state: a -> b", "x"): "separation: the hazard ratio runs to 0"}
    untreated = one_column(transitions=[("a", "b")]).fit(visits[visits.x == 0])
    for key in ("rate", "log_rate_se"):
        assert values(model, "baseline", key) == pytest.approx(values(untreated, "baseline", key), rel=1e-3)


def test_collinear_and_constant_covariates():
    model, _, visits = random_cohort(0, 300, False, kinds=["visits"], death=None, baseline=None)
    wider = (
        clone(model).set_params(covariates="x + dose + twice + one").fit(visits.assign(twice=2e6 * visits.dose, one=7))
    )
    assert {(term, note) for (_, term), note in notes(wider).items()} == {
        ("dose", "collinear with other terms"),
        ("twice", "collinear with other terms"),
        ("one", "the covariate is constant"),
    }
    assert values(wider, key="se")[::4] == pytest.approx(values(model.fit(visits), key="se")[::2], rel=1e-4)
    assert values(wider, "baseline", "rate") == pytest.approx(values(model, "baseline", "rate"), rel=1e-5)


def test_a_ridge_that_no_single_parameter_shows():
    """One interval's length and one starting state give one number, and there are two rates."""
    assert len(notes(one_column().fit(table(*["aa"] * 30, *["ab"] * 10)))) == 2


def test_one_huge_value_does_not_hide_an_effect():
    model, _, visits = random_cohort(0, 400, False, kinds=["visits"], death=None, baseline=None, covariates="dose")
    transition = model.components[0].transitions[0]
    model = one_column(model.components[0].states, transitions=[transition], covariates="dose")
    visits = model.assume({"state": 0.5}, {"state": {"dose": -0.8}}, data=visits).simulate(
        visits.assign(state=transition[0])
    )
    outlier = table(transition[0] * 2, dose=[1e9]).assign(id=-1)
    expected = values(model.fit(visits)), values(model, key="se")
    model.fit(pd.concat([visits.astype({"state": str}), outlier]))
    assert values(model) == pytest.approx(expected[0], rel=1e-4)
    assert values(model, key="se") == pytest.approx(expected[1], rel=1e-3)


def test_a_fit_that_stops_short_shows_no_estimates(monkeypatch):
    monkeypatch.setattr(newton, "_STEPS_BETWEEN_HESSIANS", 0)
    monkeypatch.setattr(newton.Search, "_try_step", lambda _: False)
    with pytest.warns(sj.FitWarning, match="did not converge"):
        model = one_column().fit(table(*RECORDS))
    assert model.to_dict()["converged"] is False
    assert np.isnan(values(model, "baseline", "rate")).all()
    with pytest.raises(sj.ModelError, match="did not converge"):
        model.simulate(3, [1])


@pytest.mark.parametrize("seed", range(12))
def test_thin_random_problems_end_where_another_optimiser_cannot_improve(seed):
    model, _, visits = random_cohort(seed, 60, kinds=[["visits"], ["continuous"], ["onset"]][seed % 3], covariates="x")
    notes(model.fit(visits))
    prepared = prepare_new(model._checked(), visits)
    likelihood = Likelihood(prepared.rates, prepared.population)
    other = minimize(
        lambda point: likelihood.evaluate(point, False)[:2], model._fit.state.vector, jac=True, method="L-BFGS-B"
    )
    assert -other.fun < model.loglik_ + 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_very_thin_problems_converge_and_name_what_has_no_estimate(seed):
    kind, penalty = ["visits", "misclassified", "onset"][seed % 3], sj.Lasso(0.02) if seed % 2 else None
    model, _, visits = random_cohort(seed, 12, kinds=[kind], death="exact", penalty=penalty)
    result = model.fit(visits).to_dict()
    missing = [row for row in result["baseline"] if row["rate"] is None]
    assert result["converged"] and missing and all(row["note"] != "not converged" for row in missing)


def test_a_steep_baseline_does_not_outrun_its_grid():
    """On the grid that suits the start, the likelihood has a higher maximum than it really has."""
    model, _, visits = random_cohort(35, 18, False, kinds=["misclassified"])
    model.set_params(baseline=sj.Gompertz(), constraints=[sj.Fixed("x", 0.3)])
    end, prepared = model.fit(visits)._fit.state.vector, prepare_new(model._checked(), visits)
    fine = Likelihood(prepared.rates, prepared.population, np.linspace(*prepared.population.span, 400)[1:-1])
    other = minimize(lambda point: fine.evaluate(point, False)[:2], end, jac=True, options={"maxiter": 10})
    assert -other.fun < fine.loglik(end) + 2e-3
    assert model.loglik_ == pytest.approx(fine.loglik(end), abs=0.01)


def test_with_no_work_to_spare_what_is_held_back_is_named_and_the_rest_is_right(monkeypatch):
    visits = table(*["aabb", "abbb", "aaab", "aaaa"] * 5, *["aaaa"] * 10, x=[0] * 20 + [1] * 10)
    model = one_column(transitions=[("a", "b")], covariates="x")
    expected = notes(model.fit(visits)), values(model, "baseline", "log_rate"), values(model, "baseline", "log_rate_se")
    monkeypatch.setattr(fitting, "_SPARE_WORK", -np.inf)
    assert any("held back" in note for note in model.fit(visits).notes_)
    assert notes(model)[("state: a -> b", "x")] == expected[0][("state: a -> b", "x")]
    assert not abs(values(model, "baseline", "log_rate") - expected[1]) > 0.2 * expected[2]


def test_a_sampled_rate_that_runs_to_infinity_is_held_and_named():
    visits = table(*["aac", "aaac", "aaaa", "acc", "aaacc"] * 20)
    model = one_column("abc", transitions=[("a", "b"), ("b", "c")], inference="sampled").fit(visits)
    assert notes(model)[("state: b -> c", 0)] == "the rate runs to infinity"
    assert model._fit.state.vector.max() < np.log(1_000)


def test_a_sampled_rate_that_the_data_determine_overcomes_the_brake(monkeypatch):
    model, _, visits = random_cohort(0, 400, False, kinds=["visits"], death=None, baseline=None, covariates="dose")
    expected = values(model.fit(visits)), values(model, key="se")
    monkeypatch.setattr(brake, "_LIMIT", 0.3)
    monkeypatch.setattr(brake, "_GROWTH", 5.0)
    assert (np.abs(values(model.set_params(inference="sampled").fit(visits)) - expected[0]) < 0.1 * expected[1]).all()


def test_a_covariate_whose_median_is_all_but_its_commonest_value():
    """The last column of a spline is such, if a knot is at the median."""
    model, _, visits = random_cohort(0, 200, False, kinds=["visits"], death=None, baseline=None, covariates="dose")
    rounded = visits.assign(dose=np.maximum(visits.dose - visits.dose.quantile(0.55), 0))
    expected, is_nil = values(model.fit(rounded)), rounded.dose == 0
    rounded.loc[is_nil, "dose"] = 1e-13 * (np.arange(is_nil.sum()) % 5 == 0)
    assert values(model.fit(rounded)) == pytest.approx(expected, abs=1e-5)
