import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jump.cohorts import DEATHS, KINDS, one_column, random_cohort, table
from jump.oracle import Oracle
from scipy.stats import poisson

import sojourn as sj
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new


def loglik(model, visits):
    return model.score(visits) * visits.id.nunique()


def likelihood_of(model, visits):
    prepared = prepare_new(model._checked(), visits)
    return Likelihood(prepared.rates, prepared.population)


def assert_gradient_matches_differences(likelihood, parameters, rng, step=1e-4):
    gradient = likelihood.evaluate(parameters, curved=False).gradient
    for direction in rng.normal(size=(3, len(parameters))):
        values = [likelihood.loglik(parameters + side * step * direction) for side in (-2, -1, 1, 2)]
        assert gradient @ direction == pytest.approx(-np.dot(values, [1, -8, 8, -1]) / (12 * step), rel=1e-6, abs=2e-5)


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_observation_matches_the_dense_exponential(kind, death):
    model, truth, visits = random_cohort(KINDS.index(kind), kinds=["visits", kind], death=death)
    assert loglik(truth, visits) == pytest.approx(Oracle(model, truth.to_dict()).loglik(visits), abs=1e-8)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_random_mixtures_match_the_dense_exponential(seed):
    model, truth, visits = random_cohort(seed, n_subjects=6)
    assert loglik(truth, visits) == pytest.approx(Oracle(model, truth.to_dict()).loglik(visits), abs=1e-8)


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_gradient_matches_finite_differences(seed):
    model, _, visits = random_cohort(seed, n_subjects=20)
    likelihood, rng = likelihood_of(model, visits), np.random.default_rng(seed)
    assert_gradient_matches_differences(likelihood, rng.normal(-0.2, 0.3, likelihood.rates.size), rng)


@pytest.mark.parametrize("fast", [20.0, 200.0, 1e4, 1e6])
@pytest.mark.parametrize("death", ["exact", "visits"])
def test_rates_that_differ_widely(fast, death):
    model, slow, visits = random_cohort(3, kinds=["visits", "misclassified"], death=death, covariates=None)
    misread = {"c1: a -> b": 0.1, "c1: b -> a": 0.05}
    truth = model.assume({"c0": fast, "c1": 0.7, "status": 0.2}, misclassification=misread)
    assert loglik(truth, visits) == pytest.approx(Oracle(model, truth.to_dict()).loglik(visits), abs=1e-6)
    assert loglik(truth, visits) != pytest.approx(loglik(slow, visits))

    visits = truth.assume({"c0": 1.0, "c1": 0.7, "status": 0.2}, misclassification=misread).simulate(20, [1, 2, 3])
    likelihood, rng = likelihood_of(model, visits), np.random.default_rng(0)
    parameters = truth._fit.state.vector + rng.normal(0, 0.2, likelihood.rates.size)
    assert_gradient_matches_differences(likelihood, parameters, rng, step=2e-3)


@pytest.mark.parametrize("rate", [1e-6, 1e-2, 1.0, 90.0])
def test_a_far_state_is_right_in_relative_terms(rate):
    stages = list(range(31))
    model = one_column(stages, transitions=[(stage, stage + 1) for stage in stages[:-1]]).assume({"state": rate})
    visits = pd.DataFrame({"id": 1, "time": [0.0, 1.0], "state": [0, 25]})
    assert model.score(visits) == pytest.approx(poisson.logpmf(25, rate), abs=1e-9)


def test_a_record_of_ten_thousand_visits():
    model = one_column(misclassified=[("a", "b"), ("b", "a")])
    truth = model.assume({"state": 0.2}, misclassification={"state: a -> b": 0.1, "state: b -> a": 0.05})
    visits = truth.simulate(1, np.arange(10_000.0))
    assert truth.score(visits) == pytest.approx(Oracle(model, truth.to_dict()).loglik(visits), rel=1e-10)
    fitted = model.fit(visits).to_dict()
    for row in fitted["baseline"]:
        assert abs(row["log_rate"] - np.log(0.2)) < 3 * row["log_rate_se"] < 0.3


def test_a_long_stay_under_a_high_rate_does_not_underflow():
    model = one_column(continuous=True).assume({"state": 5e3})
    assert model.score(table("aab")) == pytest.approx(np.log(5e3) - 1e4)


def test_a_code_that_may_mean_dead():
    model = one_column("abd", terminal=["d"], exact=["d"], censored={"x": ["b", "d"]}).assume({"state": 0.3})
    chances = Oracle(model, model.to_dict()).transition(0, 1, {})
    assert model.score(table("ax")) == pytest.approx(np.log(chances[0, 1] + chances[0, 2]))
    assert model.score(table("ad")) == pytest.approx(np.log(0.3 * chances[0, :2].sum()))


