"""Predicted curves, the metrics, saved fits and scikit-learn's conventions."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hazards.plain import ROLES, TERMS, by_bin, exponential, outcome, poisson_glm, spells, split, survival_data
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sojourn as sj
from sojourn.cli import main

PIECES = sj.Piecewise([2, 4])
KINDS = {
    "cox": sj.Cox(**ROLES, strata="s", ties="breslow"),
    "cox over time": sj.Cox(**ROLES, varying=sj.OverTime([3], terms=["a"]), ties="breslow"),
    "aalen": sj.Aalen(**ROLES, strata="s"),
    "aalen over time": sj.Aalen(**ROLES, varying=sj.OverTime([3])),
    "sieve": sj.PoissonSieve(**ROLES, strata="s", baseline=PIECES, varying=sj.OverTime([3])),
    "additive sieve": sj.PoissonSieve(**ROLES, baseline=PIECES, additive=True),
    "weibull": sj.PoissonSieve(**ROLES, strata="s", baseline=sj.Weibull()),
    "spline": sj.PoissonSieve(
        **ROLES, baseline=sj.Spline(smoothing=1), varying=sj.OverTime([3]), penalty=sj.TotalVariation(0.02)
    ),
    "lasso": sj.Cox(**ROLES, penalty=sj.Lasso(), ties="breslow"),
    "fused": sj.PoissonSieve(
        **ROLES, varying=sj.OverTime([2, 4]), penalty=sj.TotalVariation(), baseline_penalty=sj.TotalVariation()
    ),
}


@pytest.fixture(scope="module", params=list(KINDS))
def fitted(request):
    rows = spells(20, subjects=150)
    return KINDS[request.param].fit(rows), rows


def test_survival_falls_from_one_whatever_the_covariates_and_times(fitted):
    fit, rows = fitted
    new, times = rows.assign(a=rows.a * 8, b=rows.b * 3), np.linspace(0, 40, 161)
    curves = fit.predict_survival(new, times, level=None if fit.penalty else 0.9)
    assert (curves.estimate[:, 0] == 1).all() and (np.diff(curves.estimate) <= 0).all() and curves.estimate.min() >= 0
    if not fit.penalty:
        assert (
            (curves.lower >= 0)
            & (curves.lower <= curves.estimate)
            & (curves.estimate <= curves.upper)
            & (curves.upper <= 1)
        ).all()
    assert_allclose(fit.predict_survival(new, times[[90, 7]]).estimate, curves.estimate[:, [90, 7]], atol=1e-12)


def test_expected_events_agree_with_the_martingale_residuals(fitted):
    fit, rows = fitted
    times, which = np.unique(rows.stop, return_inverse=True)
    expected = fit.predict_cumulative_hazard(rows, times, given=rows.start).estimate[np.arange(len(rows)), which]
    implied = rows.e - fit.martingale_residuals(rows)
    if fit.to_dict()["loglik"] is None:  # an additive hazard is held at its highest, and interpolated between events
        assert np.median(np.abs(expected - implied)) < 1e-9
    else:
        assert_allclose(expected, implied, atol=1e-7)


def test_a_path_that_never_changes_is_a_single_row(fitted):
    fit, rows = fitted
    level, times = None if fit.penalty else 0.95, [0.5, 2.5, 3.2, 8]
    path = pd.concat([rows.head(2).assign(id=[0, 1], start=start) for start in (0, 1.5, 3.5)])
    along, plain = (
        fit.predict_survival(*each, level=level, path=len(each[0]) > 2)
        for each in ((path, times), (rows.head(2), times))
    )
    for ours, theirs in zip(along[1:4], plain[1:4], strict=True):
        assert (ours is None and theirs is None) or np.allclose(ours, theirs)


def test_a_saved_fit_predicts_the_same(fitted, tmp_path):
    fit, rows = fitted
    fit.save(tmp_path / "fit.json")
    level = None if fit.penalty else 0.95
    for other in (sj.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit) and other.score(rows) == fit.score(rows)
        ours, theirs = (each.predict_survival(rows, [1, 3, 5], level=level) for each in (fit, other))
        assert_allclose(theirs[1 : 4 if level else 2], ours[1 : 4 if level else 2], rtol=1e-12)


def test_a_saved_fit_pools_covariate_sums_and_drops_tiny_strata(tmp_path):
    X, y = exponential(0, 300, lambda X: np.exp(X[:, 0]))
    data = pd.DataFrame(
        {"x": X[:, 0], "t": y.time, "e": y.event, "ward": ["large"] * 270 + [f"Smith {i // 2}" for i in range(30)]}
    )
    fit = sj.Cox(time="t", event="e", covariates="x", strata="ward").fit(data)
    fit.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()
    assert "Smith" not in text and np.diff(json.loads(text)["state"]["baselines"][0]["knots"]).min() >= 5
    assert_allclose(
        sj.load(tmp_path / "fit.json").predict_survival(data[:5], [1]).estimate,
        fit.predict_survival(data[:5], [1]).estimate,
    )
    with pytest.raises(sj.DataError, match="not a stratum of the fit"):
        sj.load(tmp_path / "fit.json").predict_survival(data, [1])


def test_no_sum_is_kept_over_a_risk_set_of_one(tmp_path):
    X, y = exponential(0, 100, lambda X: np.exp(X[:, 0]), censoring=1e9)
    data = pd.DataFrame({"x": X[:, 0], "t": y.time, "e": 1, "ward": "a"})
    data.loc[data.t.nsmallest(8).index, ["e", "ward"]] = 0, "b"
    data.loc[data.t.idxmax(), "ward"] = "b"
    sj.Cox(time="t", event="e", covariates="x", strata="ward").fit(data).save(tmp_path / "fit.json")
    (drifts,) = json.loads((tmp_path / "fit.json").read_text())["state"]["baselines"][0]["drifts"]
    assert drifts[-2:] == [0, 0] and drifts[-3] != 0


def test_an_additive_hazard_is_held_at_its_highest_value():
    X, y = exponential(1, 3_000, lambda X: 0.6 + 0.5 * np.tanh(X[:, 0]), columns=1)
    fit, new = sj.Aalen().fit(X, y), np.array([[-3.0], [-1.8], [1]])
    everywhere = fit.predict_cumulative_hazard(new)
    assert_allclose(
        fit.predict_cumulative_hazard(new, everywhere.times[[500, -50]]).estimate, everywhere.estimate[:, [500, -50]]
    )
    assert everywhere.estimate[0, -1] < 0.01


def test_the_sieves_intervals_are_the_delta_methods():
    rows = spells(21, subjects=100)
    pieces = split(rows, [2, 3, 4]).assign(bin=lambda r: (r.stop > 3) * 1)
    Z = np.column_stack([np.eye(3)[np.searchsorted([2, 4], pieces.stop)], by_bin(pieces)])
    theta, covariance, _ = poisson_glm(Z, np.array(pieces.e), np.array(pieces.stop - pieces.start), np.ones(len(Z)))
    new = split(rows.head(1).assign(start=1.0, stop=5.0), [2, 3, 4]).assign(bin=lambda r: (r.stop > 3) * 1)
    z = np.column_stack([np.eye(3)[np.searchsorted([2, 4], new.stop)], by_bin(new)])
    gradient, hazard = np.exp(z @ theta) @ z, np.exp(z @ theta).sum()
    fit = sj.PoissonSieve(**ROLES, baseline=PIECES, varying=sj.OverTime([3]), robust=False).fit(rows)
    curves = fit.predict_cumulative_hazard(rows.head(1), [5], given=1, level=0.95)
    reach = 1.959964 * np.sqrt(gradient @ covariance @ gradient) / hazard
    assert_allclose([curves.estimate.item(), curves.upper.item()], [hazard, hazard * np.exp(reach)], rtol=1e-5)


def test_the_additive_intervals_are_lin_and_yings(unpooled):
    X, y = exponential(2, 200, lambda X: 1.5 + np.tanh(X[:, 0]), columns=1)
    order = np.argsort(y.time)
    x, time, event, at_risk = X[order, 0], y.time[order], y.event[order], np.arange(200, 0, -1)
    mean, gaps = np.cumsum(x[::-1])[::-1] / at_risk, np.diff(time, prepend=0)
    H = sum(gaps[i] * ((x[i:] - mean[i]) ** 2).sum() for i in range(200))
    until = time <= time[event][80]
    influence = event * (until / at_risk + (gaps * until) @ (1.2 - mean) / H * (x - mean))
    curves = sj.Aalen().fit(X, y).predict_cumulative_hazard([[1.2]], [time[event][80]], level=0.95)
    assert curves.estimate.item() == pytest.approx(influence.sum())
    assert (curves.upper - curves.estimate).item() == pytest.approx(1.959964 * np.linalg.norm(influence))


def test_each_rank_predicts_from_its_own_baseline():
    rows = spells(22, subjects=100).sort_values(["id", "stop"])
    later = rows[rows.groupby("id").e.cumsum() - rows.e > 0]
    fit = sj.Cox(**ROLES, varying=sj.OverEvents(2)).fit(rows)
    expected = sj.Cox(**ROLES).fit(later).predict_survival(rows, [4, 6], given=3).estimate
    assert_allclose(fit.predict_survival(rows, [4, 6], given=3, rank=5).estimate, expected, rtol=1e-6)


def test_the_sieves_incidence_has_its_closed_form():
    rows = spells(23).groupby("id").head(1).assign(f=lambda r: r.f * (1 - r.e))
    fit = sj.PoissonSieve(**ROLES | {"event": ["e", "f"], "covariates": None}, outcomes="competing").fit(rows)
    rates = np.array([rows.e.sum(), rows.f.sum()]) / (rows.stop - rows.start).sum()
    incidence = fit.predict_incidence(rows.head(1), [3.0], given=1)
    assert incidence["f"].estimate.item() == pytest.approx(rates[1] / rates.sum() * (1 - np.exp(-2 * rates.sum())))


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_concordance_counts_pairs(seed):
    rows = spells(seed)
    fit = sj.Cox(**ROLES | {"covariates": "c + I(a > 0)"}, strata="s", weights="w").fit(rows)
    score, r = fit.predict(rows), {name: rows[name].to_numpy() for name in rows}
    time = r["stop"][:, None]
    outlasts = (r["stop"] > time) | ((r["stop"] == time) & (r["e"] == 0))
    pairs = np.outer(r["w"] * r["e"], r["w"]) * outlasts * (r["start"] < time) * (r["s"][:, None] == r["s"])
    assert fit.concordance(rows) == pytest.approx(
        (pairs * (np.sign(score[:, None] - score) + 1) / 2).sum() / pairs.sum()
    )


def test_the_brier_score_under_censoring_estimates_that_without():
    X, y = exponential(3, 20_000, lambda X: np.exp(X[:, 0]), censoring=1e9)
    fit, times = sj.Cox().fit(X, y), np.array([0.3, 1.0])
    expected = ((fit.predict_survival(X, times).estimate - (y.time[:, None] > times)) ** 2).mean(axis=0)
    assert_allclose(fit.brier_score(X, y, times=times), expected)
    end = np.random.default_rng(0).exponential(1.5, len(y))
    assert_allclose(
        fit.brier_score(X, outcome(y.time <= end, np.minimum(y.time, end)), times=times), expected, rtol=0.02
    )


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
def test_pipelines_and_grid_searches(model):
    X, y = exponential(4, 300, lambda X: 1.2 + np.tanh(2 * X[:, 0]), columns=8)
    pipeline = make_pipeline(StandardScaler(), model(penalty=sj.Lasso(1.0)))
    key = f"{model.__name__.lower()}__penalty__strength"
    search = GridSearchCV(pipeline, {key: [5.0, 0.03]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {key: 0.03} and np.corrcoef(search.predict(X), X[:, 0])[0, 1] > 0.9
    function = search.best_estimator_[-1].predict_survival_function(X[:2])[1]
    assert function(-1) == 1 > function(2.0)


def test_scores_are_refused_for_a_subject_split_between_folds():
    rows, model = spells(24, subjects=60), sj.Cox(**ROLES)
    assert np.isfinite(cross_val_score(model, rows, cv=sj.SubjectKFold("id", 3), error_score="raise")).all()
    with pytest.raises(sj.DataError, match="other rows of this subject were in the training data"):
        cross_val_score(model, rows, cv=KFold(3), error_score="raise")


def test_every_kind_of_input_gives_the_same_fit(tmp_path):
    rows = spells(25)
    expected = sj.Cox(**ROLES | {"subject": None}, weights="w").fit(rows)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in (tmp_path / "rows.csv", pl.DataFrame(rows.to_dict("list"))):
        assert_allclose(sj.Cox(**ROLES, weights="w").fit(data).coef_, expected.coef_)
    beside = sj.Cox(**ROLES | {"covariates": None}, weights="w").fit(rows[TERMS], rows.drop(columns=TERMS))
    assert_allclose(beside.coef_, expected.coef_)
    y = np.rec.fromarrays([rows.e == 1, rows.start, rows.stop], names="dead,since,until")
    for X in (rows[TERMS], rows[TERMS].to_numpy(), scipy.sparse.csr_matrix(rows[TERMS])):
        fit = sj.Cox().fit(X, y, sample_weight=rows.w)
        assert_allclose(
            fit.predict_survival(X, [2], level=0.9).lower, expected.predict_survival(rows, [2], level=0.9).lower
        )


def test_the_command_fits_and_saves(tmp_path, capsys):
    survival_data("veteran").to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'model = "Cox"\ntime = "time"\nevent = "status"\ncovariates = "karno + celltype"\n'
        'varying = { kind = "OverTime", pieces = 4 }\npenalty = { kind = "TotalVariation", strength = 0.05 }\n'
    )
    assert (
        main(
            ["fit", *(str(tmp_path / name) for name in ("model.toml", "data.csv")), "--out", str(tmp_path / "fit.json")]
        )
        == 0
    )
    assert "karno (0, " in capsys.readouterr().out
    assert "karno" in set(sj.load(tmp_path / "fit.json").change_points().term)


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen])
def test_subjects_of_many_strata_get_together_what_each_gets_alone(model):
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"id": np.arange(600) // 2, "x": rng.normal(size=600), "ward": rng.integers(6, size=600)})
    rows = rows.assign(start=np.arange(600) % 2, cause=rng.integers(3, size=600) * (np.arange(600) % 2))
    rows["stop"] = np.where(rows.start, 1 + rng.exponential(size=600), 1)
    roles = {"entry": "start", "time": "stop", "subject": "id", "covariates": "x", "strata": "ward"}
    fit = model(**roles, event=["cause == 1", "cause == 2"], outcomes="competing").fit(rows)

    def answers(some):
        asked = {"times": [1.5, 2.5], "path": True, "level": 0.9}
        curves = fit.predict_cumulative_hazard(some, **asked, event="cause == 2")
        incidence = fit.predict_incidence(some, **asked)["cause == 1"]
        return np.hstack([curves.estimate, curves.upper, incidence.estimate, incidence.upper])

    together = answers(rows)
    for subject in (0, 7, 150, 299):
        np.testing.assert_allclose(together[subject], answers(rows[rows.id == subject])[0], rtol=1e-9)
