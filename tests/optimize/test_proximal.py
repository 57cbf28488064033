import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.optimize.penalties import Layout
from sojourn.optimize.proximal import DenseLoss, PathSolver
from sojourn.optimize.tuning import CrossValidation


def poisson(seed, rows, columns, correlation):
    rng = np.random.default_rng(seed)
    X = correlation**0.5 * rng.normal(size=(rows, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(rows, columns))
    counts = rng.poisson(np.exp(X[:, 1] / 2 - X[:, 2] / 3))

    def evaluate(coef):
        mean = np.exp(np.minimum(X @ coef, 500))
        return float((mean - counts * (X @ coef)).mean()), X.T @ (mean - counts) / rows

    return evaluate, DenseLoss(evaluate, lambda coef: X.T * np.exp(X @ coef) @ X / rows, columns)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([8, 60, 400]), st.sampled_from([0.0, 0.99]))
def test_a_lasso_path_is_optimal_even_if_singular_or_ill_conditioned(seed, columns, correlation):
    evaluate, loss = poisson(seed, 50, columns, correlation)
    weights = np.r_[0.0, np.ones(columns - 1)]
    solver = PathSolver(loss, sj.Lasso().norm(Layout(weights, np.arange(columns))))
    strongest = solver.strongest()
    assert strongest == pytest.approx(np.abs(evaluate(solver.coef.ravel())[1]).max())
    for strength in strongest * np.geomspace(1, 0.01, 8):
        coef, _, converged = solver.solve(strength, 1e-8)
        gradient, signs = evaluate(coef.ravel())[1], np.sign(coef.ravel())
        assert converged and (np.abs(gradient) <= strength * weights + 1e-8).all()
        assert_allclose(gradient[signs != 0], -(strength * weights * signs)[signs != 0], atol=1e-8)


@pytest.mark.parametrize("method", ["auto", "fista"])
def test_arbitrary_groups_with_unpenalised_parameters(method):
    evaluate, loss = poisson(0, 200, 9, 0.5)
    groups, weights = np.array([0, 1, 1, 2, 3, 2, 3, 1, 3]), np.r_[0.0, np.ones(8)]
    coef, _, converged = PathSolver(loss, sj.GroupLasso().norm(Layout(weights, groups)), method).solve(0.12, 1e-9)
    coef, gradient = coef.ravel(), evaluate(coef.ravel())[1]
    assert converged and abs(gradient[0]) < 1e-8 and not coef[groups == 2].any()
    assert_allclose(
        gradient[groups == 1], -0.12 * 3**0.5 * coef[groups == 1] / np.linalg.norm(coef[groups == 1]), atol=1e-8
    )
    assert np.linalg.norm(gradient[groups == 2]) < 0.12 * 2**0.5


def test_the_best_and_the_one_standard_error_strengths():
    losses = np.array([[5, 3.2, 2.5, 3, np.nan], [5, 3.6, 3.5, 4, 0]]) * 10
    validation = CrossValidation.of(np.array([5.0, 4, 3, 2, 1]), losses, np.array([10.0, 10]))
    assert (validation.best, validation.one_se, len(validation.strengths)) == (3, 4, 4)
