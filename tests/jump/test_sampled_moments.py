"""The sampler's sums against the exact likelihood, away from the optimum."""

import numpy as np
import pytest
from jump.cohorts import random_cohort
from jump.test_sampled import KINDS

import sojourn as sj
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new
from sojourn.jump.problem import Problem
from sojourn.jump.sampled.assembly import Assembly
from sojourn.jump.sampled.sampler import own_parameters
from sojourn.jump.sampled.stepping import groups_of


def random_problem(seed=1, n_subjects=100, **settings):
    model, _, visits = random_cohort(
        seed, n_subjects, **{"covariates": "dose", "baseline": sj.Piecewise([1.0])} | settings
    )
    problem = Problem.of(prepare_new(model._checked(), visits))
    return problem, np.random.default_rng(seed).normal(-0.3, 0.5, problem.rates.size)


def local_moments(problem, parameters, n_scored, heed_children=True):
    ensemble = Assembly(problem.rates, problem.population, parameters, np.random.default_rng(0))
    if not heed_children:
        ensemble._ensembles.total(lambda own: own._sampler.wiring.children.start.fill(0))
    moments, (group,) = ensemble.moments(parameters, 20, n_scored), groups_of(problem)
    return ensemble, group.local(parameters, moments, np.zeros_like(problem.metric), n_scored)


def gradient_errors(problem, parameters, local):
    """Where a few units inform a parameter, their two chains may agree by luck, but cannot beat independent draws."""
    exact = Likelihood(problem.rates, problem.population).evaluate(parameters, False)
    variance = np.maximum(np.diag(local.noise), np.diag(local.missing) / (2 * local.length))
    return np.abs(local.gradient + exact.gradient) / np.sqrt(variance + 1e-12)


@pytest.mark.parametrize(("kind", "death"), [*KINDS, ("continuous", "visits"), ("onset", "visits")])
def test_the_gradient_information_and_likelihood_are_the_exact_ones(kind, death):
    problem, parameters = random_problem(kinds=["visits", "visits", kind], death=death)
    ensemble, local = local_moments(problem, parameters, 100)
    assert gradient_errors(problem, parameters, local).max() < 4.5

    exact, rates = Likelihood(problem.rates, problem.population), problem.rates
    information, scale = exact.hessian(parameters, np.eye(rates.size)), np.sqrt(np.diag(local.complete) + 1)
    for own in own_parameters(rates):
        block = np.ix_(*[own[own < rates.first_emission]] * 2)
        assert np.abs((local.observed - information) / np.outer(scale, scale))[block].max() < 0.05

    value, variance = ensemble.loglik(parameters, 20)
    assert abs(value - exact.loglik(parameters)) < 4 * np.sqrt(variance) + 0.01


def test_that_fails_without_the_childrens_factors():
    problem, parameters = random_problem(kinds=["visits"] * 3, death=None)
    assert gradient_errors(problem, parameters, local_moments(problem, parameters, 100, False)[1]).max() > 10


@pytest.mark.parametrize("seed", range(8))
def test_one_component_has_no_monte_carlo_error(seed):
    kind = ("visits", "censored", "onset", "continuous")[seed % 4]
    problem, parameters = random_problem(seed, 30, kinds=[kind], death=None, covariates="x * dose")
    parameters += 2.0 * (seed > 3) * (np.arange(len(parameters)) < problem.rates.first_weight)
    local, exact = local_moments(problem, parameters, 1)[1], Likelihood(problem.rates, problem.population)
    block = (slice(problem.rates.first_emission),) * 2
    assert local.gradient == pytest.approx(-exact.evaluate(parameters, False).gradient, rel=1e-5, abs=1e-5)
    assert local.observed[block] == pytest.approx(
        exact.hessian(parameters, np.eye(len(parameters)))[block], rel=1e-3, abs=1e-2
    )


def test_the_likelihood_with_competing_deaths_found_out_at_visits():
    stages = {"transitions": [("a", "b"), ("b", "a"), ("b", "dead")], "censored": {"worse": ["b", "dead"]}}
    model = sj.JumpProcess(
        [
            sj.Component("u", ["a", "b"], ["stage"], continuous=True),
            sj.Component("v", ["a", "b"], ["u"]),
            sj.Component("stage", ["a", "b", "dead"], ["v"], terminal=["dead"], exact=[], **stages),
            sj.Component("lost", ["no", "yes"], ["u"], terminal=["yes"], exact=[]),
        ]
    )
    effects = {"u": {"stage[b]": 1.0}, "v": {"u[b]": -1.0}, "stage": {"v[b]": 0.7}, "lost": {"u[b]": 1.0}}
    truth, rng = model.assume({"u": 0.8, "v": 0.5, "stage": 0.6, "lost": 0.1}, effects), np.random.default_rng(0)
    visits = truth.simulate(150, [1, 2, 3]).astype({"stage": object})
    visits.loc[(visits.stage == "dead") & (rng.random(len(visits)) < 0.4), "stage"] = "worse"
    visits.loc[visits.stage.isin(["a", "b"]) & (visits.time > 0) & (rng.random(len(visits)) < 0.4), "stage"] = None
    rates, cohort = prepare_new(model._checked(), visits)[:2]
    parameters = truth._fit.state.vector
    value, variance = Assembly(rates, cohort, parameters, rng).loglik(parameters, 100)
    assert abs(value - Likelihood(rates, cohort).loglik(parameters)) < 4 * np.sqrt(variance) < 2


def test_a_child_with_thousands_of_jumps_does_not_overflow_its_parent():
    model = sj.JumpProcess([sj.Component("u", ["a", "b"]), sj.Component("v", ["a", "b"], ["u"], continuous=True)])
    truth = model.assume({"u": 0.3, "v": 300.0}, {"v": {"u[b]": 2.0}})
    rates, cohort = prepare_new(model._checked(), truth.simulate(6, [2.0]))[:2]
    parameters = truth._fit.state.vector
    moments = Assembly(rates, cohort, parameters, np.random.default_rng(0)).moments(parameters, 5, 2)
    assert np.isfinite(moments.gradient).all()
    assert np.isfinite(moments.missing).all()
