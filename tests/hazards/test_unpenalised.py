"""Unpenalised fits beside the models' definitions."""

import numpy as np
import pytest
import scipy.sparse
from hazards.plain import (
    ROLES,
    TERMS,
    aalen_sums,
    by_bin,
    column,
    cox_loss,
    exponential,
    outcome,
    poisson_glm,
    spells,
    split,
    survival_data,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.hazards.resident import likelihood

EVERYTHING = ROLES | {"strata": "s", "weights": "w"}
quick = settings(max_examples=12)


def assert_is_cox_optimum(fit, rows, X, efron=True):
    value, gradient, hessian = cox_loss(rows, X, column(fit, "estimate"), efron)
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    assert fit.loglik_ == pytest.approx(-value, abs=1e-7)
    assert np.abs(np.linalg.solve(hessian, gradient) / errors).max() < 1e-6
    assert_allclose(column(fit, "se"), errors, rtol=1e-5)


@quick
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from(["efron", "breslow"]))
def test_cox_with_every_option_together(seed, tied, ties):
    rows = spells(seed, tied=tied)
    fit = sj.Cox(**EVERYTHING, offset="o", ties=ties, robust=False).fit(rows)
    assert_is_cox_optimum(fit, rows, rows[TERMS].to_numpy(), ties == "efron")


@quick
@given(st.integers(0, 10_000), st.booleans())
def test_aalen_solves_lin_and_yings_equations(seed, tied):
    rows = spells(seed, tied=tied)
    H, h, V = aalen_sums(rows, rows[TERMS].to_numpy())
    fit = sj.Aalen(**EVERYTHING, robust=False).fit(rows)
    assert_allclose(fit.coef_, np.linalg.solve(H, h), atol=1e-11)
    assert_allclose(column(fit, "se") ** 2, np.diag(np.linalg.inv(H) @ V @ np.linalg.inv(H)))


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
def test_clustered_errors_are_the_infinitesimal_jackknife(model):
    rows = spells(1, subjects=25, tied=False)
    fit, step = model(**EVERYTHING).fit(rows), 1e-4

    def tilted(subject, by):
        return model(**EVERYTHING, robust=False).fit(rows.assign(w=rows.w * (1 + by * (rows.id == subject)))).coef_

    influences = np.array([(tilted(subject, step) - tilted(subject, -step)) / (2 * step) for subject in range(25)])
    assert fit.to_dict()["errors"] == "clustered"
    assert_allclose(column(fit, "se"), np.linalg.norm(influences, axis=0), rtol=1e-5)


@pytest.mark.parametrize("varied", [TERMS, ["b"]])
def test_effects_over_time_equal_a_fit_on_split_rows(varied):
    rows, varying = spells(2, subjects=80), sj.OverTime(cuts=[2, 4.5], terms=varied)
    pieces = split(rows, varying.cuts)
    X = np.column_stack([by_bin(pieces, [term]) if term in varied else pieces[term] for term in TERMS])
    fit = sj.Cox(**EVERYTHING, offset="o", varying=varying, robust=False).fit(rows)
    assert fit.coef_.shape == (3, 3)
    assert_is_cox_optimum(fit, pieces, X)
    H, h, _ = aalen_sums(pieces, X)
    assert_allclose(column(sj.Aalen(**EVERYTHING, varying=varying).fit(rows), "estimate"), np.linalg.solve(H, h))


@pytest.mark.parametrize("clock", ["total", "gap"])
def test_effects_over_events_equal_a_fit_stratified_by_rank(clock):
    rows = spells(3, subjects=80).sort_values(["id", "stop"])
    rows.loc[rows.index[(rows.e == 1) & rows.id.duplicated(keep="last")][0], "a"] = np.nan  # yet its event counts
    ranked = rows.assign(bin=(rows.groupby("id").e.cumsum() - rows.e).clip(upper=1).astype(int))
    if clock == "gap":
        last = (rows.stop * rows.e).groupby(rows.id).cummax().groupby(rows.id).shift(fill_value=0)
        ranked = ranked.assign(start=rows.start - last, stop=rows.stop - last)
    ranked = ranked.assign(s=ranked.s + 2 * ranked.bin).dropna()
    fit = sj.Cox(**EVERYTHING, offset="o", varying=sj.OverEvents(2, clock=clock), robust=False).fit(rows)
    assert_is_cox_optimum(fit, ranked, by_bin(ranked))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("bins", [[], [2.0], [3.0]], ids=["constant", "at a cut of the baseline", "inside a piece"])