def test_values_on_the_row_of_a_death_count_only_if_measured_then():
    components = [
        sj.Component("lab", ["a", "b"]),
        sj.Component("state", ["a", "d"], ["lab"], terminal=["d"], exact=["d"]),
    ]
    visits, stated = table("aad").assign(lab=["a", "b", "b"]), ({"lab": 0.5, "state": 0.2}, {"state": {"lab[b]": 1.0}})
    ignoring, using = (sj.JumpProcess(components, measured_at_death=flag).assume(*stated) for flag in (False, True))
    oracle = Oracle(using, using.to_dict())
    assert using.score(visits) == pytest.approx(oracle.loglik(visits))
    assert ignoring.score(visits) == pytest.approx(oracle.loglik(visits.assign(lab=["a", "b", None])))


def test_continuous_components_that_jump_together_see_the_earlier_states():
    components = [sj.Component(name, ["a", "b"], [other], continuous=True) for name, other in ("uv", "vu")]
    model = sj.JumpProcess(components).assume({"u": 0.5, "v": 0.25}, {"u": {"v[b]": 2.0}, "v": {"u[b]": 3.0}})
    visits = pd.DataFrame({"id": 1, "time": [0.0, 2.0], "u": ["a", "b"], "v": ["a", "b"]})
    assert model.score(visits) == pytest.approx(np.log(0.5 * 0.25) - 2 * 0.75)


def test_unlinked_components_do_not_share_a_joint_space():
    model = sj.JumpProcess([sj.Component(f"c{i}", ["a", "b"]) for i in range(40)])
    truth = model.assume({each.name: 0.4 for each in model.components})
    visits = truth.simulate(30, [1.0, 2.0])
    alone = one_column().assume({"state": 0.4})
    assert truth.score(visits) == pytest.approx(
        sum(alone.score(visits.assign(state=visits[f"c{i}"])) for i in range(40))
    )


def test_observed_information_matches_second_differences_of_the_dense_likelihood():
    model, _, visits = random_cohort(1, n_subjects=60, kinds=["visits"], death="exact", covariates=None, baseline=None)
    result = model.fit(visits).to_dict()
    rows = [(row, "rate") for row in result["baseline"]] + [(row, "estimate") for row in result["coefficients"]]
    optimum, step = [row[key] for row, key in rows], 1e-3

    def at(change):
        for (row, key), value, amount in zip(rows, optimum, change, strict=True):
            row[key] = value * np.exp(amount) if key == "rate" else value + amount
        return Oracle(model, result).loglik(visits)

    steps = step * np.eye(len(rows))
    middle, ahead, behind = at(0 * steps[0]), np.array([*map(at, steps)]), np.array([*map(at, -steps)])
    assert np.abs(ahead - behind).max() / (2 * step) < 1e-4
    bends = ahead + behind - 2 * middle
    hessian = np.diag(bends)
    for i, j in zip(*np.triu_indices(len(rows), 1), strict=True):
        hessian[i, j] = hessian[j, i] = (
            at(steps[i] + steps[j]) + at(-steps[i] - steps[j]) - 2 * middle - bends[i] - bends[j]
        ) / 2
    errors = [row["log_rate_se" if key == "rate" else "se"] for row, key in rows]
    assert errors == pytest.approx(np.sqrt(np.diag(np.linalg.inv(-hessian / step**2))), rel=1e-3)


@pytest.mark.parametrize("frailty", [1.0, 4.0])
def test_a_large_cohorts_errors_from_a_sample_are_near_the_observed_informations(frailty, monkeypatch):
    """With a frailty the model is wrong, and the scores' products alone would be far off."""
    people = pd.DataFrame({"x": np.arange(60_000) % 2, "frail": np.arange(60_000) // 2 % 2})
    truth = one_column(covariates="x + frail", continuous=True).assume(
        {"state": 0.5}, {"state": {"frail": np.log(frailty)}}, data=people
    )
    model = one_column(covariates="x", continuous=True)
    likelihood = likelihood_of(model, visits := truth.simulate(people, [2]))
    parameters, basis = model.fit(visits)._fit.state.vector, np.eye(4)
    likelihood.sample = None
    exact = likelihood.hessian(parameters, basis)
    monkeypatch.setattr(Likelihood, "_sample_share", 0.2)
    del likelihood.sample
    errors = [np.sqrt(np.diag(np.linalg.inv(each))) for each in (likelihood.hessian(parameters, basis), exact)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
