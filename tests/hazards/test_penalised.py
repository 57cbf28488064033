"""Penalised optima beside those of a general convex solver, and their optimality conditions."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from hazards.plain import ROLES, TERMS, aalen_sums, column, cox_loss, cox_terms, exponential, spells, split
from numpy.testing import assert_allclose

import sojourn as sj

CUTS = [2.0, 4.0]
LOSSES = {
    "cox": (sj.Cox, {}),
    "aalen": (sj.Aalen, {}),
    "poisson": (sj.PoissonSieve, {}),
    "additive": (sj.PoissonSieve, {"additive": True}),
}
WEIGHTS = np.array([1.0, 0.0, 2.0])


def steps(b):
    return sum(cp.abs(cp.diff(own, axis=1)).sum(axis=1) for own in b)


def sizes(b):
    return cp.abs(cp.hstack(b)).sum(axis=1)


def lengths(b):
    return 6**0.5 * cp.norm(cp.hstack(b), axis=1)


def nuclear(b):
    return cp.normNuc(cp.vstack([cp.vec(own, order="C") for own in b]))


PENALTIES = {
    "lasso": (sj.Lasso(0.03, weights=WEIGHTS.tolist()), lambda b: WEIGHTS @ sizes(b)),
    "net": (sj.ElasticNet(0.05, l1_ratio=0.3), lambda b: 0.3 * sizes(b).sum() + 0.35 * cp.sum_squares(cp.hstack(b))),
    "group": (sj.GroupLasso(0.06), lambda b: lengths(b).sum()),
    "nuclear": (sj.Nuclear(0.15), nuclear),
    "tv": (sj.TotalVariation(0.02, weights={"b": 0, "c": 2}), lambda b: WEIGHTS @ steps(b)),
    "anchored": (
        sj.TotalVariation(0.03, anchored=True),
        lambda b: steps(b).sum() + sum(cp.norm1(own[:, 0]) for own in b),
    ),
    "tv + l1 + group": (
        sj.TotalVariation(0.02, lasso=0.5, group=1),
        lambda b: (steps(b) + 0.5 * sizes(b) + lengths(b)).sum(),
    ),
    "tv + nuclear": (sj.TotalVariation(0.02, nuclear=4), lambda b: steps(b).sum() + 4 * nuclear(b)),
}


def convex_loss(kind, pieces, X, event, coef, baseline_strength=0.0):
    """One outcome's loss on split rows, for coefficients (terms, bins)."""
    predictor = cp.sum(cp.multiply(X, (coef @ np.eye(3)[:, pieces.bin]).T), axis=1)
    seen, time = np.array(pieces[event] * pieces.w), np.array((pieces.stop - pieces.start) * pieces.w)
    if kind == "cox":
        sums = [w * cp.log_sum_exp(predictor[f > 0] + np.log(f[f > 0])) for w, f in cox_terms(pieces, True, event)]
        return sum(sums) - seen @ predictor
    if kind == "aalen":
        sums = [aalen_sums(pieces[pieces.bin == d], X[pieces.bin == d], event) for d in range(3)]
        return sum(cp.quad_form(coef[:, d], H) / 2 - h @ coef[:, d] for d, (H, h, _) in enumerate(sums))
    baseline = cp.Variable(3)
    predictor += baseline[pieces.bin.to_numpy()]
    fitted = time @ (cp.exp(predictor) if kind == "poisson" else predictor**2 / 2)
    return fitted - seen @ predictor + baseline_strength * cp.norm1(cp.diff(baseline))


def convex_optimum(kind, rows, penalty_of, strength, baseline_strength=0.0, steady=()):
    pieces, n = split(rows.assign(s=0), CUTS), rows.groupby("id").w.mean().sum()
    scale = rows[TERMS].std(ddof=0).to_numpy()
    X = (pieces[TERMS] - rows[TERMS].mean()).to_numpy() / scale
    b = [cp.Variable((3, 3)) for _ in "ef"]
    losses = [
        convex_loss(kind, pieces, X, event, own, n * baseline_strength) for event, own in zip("ef", b, strict=True)
    ]
    ties = [cp.diff(own[j]) == 0 for own in b for j in steady]
    cp.Problem(cp.Minimize(sum(losses) / n + strength * penalty_of(b)), ties).solve(
        cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10
    )
    return np.stack([own.value for own in b], axis=-1) / scale[:, None, None]


def fitted(kind, rows, penalty, terms=None, **more):
    model, settings = LOSSES[kind]
    settings = ROLES | settings | more | {"event": ["e", "f"], "outcomes": "recurrent", "weights": "w"}
    return model(**settings, varying=sj.OverTime(CUTS, terms=terms), penalty=penalty).fit(rows)


pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("kind", LOSSES)
def test_optima_equal_a_convex_solvers(kind, name):
    rows, (penalty, penalty_of) = spells(11, subjects=25), PENALTIES[name]
    expected = convex_optimum(kind, rows, penalty_of, penalty.strength)
    assert np.abs(expected).max() > 0.01
    assert_allclose(fitted(kind, rows, penalty).coef_, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["poisson", "additive"])
def test_the_sieve_takes_a_penalty_on_its_baseline_too(kind):
    rows, (penalty, penalty_of) = spells(12, subjects=25), PENALTIES["anchored"]
    fit = fitted(kind, rows, penalty, baseline_penalty=sj.TotalVariation(0.04))
    assert_allclose(fit.coef_, convex_optimum(kind, rows, penalty_of, penalty.strength, 0.04), atol=1e-4)
    assert 2 < len(set(column(fit, "rate", "baseline").round(10))) < 6


@pytest.mark.parametrize("name", ["lasso", "anchored", "tv + nuclear"])
def test_steady_terms_under_a_penalty(name):
    rows, (penalty, penalty_of) = spells(13, subjects=25), PENALTIES[name]
    expected = convex_optimum("poisson", rows, penalty_of, penalty.strength, steady=[0])
    assert_allclose(fitted("poisson", rows, penalty, terms=["b", "c"]).coef_, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["lasso", "tv + l1 + group", "nuclear"])
def test_fista_reaches_the_same_optimum(name):
    rows, penalty = spells(14), PENALTIES[name][0]
    assert_allclose(fitted("cox", rows, penalty, solver="fista").coef_, fitted("cox", rows, penalty).coef_, atol=1e-6)


@pytest.mark.parametrize("name", PENALTIES)
def test_a_path_begins_where_the_penalty_just_holds_everything(name):
    rows, (penalty, penalty_of) = spells(15), PENALTIES[name]
    path = fitted("cox", rows, penalty).path(rows)
    first, second = (penalty_of([cp.Constant(own) for own in coef.transpose(2, 0, 1)]).value for coef in path.coefs[:2])
    assert path.converged.all()
    assert first < 1e-8 and second > 1e-5


def wide_rows(seed, columns):
    rows, rng = spells(seed, subjects=50), np.random.default_rng(seed)
    X = rng.normal(size=(len(rows), columns)) + rng.normal(size=(len(rows), 1))
    X = X * (rng.random(X.shape) < 0.4) * rng.uniform(0.1, 10, columns)
    X[:, 0], X[:, 2] = rows.a, X[:, 1]
    return rows, X


@pytest.mark.parametrize(("model", "l1_ratio"), [(sj.Cox, 1.0), (sj.Cox, 0.4), (sj.Aalen, 1.0)])
@pytest.mark.parametrize("form", ["dense", "sparse", "raw", "first-order"])
def test_each_solution_on_a_wide_path_is_optimal_over_all_columns(model, l1_ratio, form, monkeypatch):
    rows, X = wide_rows(16, 600)
    if form == "first-order":
        monkeypatch.setattr("sojourn.hazards.resident.likelihood.MOST_NEWTON_TERMS", 0)
    penalty = sj.ElasticNet(l1_ratio=l1_ratio, standardize=form != "raw")
    settings = ROLES | {"covariates": None, "strata": "s", "weights": "w", "penalty": penalty}
    scale, n = np.ones(600) if form == "raw" else X.std(axis=0), rows.groupby("id").w.mean().sum()
    strengths = np.geomspace(0.5, 0.08, 12) * (4 if form == "raw" else 1)
    path = model(**settings).path(scipy.sparse.csr_array(X) if form == "sparse" else X, rows, strengths[::-1])
    H, h, _ = aalen_sums(rows, X) if model is sj.Aalen else (None,) * 3
    assert np.count_nonzero(path.coefs[0]) > 20
    for strength, coef in zip(path.strengths[::3], path.coefs[::3], strict=True):
        gradient = (
            (H @ coef - h if model is sj.Aalen else cox_loss(rows.assign(o=0.0), X, coef, curved=False)[1]) / n / scale
        )
        gradient += strength * (1 - l1_ratio) * coef * scale
        assert_allclose(gradient[coef != 0], -strength * l1_ratio * np.sign(coef[coef != 0]), atol=2e-7)
        assert np.abs(gradient).max() <= strength * l1_ratio + 2e-7