def test_the_sieve_is_a_poisson_regression(bins, robust):
    rows, cuts = spells(4, subjects=90), [2.0, 4.0]
    pieces = split(rows, sorted({*cuts, *bins}))
    pieces["bin"] = np.searchsorted(bins, pieces.stop)
    Z = np.column_stack([np.eye(6)[3 * pieces.s + np.searchsorted(cuts, pieces.stop)], by_bin(pieces)])
    arrays = (pieces.e, pieces.stop - pieces.start, pieces.w, pieces.o)
    theta, covariance, loglik = poisson_glm(Z, *map(np.array, arrays), np.array(pieces.id) if robust else None)
    varying = sj.OverTime(cuts=bins) if bins else None
    fit = sj.PoissonSieve(**EVERYTHING, offset="o", baseline=sj.Piecewise(cuts), varying=varying, robust=robust).fit(
        rows
    )
    order = np.lexsort((column(fit, "start", "baseline"), [row["term"] for row in fit.to_dict()["baseline"]]))
    assert_allclose(np.r_[column(fit, "log_rate", "baseline")[order], column(fit, "estimate")], theta, atol=1e-7)
    errors = np.r_[column(fit, "log_rate_se", "baseline")[order], column(fit, "se")]
    assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=1e-5)
    assert fit.loglik_ == pytest.approx(loglik)
    assert fit.score(rows) == pytest.approx(loglik / rows.groupby("id").w.mean().sum())


def test_the_additive_sieve_solves_its_normal_equations():
    rows, cuts = spells(5, subjects=90), [2.0, 4.0]
    pieces = split(rows, cuts)
    Z = np.column_stack([np.eye(3)[pieces.bin], by_bin(pieces)])
    bread = np.linalg.inv(Z.T * np.array(pieces.stop - pieces.start) @ Z)
    theta, errors = bread @ Z.T @ pieces.e, np.sqrt(np.diag(bread @ (Z.T * np.array(pieces.e) @ Z) @ bread))
    fit = sj.PoissonSieve(**ROLES, varying=sj.OverTime(cuts), additive=True, robust=False).fit(rows)
    rates = column(fit, "rate", "baseline")
    assert_allclose(np.r_[rates, column(fit, "estimate")], theta)
    assert_allclose(np.r_[rates * column(fit, "log_rate_se", "baseline"), column(fit, "se")], errors)
    assert fit.score(rows) == pytest.approx(theta @ Z.T @ pieces.e / 2 / 90)


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
@pytest.mark.parametrize("outcomes", ["recurrent", "first", "competing"])
def test_each_outcome_has_its_own_risk_set(model, outcomes):
    rows = spells(6, subjects=70).sort_values(["id", "stop"])
    rows["f"] *= 1 - rows.e
    earlier = rows.groupby("id")[["e", "f"]].cumsum() - rows[["e", "f"]]
    fit = model(**ROLES | {"event": ["e", "f"]}, outcomes=outcomes).fit(rows)
    for k, event in enumerate("ef"):
        ended = {"recurrent": 0 * earlier.e, "first": earlier[event], "competing": earlier.sum(axis=1)}[outcomes]
        assert_allclose(fit.coef_[:, k], model(**ROLES | {"event": event}).fit(rows[ended == 0]).coef_, atol=1e-8)


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
def test_units_do_not_matter(model):
    rows, units = spells(7), np.array([1e-9, 1e9, 1.0])
    fit = model(**ROLES).fit(rows)
    other = model(**ROLES).fit(rows.assign(a=rows.a * 1e-9, b=rows.b * 1e9, c=rows.c + 1e9))
    assert_allclose(other.coef_ * units, fit.coef_, rtol=1e-7)
    assert_allclose(column(other, "se") * units, column(fit, "se"), rtol=1e-6)


@pytest.mark.parametrize("extreme", [60.0, 3e3, 1e5])
@pytest.mark.parametrize("late", [True, False])
def test_one_extreme_risk_score_spoils_no_other_risk_set(extreme, late):
    rows = spells(8, subjects=60, tied=False).assign(s=0, w=1.0, o=0.0).reset_index(drop=True)
    stop = 2.5 if late else 1e-3
    rows.loc[len(rows)] = {**rows.iloc[0], "id": 99, "start": stop - 1e-3, "stop": stop, "e": 1, "a": extreme}
    fit = sj.Cox(**ROLES, robust=False).fit(rows)
    assert fit.coef_[0] * extreme > 20
    assert_is_cox_optimum(fit, rows, rows[TERMS].to_numpy())


def test_sparse_input_and_blockwise_hessians_change_nothing(monkeypatch):
    rows = spells(9)
    X, model = rows[TERMS].to_numpy(), sj.Cox(**EVERYTHING | {"covariates": None})
    expected = sj.Cox(**EVERYTHING).fit(rows)
    monkeypatch.setattr(likelihood, "CELLS_IN_MEMORY", 1)
    monkeypatch.setattr(likelihood, "_CELLS_A_GROUP", 1)
    monkeypatch.setattr("sojourn.records.features._CELLS_A_TASK", 10)
    monkeypatch.setattr("sojourn.records.features._SPARSE_PANEL_ROWS", 20)
    for matrix in (scipy.sparse.coo_matrix(X), scipy.sparse.csc_array(X), np.asfortranarray(X), np.c_[X, X][:, :3]):
        fit = model.fit(matrix, rows)
        assert_allclose([fit.coef_, column(fit, "se")], [expected.coef_, column(expected, "se")], rtol=1e-7)


def test_a_start_from_a_sample_and_stretches_of_time_change_nothing(monkeypatch):
    X, y = exponential(0, 100_000, lambda X: np.exp(X @ [0.5, -1, 0, 0.2]), columns=4)
    y.time[::3] = y.time[::3].round(4)
    fit = sj.Cox().fit(X, y)
    monkeypatch.setattr("sojourn.hazards.resident.stretches._LEAST_SLOTS", np.inf)
    monkeypatch.setattr("sojourn.hazards.study._SAMPLE_ROWS", np.inf)
    monkeypatch.setenv("SOJOURN_THREADS", "1")
    plain = sj.Cox().fit(X, y)
    assert_allclose(fit.coef_, plain.coef_, atol=1e-9)
    assert_allclose(column(fit, "se"), column(plain, "se"), rtol=1e-5)
    assert_allclose(*(each.predict_cumulative_hazard(X[:3], [0.1, 3], level=0.95).upper for each in (fit, plain)))
    assert len(fit.unique_times_) > 50_000


def test_an_event_at_time_zero_counts_and_rounding_makes_no_new_time():
    X = np.array([[0.0], [1], [0], [1], [1], [0]])
    fit = sj.Cox().fit(X, outcome([1, 1, 0, 1, 1, 1], [0, 0.3, 0.3, 0.1 + 0.2, 1, 2]))
    assert fit.loglik_ == sj.Cox().fit(X, outcome([1, 1, 0, 1, 1, 1], [1.0, 2, 2, 2, 3, 4])).loglik_


def test_no_covariates_give_nelson_aalen_and_events_over_exposure():
    data = survival_data("veteran")
    expected = sj.nelson_aalen(data, "time", "status")
    for model in (sj.Cox(ties="breslow"), sj.Aalen()):
        hazard = model.set_params(time="time", event="status").fit(data).baseline_cumulative_hazard(expected.time)
        assert_allclose(hazard.cumulative_hazard, expected.cumulative_hazard)
    (row,) = sj.PoissonSieve(time="time", event="status").fit(data).to_dict()["baseline"]
    assert list(row) == ["start", "end", "rate", "log_rate", "log_rate_se"]
    assert (row["rate"], row["log_rate_se"]) == pytest.approx((128 / data.time.sum(), 128**-0.5))