def test_single_precision_storage_keeps_the_optimality_conditions():
    X, y = exponential(1, 400, lambda X: np.exp(X[:, 0] - X[:, 1]), columns=3_000)
    X = 1e4 + 50 * X
    coef = sj.Cox(penalty=sj.Lasso(0.05)).fit(X, y).coef_
    risk, at_risk = np.exp((X - 1e4) @ coef), y.time >= y.time[y.event, None]
    gradient = ((at_risk * risk).T @ (1 / (at_risk @ risk)) - y.event) @ X / 400 / X.std(axis=0)
    assert np.abs(gradient).max() < 0.05 + 1e-7
    assert_allclose(gradient[coef != 0], -0.05 * np.sign(coef[coef != 0]), atol=1e-7)


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
def test_cross_validation_finds_the_effects(model):
    X, y = exponential(2, 500, lambda X: 1.5 + np.tanh(2 * X[:, 0]) - 0.45 * np.tanh(2 * X[:, 1]), columns=40)
    best, strict, adaptive = (
        model(penalty=sj.Lasso(**more)).fit(X, y) for more in ({}, {"rule": "1se"}, {"adaptive": True})
    )
    assert best.coef_[0] > 0 > best.coef_[1]
    assert best.strength_ == best.cv_.best < strict.strength_ == best.cv_.one_se
    assert 2 <= np.count_nonzero(adaptive.coef_) <= np.count_nonzero(best.coef_) < 25
    assert_allclose(best.coef_, model(penalty=sj.Lasso(best.strength_)).fit(X, y).coef_, atol=1e-6)


def test_cross_validation_scores_whole_subjects_as_defined():
    rows = spells(17, subjects=12).assign(s=0, w=1.0, o=0.0)
    fit = sj.Cox(**ROLES, penalty=sj.Lasso(folds=12, standardize=False)).fit(rows)
    strength, total = fit.cv_.strengths[15], 0.0
    for subject in range(12):
        training = rows[rows.id != subject]
        coef = sj.Cox(**ROLES, penalty=sj.Lasso(strength, standardize=False)).fit(training).coef_
        total += (
            cox_loss(rows, rows[TERMS].to_numpy(), coef)[0] - cox_loss(training, training[TERMS].to_numpy(), coef)[0]
        )
    assert fit.cv_.loss[15] == pytest.approx(total / 12, abs=1e-4)


def test_data_driven_weights_need_no_tuning():
    model = sj.Aalen(penalty=sj.Lasso(1.0, weights="data"))
    assert not model.fit(*exponential(3, 500, lambda X: np.ones(len(X)), columns=300)).coef_.any()
    X, y = exponential(3, 1_500, lambda X: 1.2 + np.tanh(2 * X[:, 7]), columns=300)
    assert np.flatnonzero(model.fit(X, y).coef_).tolist() == [7]


def test_data_driven_weights_follow_their_formula():
    rows = spells(18, subjects=400).assign(s=0, w=1.0)
    X = ((rows[TERMS] - rows[TERMS].mean()) / rows[TERMS].std(ddof=0)).to_numpy()
    level, variances = np.log(20 * 3), np.diag(aalen_sums(rows, X)[2]) / 400
    weights = np.sqrt(2 * level * variances / 400) + level * np.abs(X).max(axis=0) / 1_200
    derived, given = (sj.Aalen(**ROLES, penalty=sj.Lasso(0.2, weights=w)).fit(rows).coef_ for w in ("data", weights))
    assert_allclose(derived, given, atol=1e-9)


def test_refit_ties_what_the_penalty_fused_and_says_so():
    rows = spells(19, subjects=150)
    settings = ROLES | {"robust": False}
    fit = sj.Cox(**settings, varying=sj.OverTime(CUTS), penalty=sj.TotalVariation(10.0, lasso=0.015)).fit(rows)
    refit = fit.refit(rows)
    assert fit.change_points().empty and (fit.coef_[:, 0] != 0).tolist() == [True, False, False]
    plain = sj.Cox(**settings | {"covariates": "a"}).fit(rows)
    assert_allclose(refit.coef_, [[plain.coef_[0]] * 3, [0] * 3, [0] * 3])
    assert_allclose(column(refit, "se")[:3], column(plain, "se")[0], rtol=1e-6)
    assert "ignore that selection" in str(refit).replace("\n", " ") and fit.penalty is not None


def test_more_copies_of_a_column_than_the_working_set_holds():
    X, y = exponential(5, 80, lambda X: np.exp(X[:, 0]))
    model = sj.Cox(penalty=sj.Lasso(0.05))
    copied = model.fit(np.repeat(X, 700, axis=1), y).coef_
    assert_allclose(copied.reshape(2, -1).sum(axis=1), model.fit(X, y).coef_, atol=1e-6)
